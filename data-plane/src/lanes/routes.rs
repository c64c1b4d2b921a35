//! Function Router's tool routes.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Json, Router,
    body::Body,
    extract::Query,
    routing::{get, post},
};
use chrono::DateTime;
use http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};
use turnyard_backplane::subscription::Snapshot;
use turnyard_proto::Caller;

use super::{
    history::{
        Entry,
        view::{HistoryEntry, stamp},
    },
    run::refusal,
    session,
};
use crate::{
    Edge, Refusal, Turn, direct,
    dispatch::{NotRun, idempotency_key},
};

const DEFAULT_ENTRIES: i64 = 50;
const MOST_ENTRIES: i64 = 200;

pub fn routes() -> Router<Arc<Edge>> {
    Router::new()
        .route("/v1/tool_history", get(tool_history))
        .route("/v1/tools", get(async |turn: Turn| Json(tool_list(turn.snapshot(), turn.caller()))))
        .route("/v1/execute_tool", post(execute_tool))
}

#[derive(Serialize, JsonSchema)]
pub struct ToolsReply {
    tools: Vec<Declaration>,
}

/// A tool as Chat Completions declares it.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", content = "function", rename_all = "snake_case")]
enum Declaration {
    Function {
        name: String,
        description: String,
        /// A JSON Schema.
        parameters: Value,
    },
}

pub(super) fn tool_list(snapshot: &Snapshot, caller: &Caller) -> ToolsReply {
    let allowed = snapshot.catalog.tools().iter().filter(|tool| snapshot.config.allows_tool(caller, &tool.id));
    let tools = allowed.map(|tool| Declaration::Function {
        name: tool.alias.clone(),
        description: tool.description.clone(),
        parameters: tool.input_schema.clone(),
    });
    ToolsReply { tools: tools.collect() }
}

fn unprocessable(message: &str) -> Refusal {
    Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, "invalid_request", message)
}

#[derive(Deserialize, JsonSchema)]
pub struct HistoryQuery {
    /// How many entries: 50 by default, and 200 at most.
    #[schemars(with = "Option<i64>")]
    limit: Option<String>,
    /// Only turns that ended after this RFC 3339 time.
    since: Option<String>,
    /// Only this session's turns. The default is the session that the headers name, if any.
    session: Option<String>,
    /// Another name for `session`.
    session_key: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct HistoryReply {
    /// Newest first.
    entries: Vec<HistoryEntry>,
}

async fn tool_history(turn: Turn, Query(pairs): Query<HashMap<String, String>>) -> Result<Json<HistoryReply>, Refusal> {
    // A blank parameter is an absent one, and of repeated ones the last counts.
    let given = pairs.iter().map(|(name, value)| (name, value.trim())).filter(|(_, value)| !value.is_empty());
    let query: HistoryQuery = serde_json::from_value(given.collect()).map_err(|e| unprocessable(&e.to_string()))?;
    let limit = query.limit.as_deref().map_or(Ok(DEFAULT_ENTRIES), str::parse);
    let limit = limit.map_err(|_| unprocessable("limit must be an integer"))?.clamp(1, MOST_ENTRIES) as usize;
    let session = query.session.or(query.session_key).or_else(|| session::name_in_headers(turn.headers()));
    // The `+` of an offset that was not escaped arrives as a space.
    let since = query.since.as_deref().map(|since| {
        let time =
            DateTime::parse_from_rfc3339(since).or_else(|_| DateTime::parse_from_rfc3339(&since.replace(' ', "+")));
        time.map_or_else(|_| since.to_owned(), |time| stamp(time.to_utc()))
    });

    turn.edge().saves.of_caller(turn.caller()).await;
    let read = if session.is_some() { turn.config().conversations.history_entries } else { limit };
    let entries = turn.edge().store.recent::<Entry>(turn.caller().into(), "", 0, read).await;
    let entries =
        entries.map_err(|e| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "store_unavailable", e.to_string()))?;
    let wanted = entries.iter().filter(|entry| {
        session.as_ref().is_none_or(|session| entry.session == *session)
            && since.as_ref().is_none_or(|since| stamp(entry.ended) > *since)
    });
    Ok(Json(HistoryReply { entries: wanted.take(limit).map(HistoryEntry::from).collect() }))
}

#[derive(Deserialize, JsonSchema)]
pub struct ExecuteToolRequest {
    #[serde(default, deserialize_with = "or_default")]
    #[schemars(!default)]
    name: String,
    arguments: Option<Arguments>,
    /// The user agreed to this call. A tool marked `confirm` is refused without it.
    #[serde(default, deserialize_with = "or_default")]
    confirm: bool,
}

/// An object, or its JSON text as a model writes it.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Arguments {
    Object(Map<String, Value>),
    Spelled(String),
}

/// Takes a value of the wrong type for an absent one.
fn or_default<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(value: D) -> Result<T, D::Error> {
    Ok(serde_json::from_value(Value::deserialize(value)?).unwrap_or_default())
}

#[derive(Serialize, JsonSchema)]
pub struct ExecuteToolReply {
    name: String,
    /// The tool's own JSON. It has `error` if the tool failed, does not exist or was given invalid arguments.
    #[schemars(with = "Map<String, Value>")]
    result: Value,
}

async fn execute_tool(turn: Turn, body: Body) -> Result<Json<ExecuteToolReply>, Refusal> {
    let bad = |message: &str| Refusal::new(StatusCode::BAD_REQUEST, "invalid_request", message);
    let body = serde_json::from_slice(&turn.read_body(body).await?);
    let Ok(body @ Value::Object(_)) = body else { return Err(unprocessable("the body must be a JSON object")) };
    // No other field can fail.
    let request: ExecuteToolRequest =
        serde_json::from_value(body).map_err(|_| bad("arguments must be an object or a JSON string"))?;
    let name = Some(request.name.trim()).filter(|name| !name.is_empty()).ok_or_else(|| bad("name is required"))?;
    let answer = |result: Value| Ok(Json(ExecuteToolReply { name: name.to_owned(), result }));
    let arguments = match request.arguments {
        Some(Arguments::Object(object)) => Ok(object.into()),
        Some(Arguments::Spelled(text)) if !text.trim().is_empty() => serde_json::from_str(&text),
        Some(Arguments::Spelled(_)) | None => Ok(json!({})),
    };
    let arguments = match arguments {
        Ok(arguments) => arguments,
        Err(error) => return answer(json!({"error": format!("arguments is not valid JSON: {error}")})),
    };

    match direct::call(&turn, name, arguments, request.confirm, idempotency_key(turn.headers())).await {
        Ok(outcome) => answer(outcome.to_json()),
        Err(error @ (NotRun::UnknownTool(_) | NotRun::Invalid(_) | NotRun::ServerDown(_))) => answer(error.to_json()),
        Err(error @ NotRun::Unconfirmed(_)) => {
            Err(Refusal::new(error.status(), error.code(), format!("{error}; send \"confirm\": true")))
        }
        Err(error) => Err(refusal(&error)),
    }
}
