//! What is asked of an index.

use std::sync::Arc;

use turnyard_backplane::text::clip;

use super::Tool;

/// Of a longer utterance only the start and the end are read, which is where a request stands among pasted text.
const HEAD_BYTES: usize = 1536;
const TAIL_BYTES: usize = 512;
const DEFAULT_LIMIT: usize = 5;
const MAX_LIMIT: usize = 100;

#[derive(Clone, Debug)]
pub struct Query {
    pub(super) utterance: String,
    pub(super) context: String,
    pub(super) limit: usize,
    pub(super) split_intents: bool,
    pub(super) scope: Option<Scope>,
}

impl Query {
    pub fn new(utterance: &str) -> Self {
        let mut utterance = utterance.trim();
        let shortened;
        if utterance.len() > HEAD_BYTES + TAIL_BYTES {
            shortened = format!("{} {}", clip(utterance, HEAD_BYTES), tail(utterance));
            utterance = &shortened;
        }
        let utterance = utterance.to_owned();
        Self { utterance, context: String::new(), limit: DEFAULT_LIMIT, split_intents: true, scope: None }
    }

    /// What was said before. Its end is consulted when the utterance cannot stand alone.
    pub fn context(self, context: &str) -> Self {
        Self { context: tail(context.trim()).to_owned(), ..self }
    }

    /// The most candidates to return, up to 100. The default, which 0 also asks for, is 5.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit: if limit == 0 { DEFAULT_LIMIT } else { limit.min(MAX_LIMIT) }, ..self }
    }

    /// Whether to look for several intents, as is the default.
    pub fn split_intents(self, split_intents: bool) -> Self {
        Self { split_intents, ..self }
    }

    pub fn scope(self, scope: Scope) -> Self {
        Self { scope: Some(scope), ..self }
    }
}

fn tail(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(TAIL_BYTES))..]
}

/// The tools on offer, for the index that made it. It is cheap to clone, so one that recurs is worth keeping.
#[derive(Clone, Debug)]
pub struct Scope(pub(super) Arc<[u32]>);

impl Scope {
    pub(super) fn new(tools: &[Tool], mut allowed: impl FnMut(&Tool) -> bool) -> Self {
        Self((0..).zip(tools).filter(|(_, tool)| allowed(tool)).map(|(at, _)| at).collect())
    }
}
