//! The reflex and fast lanes: the part of an `auto` turn that comes before its tier.
//!
//! [`route`] either answers the turn from tools, or hands it on with what the tier needs to know.

mod classify;
mod confirm;
mod delegate;
mod dialogue;
mod ending;
mod fast;
mod handover;
mod history;
mod memory;
mod modes;
mod passage;
mod receipt;
mod reflex;
mod reply;
mod routes;
mod run;
mod saves;
mod session;
mod small_model;
mod tools_file;
mod transcript;
mod words;

use turnyard_proto::TierSignals;
use turnyard_wire::{Insert, Request, ToolCall};

pub(crate) use self::{
    classify::explain,
    receipt::{Receipt, Relayed},
    routes::{ExecuteToolReply, ExecuteToolRequest, HistoryQuery, HistoryReply, ToolsReply, routes},
    saves::Saves,
    tools_file::keep_tools_file,
};
use self::{
    ending::{Ending, Lane},
    passage::Passage,
};
use crate::{
    Refusal, Turn,
    decide::{Facts, State},
};

// It is taken apart at once, so boxing would only add an allocation.
#[allow(clippy::large_enum_variant)]
pub(crate) enum Routed {
    Answer(Answer),
    Onward(Onward),
}

/// An answer of the edge's own.
pub(crate) struct Answer {
    pub lane: &'static str,
    pub reason: &'static str,
    /// The small model, if the turn was its work.
    pub model: Option<String>,
    pub text: String,
    /// Calls that the client is to run.
    pub tool_calls: Vec<ToolCall>,
    pub receipt: Receipt,
}

/// A turn for a tier.
pub(crate) struct Onward {
    pub facts: Facts,
    pub state: State,
    pub signals: Option<TierSignals>,
    /// Why a lane that tried the turn let go of it.
    pub reason: Option<&'static str>,
    /// What the provider has missed: turns that were answered without it, and tools that ran.
    pub inserts: Vec<Insert>,
    pub receipt: Receipt,
}

pub(crate) async fn route(turn: &Turn, request: &Request) -> Result<Routed, Refusal> {
    let mut passage = Passage::open(turn, request).await?;
    let ending = try_lanes(&mut passage).await?;
    passage.close(ending).await
}

async fn try_lanes(passage: &mut Passage<'_>) -> Result<Ending, Refusal> {
    if passage.stands_aside() {
        return Ok(Ending::Untried);
    }
    match passage.resume_delegation() {
        Some(Lane::Reflex) => return Ok(reflex::answer(passage).await),
        Some(Lane::Fast) => return fast::run(passage, None).await,
        None if passage.is_skipped() => return Ok(Ending::Untried),
        None => {}
    }
    if let Some(ending) = confirm::resume(passage).await? {
        return Ok(ending);
    }
    match passage.classify().await {
        Some(found) => reflex::run(passage, found).await,
        None if passage.offered.is_empty() && !passage.is_router_only() => Ok(Ending::Untried),
        None => fast::run(passage, None).await,
    }
}
