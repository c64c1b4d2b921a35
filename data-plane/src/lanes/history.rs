//! Each key's tool history, as it is stored.

pub mod view;

use std::{sync::Arc, time::Instant};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::json;
use turnyard_backplane::{
    config::Config,
    store::{Record, Store},
};
use turnyard_proto::Caller;

use super::{passage::Passage, run::Run, words};

const MAX_MESSAGE_BYTES: usize = 2 << 10;
/// Of all the arguments and results in one entry.
const MAX_ENTRY_BYTES: usize = 64 << 10;

type Time = DateTime<Utc>;

#[derive(Clone, Serialize, Deserialize)]
pub struct ModelCall {
    /// `None` for the completion check.
    pub round: Option<u32>,
    pub model: String,
    pub started: Time,
    pub ended: Time,
    pub error: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct ProviderCall {
    model: String,
    started: Time,
    first_byte: Time,
}

/// One turn.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub ended: Time,
    /// Empty if the client named none.
    pub session: String,
    user: String,
    rounds: u32,
    runs: Vec<Run>,
    model_calls: Vec<ModelCall>,
    provider_call: Option<ProviderCall>,
}

impl Record for Entry {
    const KIND: &'static str = "tool-history";
}

impl Entry {
    pub fn of(passage: &Passage<'_>) -> Self {
        let share = MAX_ENTRY_BYTES / 2 / passage.runs.len().max(1);
        // What is too long becomes an object again, so that clients can still parse it.
        let fitted = |text: &str| (text.len() > share).then(|| json!({"truncated": words::clip(text, share)}));
        let keep = |run: &Run| Run {
            arguments: fitted(&run.arguments.to_string()).unwrap_or_else(|| run.arguments.clone()),
            result: fitted(&run.result).map_or_else(|| run.result.clone(), |cut| cut.to_string()),
            id: words::clip(&run.id, 128),
            tool: words::clip(&run.tool, 256),
            ..*run
        };
        Self {
            ended: Utc::now(),
            session: words::clip(passage.memory.session.name().unwrap_or_default(), MAX_MESSAGE_BYTES),
            user: words::clip(&passage.words, MAX_MESSAGE_BYTES),
            rounds: passage.rounds,
            runs: passage.runs.iter().take(256).map(keep).collect(),
            model_calls: passage.model_calls.clone(),
            provider_call: None,
        }
    }

    pub fn add_provider_call(&mut self, model: &str, started: Instant, first_byte: Option<Instant>) {
        self.ended = Utc::now();
        let at = |instant: Instant| self.ended - instant.elapsed();
        let first_byte = first_byte.map_or(self.ended, at);
        self.provider_call = Some(ProviderCall { model: model.to_owned(), started: at(started), first_byte });
    }

    pub async fn save(&self, store: &Arc<dyn Store>, caller: &Caller, config: &Config) {
        let (most, ttl) = (config.conversations.history_entries, config.conversations.ttl_seconds.0);
        if most > 0
            && let Err(error) = store.append(caller.into(), "", self, most, ttl).await
        {
            tracing::debug!(%error, "a turn is missing from the tool history");
        }
    }
}
