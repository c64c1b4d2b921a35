//! One request on its way through the lanes.

use http::StatusCode;
use turnyard_backplane::config::{CompletionCheck, Config, FastPath, RoutingMode};
use turnyard_proto::TierSignals;
use turnyard_wire::Request;

use super::{dialogue::Dialogue, history::ModelCall, memory::Memory, modes::Modes, run::Run, session::Session, words};
use crate::{Refusal, Turn, decide::Facts, dispatch::Attempt};

pub struct Passage<'a> {
    pub turn: &'a Turn,
    pub request: &'a Request,
    pub facts: Facts,
    pub dialogue: Dialogue<'a>,
    pub memory: Memory,
    pub modes: Modes<'a>,
    /// What the user asked for. After a confirmation, these are the words that led to the question.
    pub words: String,
    /// Set once the classifier has been asked, even if it gave nothing.
    pub classified: bool,
    pub signals: Option<TierSignals>,
    /// The ids of the tools that the small model is shown.
    pub offered: Vec<String>,
    /// The turn's tool calls so far, over all of its requests.
    pub runs: Vec<Run>,
    /// The turn's small-model calls so far, over all of its requests.
    pub rounds: u32,
    pub model_calls: Vec<ModelCall>,
    /// Made on first use, since it hashes the transcript.
    pub attempt: Option<Attempt>,
}

impl<'a> Passage<'a> {
    /// Reads the conversation's state, in one round trip to the store.
    pub async fn open(turn: &'a Turn, request: &'a Request) -> Result<Self, Refusal> {
        let facts = Facts::of(request, turn.headers())
            .map_err(|message| Refusal::new(StatusCode::BAD_REQUEST, "invalid_tier", message))?;
        let memory = Memory::load(turn, Session::of(turn.headers(), request)).await;
        let dialogue = Dialogue::new(request);
        let modes = Modes::rebuild(turn.snapshot(), &dialogue, &memory);
        let words = words::without_session_echo(&facts.words, memory.session.name()).to_owned();
        Ok(Self {
            turn,
            request,
            facts,
            dialogue,
            memory,
            modes,
            words,
            classified: false,
            signals: None,
            offered: Vec::new(),
            runs: Vec::new(),
            rounds: 0,
            model_calls: Vec::new(),
            attempt: None,
        })
    }

    pub fn config(&self) -> &'a Config {
        self.turn.config()
    }

    /// The request asks for something that only a provider can give, so neither lane may touch it.
    pub fn stands_aside(&self) -> bool {
        let request = self.request;
        self.config().routing_mode(self.turn.caller()) == RoutingMode::Shadow
            || request.has_response_format()
            || request.forces_tool()
            || request.forbids_tools()
            || request.choices() > 1
            // The provider holds this history, and a local answer would break the chain.
            || request.previous_response_id().is_some()
            || request.field("conversation").exists()
            || self.turn.headers().get("x-turnyard-tier").is_some_and(|tier| !tier.is_empty())
    }

    /// The request holds nothing new from the user, or only the client's own housekeeping.
    pub fn is_skipped(&self) -> bool {
        self.words.is_empty()
            || !self.dialogue.ends_with_user()
            || self.is_side_request()
            || self.config().conversations.skip.iter().any(|marker| self.words.contains(marker))
    }

    /// A title, a summary or the like, which a client asks for beside the conversation.
    pub fn is_side_request(&self) -> bool {
        self.facts.is_side_request()
    }

    /// The fast lane's settings, if this caller may use its model.
    pub fn small_model(&self) -> Option<&'a FastPath> {
        let config = self.config();
        config.fast_path.as_ref().filter(|fast| config.allows_model(self.turn.caller(), &fast.model))
    }

    /// The fast lane's settings, if it may take this request.
    pub fn fast_lane(&self) -> Option<&'a FastPath> {
        self.small_model().filter(|fast| fast.with_client_tools || !self.request.has_tools())
    }

    pub fn is_router_only(&self) -> bool {
        self.fast_lane().is_some_and(|fast| fast.completion_check == CompletionCheck::RouterOnly)
    }

    pub fn attempt(&mut self) -> &mut Attempt {
        let (turn, request, session) = (self.turn, self.request, &self.memory.session);
        self.attempt.get_or_insert_with(|| {
            let same_request = [session.id().as_bytes(), &request.digest().to_le_bytes()];
            turn.edge().dispatcher.attempt(turn.caller(), turn.headers(), &same_request)
        })
    }
}
