//! The tool calls of one turn.

use std::time::Instant;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use turnyard_backplane::random_hex;
use turnyard_proto::ToolScope;

use super::{
    ending::{Ending, Lane},
    passage::Passage,
    words,
};
use crate::{
    Refusal,
    dispatch::{Call, NotRun, Origin, Outcome},
};

/// Of a result that is kept between requests.
const MAX_STORED_BYTES: usize = 2 << 10;
/// Past this many runs of a turn, those of the client are not stored.
const MOST_STORED_RUNS: usize = 64;

/// A call that a reflex or the small model wants made.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Wanted {
    pub id: String,
    /// The tool's id, or the name that the model made up.
    pub tool: String,
    pub arguments: Value,
}

impl Wanted {
    pub fn new(tool: String, arguments: Value) -> Self {
        Self { id: format!("call_{:.24}", random_hex()), tool, arguments }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    Done,
    Failed,
    /// A writer that may or may not have had its effect.
    Unknown,
    /// It was not started, because the call was wrong.
    Refused,
    /// It was not started, because nothing could run it.
    Unavailable,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: String,
    pub tool: String,
    pub arguments: Value,
    /// JSON, unless the client ran it or it has been cut.
    pub result: String,
    pub status: Status,
    pub by_client: bool,
    /// An earlier try of this request ran it.
    pub replayed: bool,
    /// Its arguments and result were not kept.
    pub redacted: bool,
    /// The small-model call that asked for it, counted from 1; 0 for any other.
    pub round: u32,
    pub started: DateTime<Utc>,
    pub ended: DateTime<Utc>,
}

impl Run {
    pub fn new(wanted: Wanted, result: String, status: Status) -> Self {
        let (Wanted { id, tool, arguments }, now) = (wanted, Utc::now());
        Self {
            id,
            tool,
            arguments,
            result,
            status,
            by_client: false,
            replayed: false,
            redacted: false,
            round: 0,
            started: now,
            ended: now,
        }
    }

    fn of(id: String, outcome: &Outcome) -> Self {
        let status = match (outcome.is_unknown(), outcome.is_error()) {
            (true, _) => Status::Unknown,
            (_, true) => Status::Failed,
            _ => Status::Done,
        };
        let wanted = Wanted { id, tool: outcome.tool.id.clone(), arguments: outcome.arguments.clone() };
        Self {
            replayed: outcome.origin == Origin::Replayed,
            ..Self::new(wanted, outcome.to_json().to_string(), status)
        }
    }

    pub fn was_started(&self) -> bool {
        !matches!(self.status, Status::Refused | Status::Unavailable)
    }

