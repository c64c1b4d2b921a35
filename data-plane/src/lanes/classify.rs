//! The lanes' two calls to the classifier: judging a turn, and reporting how it was settled.

use std::time::{Duration, Instant};

use tokio::time::timeout;
use turnyard_backplane::{
    config::{CompletionCheck, FastPath, RoutingMode},
    random_hex,
    subscription::Snapshot,
    text,
};
use turnyard_proto::{
    Caller, ClassifyRequest, ClassifyResponse, LearnRequest, ReflexMatch, ToolCall, ToolChoice, ToolQuery, ToolScope,
};

use super::{modes::Modes, passage::Passage, run::Run, words};
use crate::{
    Edge,
    decide::{Facts, State},
};

/// A longer text is no command, so it is not matched against tools, and only its ends are rated.
const MAX_COMMAND_BYTES: usize = 8 << 10;
const MAX_LEARN_CONTEXT_BYTES: usize = 16 << 10;
/// The answer waits for the lesson, so that the very next turn can use it, but not for long.
const LEARN_PATIENCE: Duration = Duration::from_millis(500);

async fn ask(edge: &Edge, snapshot: &Snapshot, request: ClassifyRequest) -> Option<ClassifyResponse> {
    let answer = timeout(snapshot.config.routing.deadline_seconds.0, edge.classifier.classify(request)).await.ok()?;
    answer.inspect_err(|error| tracing::debug!(%error, "the classifier gave no answer")).ok()
}

fn tool_query(fast: &FastPath) -> ToolQuery {
    ToolQuery { limit: fast.shortlist, split_intents: true, ..ToolQuery::default() }
}

/// The lane that a conversation's first turn would take, and the classifier's answer if it gave one. Runs nothing.
pub async fn explain(
    edge: &Edge,
    snapshot: &Snapshot,
    caller: &Caller,
    utterance: &str,
) -> (&'static str, Option<ClassifyResponse>) {
    let config = &snapshot.config;
    let fast = config.fast_path.as_ref().filter(|fast| config.allows_model(caller, &fast.model));
    let shadowed = config.routing_mode(caller) == RoutingMode::Shadow;
    let is_command = !shadowed
        && utterance.len() <= MAX_COMMAND_BYTES
        && !config.conversations.skip.iter().any(|marker| utterance.contains(marker));
    let request = ClassifyRequest {
        caller: Some(caller.clone()),
        version: snapshot.version,
        utterance: text::ends(utterance, MAX_COMMAND_BYTES),
        tier: Facts::first_turn(utterance).tier_query(&State::default()),
        tools: is_command.then(|| fast.map(tool_query).unwrap_or_default()),
        reflex: is_command,
        scope: Some(Modes::initial(snapshot).scope()),
    };
    let answer = ask(edge, snapshot, request).await;
    let worth_trying = answer.iter().flat_map(|answer| &answer.tools).any(|choice| choice.worth_trying);
    let lane = match fast {
        _ if answer.as_ref().is_some_and(|answer| answer.reflex.is_some()) => "reflex",
        _ if shadowed => "tier",
        Some(fast) if worth_trying || fast.completion_check == CompletionCheck::RouterOnly => "fast",
        _ => "tier",
    };
    (lane, answer)
}

