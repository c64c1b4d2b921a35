//! Runs one tool by id.

use axum::{
    Json,
    body::Body,
    response::{IntoResponse, Response},
};
use http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use turnyard_backplane::catalog::FieldError;

use super::{read_json, required};
use crate::{
    Refusal, Turn, direct,
    dispatch::{self, NotRun},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExecuteRequest {
    #[schemars(required)]
    tool_id: Option<String>,
    arguments: Option<Map<String, Value>>,
    /// The user agreed to this call. A tool marked `confirm` is refused without it.
    #[serde(default)]
    confirm: bool,
}

/// An MCP `CallToolResult`. One from an MCP server is passed on with all its fields.
#[derive(Serialize, JsonSchema)]
#[schemars(extend("type" = "object", "properties" = {
    "content": {"type": "array", "items": {"type": "object", "required": ["type"]}},
    "structuredContent": {},
    "isError": {"type": "boolean"},
}))]
pub struct ExecuteReply(Value);

#[derive(Serialize, JsonSchema)]
pub struct InvalidRequest {
    error: &'static str,
    /// Present if the arguments break the tool's schema.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    validation_errors: Vec<InvalidField>,
}

#[derive(Serialize, JsonSchema)]
struct InvalidField {
    /// Such as `level` or `stops.0.name`. Empty for the arguments as a whole.
    field: String,
    message: String,
}

pub async fn execute(turn: Turn, body: Body) -> Result<Response, Refusal> {
    let request: ExecuteRequest = read_json(&turn, body).await?;
    let (id, arguments) = (required("tool_id", request.tool_id)?, Value::Object(request.arguments.unwrap_or_default()));
    match direct::call(&turn, &id, arguments, request.confirm, dispatch::idempotency_key(turn.headers())).await {
        Ok(outcome) if outcome.status().is_success() => Ok(Json(ExecuteReply(outcome.to_mcp())).into_response()),
        Ok(outcome) => {
            let cause = outcome.to_json()["error"].as_str().unwrap_or_default().to_owned();
            Err(Refusal::new(outcome.status(), outcome.label(), cause))
        }
        Err(NotRun::Invalid(errors)) => {
            let fields = errors.into_iter().map(|FieldError { field, message }| InvalidField { field, message });
            let body = InvalidRequest { error: "validation failed", validation_errors: fields.collect() };
            Ok((StatusCode::BAD_REQUEST, Json(body)).into_response())
        }
        Err(refusal) => Err(Refusal::new(refusal.status(), refusal.code(), refusal.to_string())),
    }
}