    pub fn size(&self) -> usize {
        self.arguments.to_string().len() + self.result.len()
    }
}

impl Passage<'_> {
    /// Makes the calls in order, or hands them to the client. Gives an ending if the turn cannot go on from there.
    /// `agreed` says that the user has confirmed the first.
    pub async fn perform(&mut self, lane: Lane, calls: Vec<Wanted>, agreed: bool) -> Result<Option<Ending>, Refusal> {
        if self.are_delegated(&calls) {
            return Ok(Some(Ending::Delegate(lane, calls)));
        }
        for (at, wanted) in calls.iter().enumerate() {
            let Some(status) = self.call(wanted.clone(), agreed && at == 0).await? else {
                return Ok(Some(Ending::Confirm(lane, calls[at..].to_vec())));
            };
            // The small model may recover from a failure, but not from one whose effect is unknown.
            match status {
                Status::Unavailable => return Ok(Some(Ending::HandOn("tools_unavailable"))),
                Status::Unknown => return Ok(Some(Ending::HandOn("tool_outcome_unknown"))),
                Status::Failed | Status::Refused if lane == Lane::Reflex => {
                    return Ok(Some(Ending::HandOn("tool_failed")));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    pub fn checked<'c>(&'c self, wanted: &'c Wanted, scope: &'c ToolScope) -> Call<'c> {
        let (caller, snapshot) = (self.turn.caller(), self.turn.snapshot());
        Call { caller, snapshot, tool: &wanted.tool, arguments: wanted.arguments.clone(), scope, confirmed: false }
    }

    /// `None` if the call waits for the user's agreement.
    async fn call(&mut self, wanted: Wanted, confirmed: bool) -> Result<Option<Status>, Refusal> {
        let (turn, scope, clock, started) = (self.turn, self.scope(), Instant::now(), Utc::now());
        let (caller, snapshot, arguments) = (turn.caller(), turn.snapshot(), wanted.arguments.clone());
        let run = if self.repeats_a_failed_write(&wanted) {
            Run::new(wanted, json!({"error": "this call has already failed once"}).to_string(), Status::Refused)
        } else {
            let call = Call { caller, snapshot, tool: &wanted.tool, arguments, scope: &scope, confirmed };
            let result = self.attempt().call(call).await;
            // A name that the model made up may hold anything, and the audit record holds no content.
            let name = snapshot.catalog.get(&wanted.tool).map_or("", |tool| &tool.id);
            turn.step("tool", name, clock, result.as_ref().map_or_else(NotRun::code, Outcome::label));
            match result {
                Ok(outcome) => Run::of(wanted.id, &outcome),
                Err(NotRun::Unconfirmed(_)) => return Ok(None),
                Err(error @ NotRun::KeyReused) => return Err(refusal(&error)),
                Err(error @ (NotRun::Unavailable(_) | NotRun::ServerDown(_) | NotRun::Answered)) => {
                    Run::new(wanted, error.to_json().to_string(), Status::Unavailable)
                }
                Err(error) => Run::new(wanted, error.to_json().to_string(), Status::Refused),
            }
        };
        let status = run.status;
        if status == Status::Done {
            self.modes.observe(&run.tool, &run.arguments, &self.dialogue);
        }
        self.runs.push(Run { round: self.rounds, started, ..run });
        Ok(Some(status))
    }

    /// A writer that failed may have done part of its work.
    fn repeats_a_failed_write(&self, wanted: &Wanted) -> bool {
        let same = |run: &Run| run.tool == wanted.tool && run.arguments == wanted.arguments;
        self.runs.iter().any(|run| run.status == Status::Failed && same(run))
            && self.turn.snapshot().catalog.get(&wanted.tool).is_some_and(|tool| !tool.read_only)
    }

    /// Adds what earlier tries of this request wrote and this one did not ask for.
    pub async fn recall_earlier_tries(&mut self) -> Result<(), Refusal> {
        let snapshot = self.turn.snapshot();
        match self.attempt().earlier(snapshot).await {
            Ok(outcomes) => self.runs.extend(outcomes.iter().map(|o| Run::of(format!("call_{:.24}", random_hex()), o))),
            Err(error @ NotRun::KeyReused) => return Err(refusal(&error)),
            Err(_) => {}
        }
        Ok(())
    }

    /// Some call failed, and no later call of that tool made up for it.
    pub fn has_open_failure(&self) -> bool {
        let mut done_later = std::collections::HashSet::new();
        self.runs.iter().rev().any(|run| match run.status {
            Status::Done => {
                done_later.insert(&run.tool);
                false
            }
            Status::Refused => done_later.is_empty(),
            _ => !done_later.contains(&run.tool),
        })
    }

    /// The turn's runs as they may be stored: cut short, and under a fingerprint without arguments or results.
    pub fn runs_to_keep(&self) -> Vec<Run> {
        let keep = |run: &Run| {
            if self.memory.session.may_hold_content() {
                // Only a client's calls can be of any size.
                let fits = !run.by_client || run.arguments.to_string().len() <= MAX_STORED_BYTES;
                let arguments = if fits { run.arguments.clone() } else { json!({}) };
                Run { arguments, result: words::clip(&run.result, MAX_STORED_BYTES), ..run.clone() }
            } else {
                let result = json!({"status": run.status}).to_string();
                Run { arguments: json!({}), result, redacted: true, ..run.clone() }
            }
        };
        let own_or_early = |(at, run): &(usize, &Run)| !run.by_client || *at < MOST_STORED_RUNS;
        self.runs.iter().enumerate().filter(own_or_early).map(|(_, run)| keep(run)).collect()
    }
}

pub fn refusal(error: &NotRun) -> Refusal {
    Refusal::new(error.status(), error.code(), error.to_string())
}
