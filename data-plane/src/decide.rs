//! The pure decision: from what is known of a turn to a plan. Nothing here does I/O or reads a clock.

mod cache;
mod facts;
mod plan;
mod rules;
mod state;
mod targets;
mod wording;

#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;

use turnyard_backplane::config::{Config, RoutingMode, Tier};
use turnyard_proto::{Caller, TierSignals};
use turnyard_wire::SideRequest;

pub use self::{
    facts::Facts,
    plan::{Costs, Plan},
    state::State,
    targets::NoModel,
};

/// Everything that a decision depends on.
pub struct Situation<'a> {
    pub config: &'a Config,
    pub caller: &'a Caller,
    pub facts: &'a Facts,
    pub state: &'a State,
    /// `None` if the classifier did not answer, or [`Facts::tier_query`] had nothing to ask it.
    pub signals: Option<&'a TierSignals>,
    /// Whether a model can be called now.
    pub healthy: &'a dyn Fn(&str) -> bool,
    pub now_ms: i64,
}

/// A tier, and how the turn came by it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub tier: Tier,
    pub reasons: Vec<&'static str>,
    /// The tier that the work itself calls for, before caches and fit. `None` if the work was not judged.
    work: Option<Tier>,
}

impl Verdict {
    fn unjudged(tier: Tier, reason: &'static str) -> Self {
        Self { tier, reasons: vec![reason], work: None }
    }

    fn move_to(&mut self, tier: Tier, reason: &'static str) {
        if tier != self.tier {
            self.tier = tier;
            self.reasons.push(reason);
        }
    }
}

pub fn decide(situation: &Situation) -> Result<Plan, NoModel> {
    let Situation { config, caller, .. } = situation;
    match config.routing_mode(caller) {
        RoutingMode::Off => Ok(Plan::unrouted(situation, targets::default_models(situation)?)),
        RoutingMode::Live => route(situation),
        RoutingMode::Shadow => Ok(route(situation)?.in_shadow(targets::default_models(situation)?)),
    }
}

fn route(situation: &Situation) -> Result<Plan, NoModel> {
    let mut verdict = judge(situation);
    let models = targets::choose(situation, &mut verdict)?;
    Ok(Plan::new(situation, verdict, models))
}

/// The tier for a turn, before asking which models can take it.
pub fn judge(situation: &Situation) -> Verdict {
    let Situation { facts, state, .. } = situation;
    if let Some(tier) = facts.forced {
        return Verdict::unjudged(tier, "forced");
    }
    if let Some(side) = facts.side {
        // All but titles resend the conversation, which is cheapest on the model that has it cached.
        let own = state.latest().map_or(Tier::T1, |latest| latest.tier);
        return Verdict::unjudged(if side == SideRequest::Title { Tier::T0 } else { own }, "side_request");
    }
    if let Some(current) = state.continued_by(facts) {
        return Verdict { tier: current.tier, reasons: vec!["tool_loop"], work: current.work };
    }
    if facts.words.is_empty() {
        return Verdict::unjudged(state.before(facts).map_or(Tier::T2, |last| last.tier.max(Tier::T2)), "no_text");
    }
    let Some(signals) = situation.signals else { return Verdict::unjudged(Tier::T2, "classifier_unavailable") };
    match <[f32; 4]>::try_from(signals.probabilities.as_slice()) {
        Ok(probabilities) if probabilities.iter().all(|p| p.is_finite()) => {
            rules::apply(situation, probabilities, signals.unfamiliar)
        }
        _ if signals.failure == "classifier_unavailable" => Verdict::unjudged(Tier::T2, "classifier_unavailable"),
        _ => Verdict::unjudged(Tier::T2, "classifier_runtime_error"),
    }
}
