//! Tool choice without a chat: `/v1/route`, `/v1/stream` and `/v1/execute`, in MCP Dynamic Router's formats.

mod execute;
mod reply;
mod stream;

use std::{sync::Arc, time::Instant};

use axum::{Json, Router, body::Body, routing::post};
use http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use turnyard_proto::{ClassifyRequest, ToolCall, ToolChoice, ToolQuery, ToolScope};

pub use self::{
    execute::{ExecuteReply, ExecuteRequest, InvalidRequest},
    reply::RouteReply,
    stream::{StreamReply, StreamRequest},
};
use crate::{Edge, Refusal, Turn};

/// The most words to route at once. Arguments of `/v1/execute` have only the limit on any body.
const MAX_TEXT_BYTES: usize = 1 << 20;

pub fn routes() -> Router<Arc<Edge>> {
    Router::new()
        .route("/v1/route", post(route))
        .route("/v1/stream", post(stream::update))
        .route("/v1/execute", post(execute::execute))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RouteRequest {
    utterance: Option<String>,
    /// What was said or shown before.
    context: Option<String>,
    /// Has no effect.
    #[serde(rename = "final")]
    _final: Option<bool>,
    /// The only tool ids to choose among.
    tools: Option<Vec<String>>,
}

async fn route(turn: Turn, body: Body) -> Result<Json<RouteReply>, Refusal> {
    let request: RouteRequest = read_json(&turn, body).await?;
    let ranked = rank_intents(&turn, request.utterance.unwrap_or_default(), request.context, request.tools).await?;
    Ok(Json(RouteReply::new(&turn, ranked.choice)))
}

pub struct Ranked {
    pub choice: ToolChoice,
    /// The calls of the reflex that the words match, if any.
    reflex_calls: Vec<ToolCall>,
}

async fn rank_intents(
    turn: &Turn,
    utterance: String,
    context: Option<String>,
    tools: Option<Vec<String>>,
) -> Result<Ranked, Refusal> {
    let catalog = &turn.snapshot().catalog;
    let only = tools.iter().flatten().filter_map(|name| Some(catalog.get(name)?.id.clone())).collect();
    let scope = ToolScope { restricted: tools.is_some(), only, ..ToolScope::default() };
    let query = ToolQuery { context: context.unwrap_or_default(), split_intents: true, ..ToolQuery::default() };
    rank(turn, utterance, query, scope).await
}

pub async fn rank(turn: &Turn, utterance: String, query: ToolQuery, scope: ToolScope) -> Result<Ranked, Refusal> {
    if utterance.len() + query.context.len() > MAX_TEXT_BYTES {
        return Err(invalid_json(format_args!("the text is over the limit of {MAX_TEXT_BYTES} bytes")));
    }
    let request = ClassifyRequest {
        caller: Some(turn.caller().clone()),
        version: turn.snapshot().version,
        utterance,
        tools: Some(ToolQuery { despite_reflex: true, ..query }),
        reflex: true,
        scope: Some(scope),
        ..ClassifyRequest::default()
    };
    let started = Instant::now();
    let answer =
        tokio::time::timeout(turn.config().routing.deadline_seconds.0, turn.edge().classifier.classify(request));
    let Ok(Ok(answer)) = answer.await else {
        turn.step("classify", "", started, "classifier_unavailable");
        return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "classifier_unavailable", "no classifier answered"));
    };
    turn.step("classify", "", started, "ok");
    let choice = answer.tools.unwrap_or_default();
    turn.record(|event| event.candidates = choice.candidates.iter().take(5).cloned().collect());
    Ok(Ranked { choice, reflex_calls: answer.reflex.map(|reflex| reflex.calls).unwrap_or_default() })
}

async fn read_json<T: DeserializeOwned>(turn: &Turn, body: Body) -> Result<T, Refusal> {
    serde_json::from_slice(&turn.read_body(body).await?).map_err(invalid_json)
}

fn invalid_json(cause: impl std::fmt::Display) -> Refusal {
    Refusal::new(StatusCode::BAD_REQUEST, "invalid_json", format!("invalid JSON: {cause}"))
}

/// A text field that must not be blank.
fn required(name: &str, value: Option<String>) -> Result<String, Refusal> {
    value
        .filter(|text| !text.trim().is_empty())
        .ok_or_else(|| Refusal::new(StatusCode::BAD_REQUEST, "invalid_request_body", format!("{name} is required")))
}
