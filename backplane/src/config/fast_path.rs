//! The fast lane, what it remembers and what it learns.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Config, EnvText, Patterns, Problems, Seconds, phrasing};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FastPath {
    /// The small model that calls tools.
    pub model: String,
    pub completion_check: CompletionCheck,
    /// Runs the fast lane also for requests that bring tools of their own.
    pub with_client_tools: bool,
    /// Tools whose calls are handed to the client when its request declares them too. `*` stands for any text.
    pub delegate: Patterns,
    /// The most small-model calls in one turn, over all its requests. The closing reply is one of them.
    pub max_rounds: u32,
    /// How long one small-model call may take.
    pub timeout_seconds: Seconds,
    /// The most tools that the small model is shown.
    pub shortlist: u32,
    /// Added to the small model's system prompt.
    pub instructions: String,
    /// Where each edge keeps the list of all tools, for OpenClaw's fr-tools plugin.
    pub tools_file: Option<EnvText>,
}

impl Default for FastPath {
    fn default() -> Self {
        Self {
            model: String::new(),
            completion_check: CompletionCheck::Strict,
            with_client_tools: false,
            delegate: Patterns(vec!["*".to_owned()]),
            max_rounds: 6,
            timeout_seconds: Seconds::new(10),
            shortlist: 8,
            instructions: String::new(),
            tools_file: None,
        }
    }
}

/// When the small model's reply is the answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CompletionCheck {
    /// When nothing remains to be done.
    Strict,
    /// When the tools succeeded, even if the user must now choose or add something.
    Permissive,
    /// Never: the tier words every answer, and is told what ran.
    Off,
    /// Always: no turn goes on to a tier.
    #[serde(alias = "router-only")]
    RouterOnly,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Conversations {
    /// How long a conversation's state and a key's tool history outlive their last turn.
    pub ttl_seconds: Seconds,
    /// The most turns kept for a conversation, as saved context and as pending turns.
    pub max_turns: usize,
    /// Shows the small model the turns that it answered earlier in the conversation.
    pub saved_context: bool,
    /// Keeps that context when a turn goes on to a tier.
    pub preserve_context: bool,
    /// The most entries in one key's tool history. 0 keeps none.
    pub history_entries: usize,
    /// A turn that contains one of these goes straight to its tier.
    pub skip: Vec<String>,
    /// A file on each edge that gets every routed turn in full, prompts included.
    pub debug_transcript: Option<EnvText>,
}

impl Default for Conversations {
    fn default() -> Self {
        Self {
            ttl_seconds: Seconds::new(24 * 3600),
            max_turns: 20,
            saved_context: true,
            preserve_context: false,
            history_entries: 200,
            skip: ["HEARTBEAT", "Conversation summary", "A new session was started"].map(str::to_owned).into(),
            debug_transcript: None,
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Learning {
    pub enabled: bool,
    /// Agreeing turns, from different conversations, that make a phrasing a reflex.
    pub turns: usize,
    /// Every so many uses, a learned reflex is first checked against the small model. 0 never checks.
    pub recheck_every: u64,
    /// The most phrasings kept for one key, those still being learned included.
    pub max_phrasings: usize,
}

impl Default for Learning {
    fn default() -> Self {
        Self { enabled: true, turns: 3, recheck_every: 50, max_phrasings: 500 }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mode {
    /// The state that a conversation starts in.
    pub initial: String,
    pub states: BTreeMap<String, ModeState>,
    /// The first that fits a successful call is taken, whether Turnyard or the client ran it.
    #[serde(default)]
    pub transitions: Vec<Transition>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ModeState {
    /// On offer in this state. A tool that any state lists is on offer in no state that does not.
    pub tools: Patterns,
    /// Offers nothing but `tools`, not even those that no state lists.
    pub exclusive: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Transition {
    /// The tool that is called. It may be one of the client's own.
    pub on: String,
    /// Arguments that the call must have.
    #[serde(default)]
    pub with: Map<String, Value>,
    /// The states that it leaves. The default is any.
    #[serde(default)]
    pub from: Vec<String>,
    pub to: String,
}

pub(super) fn check(config: &Config, found: &mut Problems) {
    let mut in_range = |path: [&str; 2], value: usize, low: usize, high: usize| {
        if !(low..=high).contains(&value) {
            found.error(&path, format!("{value} is out of range: give {low} to {high}"));
        }
    };
    in_range(["conversations", "max_turns"], config.conversations.max_turns, 1, 200);
    in_range(["conversations", "history_entries"], config.conversations.history_entries, 0, 10_000);
    in_range(["learning", "turns"], config.learning.turns, 1, 100);
    in_range(["learning", "max_phrasings"], config.learning.max_phrasings, 1, 10_000);
    if let Some(fast) = &config.fast_path {
        in_range(["fast_path", "max_rounds"], fast.max_rounds as usize, 1, 100);
        in_range(["fast_path", "shortlist"], fast.shortlist as usize, 1, 128);
        if fast.model.is_empty() {
            found.error(&["fast_path"], "the fast lane needs a `model`");
        } else {
            found.model(config, &["fast_path", "model"], &fast.model);
        }
    }
    if config.conversations.skip.iter().any(|text| text.trim().is_empty()) {
        found.error(&["conversations", "skip"], "a blank entry would skip every turn");
    }
    config.modes.iter().for_each(|(name, mode)| check_mode(name, mode, found));
    phrasing::check(config, found);
}

fn check_mode(name: &str, mode: &Mode, found: &mut Problems) {
    let moves = mode.transitions.iter().flat_map(|transition| transition.from.iter().chain([&transition.to]));
    for (key, state) in moves.map(|state| ("transitions", state)).chain([("initial", &mode.initial)]) {
        if !mode.states.contains_key(state) {
            let table = format!("modes.{name}.states.{state}");
            found.unknown(&["modes", name, key], "state", state, &mode.states, &table);
        }
    }
}