impl Passage<'_> {
    /// Asks for the tier, the shortlist and the reflex in one call. Leaves `offered` empty unless the turn is worth a
    /// small-model call.
    pub async fn classify(&mut self) -> Option<ReflexMatch> {
        let scope = self.scope();
        let is_command =
            self.words.len() <= MAX_COMMAND_BYTES && !self.request.has_images() && !self.request.has_documents();
        let has_tools = (is_command || self.is_router_only()) && self.on_offer(&scope).next().is_some();
        let fast = self.fast_lane().filter(|_| has_tools);
        let wanted = ClassifyRequest {
            tools: fast.map(tool_query),
            reflex: has_tools && is_command,
            scope: Some(scope.clone()),
            ..ClassifyRequest::default()
        };
        let answer = self.consult(wanted).await.unwrap_or_default();
        if let Some(fast) = fast {
            let rechecking = answer.reflex.iter().filter(|found| found.recheck).flat_map(|found| &found.calls);
            let wanted = rechecking.map(|call| call.tool.clone()).collect();
            self.offered = self.shortlist(fast, answer.tools.unwrap_or_default(), wanted, &scope);
        }
        answer.reflex
    }

    /// Asks for the tier alone, if that is still needed.
    pub async fn rate(&mut self) {
        if !self.classified {
            self.consult(ClassifyRequest::default()).await;
        }
    }

    async fn consult(&mut self, wanted: ClassifyRequest) -> Option<ClassifyResponse> {
        self.classified = true;
        let tier = self.facts.tier_query(&self.memory.conversation.routing);
        if tier.is_none() && !wanted.reflex && wanted.tools.is_none() {
            return None;
        }
        let (turn, started) = (self.turn, Instant::now());
        let request = ClassifyRequest {
            caller: Some(turn.caller().clone()),
            version: turn.snapshot().version,
            utterance: text::ends(&self.words, MAX_COMMAND_BYTES),
            tier,
            ..wanted
        };
        let answer = ask(turn.edge(), turn.snapshot(), request).await;
        turn.step("classify", "", started, if answer.is_some() { "ok" } else { "classifier_unavailable" });
        let mut answer = answer?;
        self.signals = answer.tier.take();
        if let Some(choice) = &answer.tools {
            turn.record(|event| event.candidates.clone_from(&choice.candidates));
        }
        Some(answer)
    }

    /// The tools on offer in the current modes. One that the client declares too is the client's, unless the fast
    /// lane is set to work beside client tools.
    pub fn scope(&self) -> ToolScope {
        let mut scope = self.modes.scope();
        if !self.config().fast_path.as_ref().is_some_and(|fast| fast.with_client_tools) {
            let (catalog, declared) = (&self.turn.snapshot().catalog, self.request.tool_names());
            scope.except.extend(declared.iter().filter_map(|name| catalog.get(name)).map(|tool| tool.id.clone()));
        }
        scope
    }

    /// The ids of the tools that both the scope and the caller's policy allow.
    pub fn on_offer<'s>(&'s self, scope: &'s ToolScope) -> impl Iterator<Item = &'s String> {
        let ids = self.turn.snapshot().catalog.tools().iter().map(|tool| &tool.id);
        let admits = scope.as_filter();
        ids.filter(move |id| self.config().allows_tool(self.turn.caller(), id) && admits(id))
    }

    fn shortlist(&self, fast: &FastPath, choice: ToolChoice, mut ids: Vec<String>, scope: &ToolScope) -> Vec<String> {
        // "A bit more" names no tool, but the turn that it follows did.
        let previous = self.memory.conversation.context().next_back();
        if let Some(previous) = previous.filter(|previous| words::follows_up(&self.words, &previous.reply)) {
            ids.extend(previous.runs.iter().map(|run| run.tool.clone()).filter(|id| scope.admits(id)));
        }
        let most = fast.shortlist as usize;
        let first_few: Vec<_> = self.on_offer(scope).take(most + 1).cloned().collect();
        let all_fit = first_few.len() <= most;
        let worth_trying = choice.worth_trying || self.is_router_only() || all_fit && self.cannot_be_ranked(&first_few);
        if ids.is_empty() && !worth_trying {
            return ids;
        }
        ids.extend(choice.intents.into_iter().map(|intent| intent.tool).filter(|tool| !tool.is_empty()));
        ids.extend(choice.candidates.into_iter().map(|candidate| candidate.tool));
        if all_fit || ids.is_empty() {
            ids.extend(first_few);
        }
        let mut seen = std::collections::HashSet::new();
        ids.into_iter().filter(|id| seen.insert(id.clone())).take(most).collect()
    }

    /// The built-in encoder reads English, so it cannot tell whether Chinese words fit tools that have none.
    fn cannot_be_ranked(&self, ids: &[String]) -> bool {
        let tools = ids.iter().filter_map(|id| self.turn.snapshot().catalog.get(id));
        let mut texts = tools.flat_map(|tool| tool.examples.iter().chain([&tool.description]));
        self.config().ranking.embedder.is_none()
            && words::is_chinese(&self.words)
            && !texts.any(|text| words::is_chinese(text))
    }

    /// Tells the classifier which calls settled the turn, or with none, that the small model did not settle it.
    pub async fn report(&self, settled_by: &[Run]) {
        let catalog = &self.turn.snapshot().catalog;
        if !self.config().learning.enabled || !self.offered.iter().filter_map(|id| catalog.get(id)).any(|t| t.learn) {
            return;
        }
        let session = &self.memory.session;
        let opens_a_conversation = !session.may_hold_content() && !self.dialogue.has_answers();
        let context = self.memory.conversation.context().rev().flat_map(|exchange| {
            let runs = exchange.runs.iter().flat_map(|run| [run.arguments.to_string(), run.result.clone()]);
            [exchange.user.clone(), exchange.reply.clone()].into_iter().chain(runs)
        });
        let call = |run: &Run| ToolCall { tool: run.tool.clone(), arguments_json: run.arguments.to_string() };
        let lesson = LearnRequest {
            conversation: if opens_a_conversation { random_hex() } else { session.id().to_owned() },
            utterance: self.words.clone(),
            calls: settled_by.iter().map(call).collect(),
            context: words::clip(&context.collect::<Vec<_>>().join("\n"), MAX_LEARN_CONTEXT_BYTES),
            ..LearnRequest::default()
        };
        // The task goes on if the wait ends first.
        timeout(LEARN_PATIENCE, self.tell(lesson)).await.ok();
    }

    pub fn count_hit(&self, learned_id: String) {
        drop(self.tell(LearnRequest { used: learned_id, ..LearnRequest::default() }));
    }

    fn tell(&self, lesson: LearnRequest) -> tokio::sync::oneshot::Receiver<()> {
        let (turn, (done, told)) = (self.turn, tokio::sync::oneshot::channel());
        let lesson = LearnRequest { caller: Some(turn.caller().clone()), version: turn.snapshot().version, ..lesson };
        let (classifier, deadline) = (turn.edge().classifier.clone(), self.config().routing.deadline_seconds.0);
        turn.edge().shutdown.spawn_work(async move {
            if !matches!(timeout(deadline, classifier.learn(lesson)).await, Ok(Ok(()))) {
                tracing::debug!("a turn was not reported for learning");
            }
            done.send(()).ok();
        });
        told
    }
}
