//! The headers that say which request, session, agent and trace this is.

use http::{HeaderMap, HeaderName, StatusCode};
use turnyard_proto::Attribution;

use crate::{Refusal, headers::name};

const LONGEST_REQUEST_ID: usize = 128;
const LONGEST_ID: usize = 256;
static SESSION: [HeaderName; 7] = [
    name!("x-turnyard-session"),
    name!("x-clawrouter-session-id"),
    name!("x-claude-code-session-id"),
    name!("x-openclaw-session-key"),
    name!("x-openclaw-session-id"),
    name!("session-id"),
    name!("session_id"),
];

/// The client's own id for the request, if it gave one.
pub fn request_id(headers: &HeaderMap) -> Result<Option<&str>, Refusal> {
    let Some(id) = first(headers, &[name!("x-request-id")]) else { return Ok(None) };
    let plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"._~:/+@=-".contains(byte);
    if id.len() > LONGEST_REQUEST_ID || !id.iter().all(plain) {
        let message = format!("X-Request-ID may have up to {LONGEST_REQUEST_ID} letters, digits and `._~:/+@=-`.");
        return Err(Refusal::new(StatusCode::BAD_REQUEST, "invalid_request_id", message));
    }
    Ok(str::from_utf8(id).ok())
}

pub fn read(headers: &HeaderMap) -> Result<Attribution, Refusal> {
    let (trace_id, span_id) = trace(headers).unwrap_or_default();
    Ok(Attribution {
        session_id: id(headers, &SESSION)?,
        agent_id: id(headers, &[name!("x-clawrouter-agent-id"), name!("x-claude-code-agent-id")])?,
        parent_agent_id: id(headers, &[name!("x-clawrouter-parent-agent-id"), name!("x-claude-code-parent-agent-id")])?,
        project_id: id(headers, &[name!("x-clawrouter-project-id")])?,
        client: id(headers, &[name!("x-clawrouter-client")])?,
        trace_id: trace_id.into(),
        span_id: span_id.into(),
    })
}

fn first<'a>(headers: &'a HeaderMap, names: &[HeaderName]) -> Option<&'a [u8]> {
    names.iter().filter_map(|name| headers.get(name)).map(|id| id.as_bytes().trim_ascii()).find(|id| !id.is_empty())
}

/// OpenClaw puts spaces in its ids and names sessions in any script, so any short text will do.
fn id(headers: &HeaderMap, names: &[HeaderName]) -> Result<String, Refusal> {
    let Some(id) = first(headers, names) else { return Ok(String::new()) };
    if id.len() > LONGEST_ID || id.iter().any(u8::is_ascii_control) {
        let name = names
            .iter()
            .find(|name| first(headers, std::slice::from_ref(name)).is_some())
            .map_or("", HeaderName::as_str);
        let message = format!("The header {name} may have up to {LONGEST_ID} bytes, and no control characters.");
        return Err(Refusal::new(StatusCode::BAD_REQUEST, "invalid_attribution_id", message));
    }
    Ok(String::from_utf8_lossy(id).into_owned())
}

/// The trace and span ids of a valid W3C `traceparent`.
fn trace(headers: &HeaderMap) -> Option<(&str, &str)> {
    let mut parts = headers.get(name!("traceparent"))?.to_str().ok()?.trim().split('-');
    let mut hex = |digits| {
        parts.next().filter(|part| part.len() == digits && part.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f')))
    };
    let (version, trace, span, _flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
    let set = |id: &str| id.bytes().any(|digit| digit != b'0');
    (version != "ff" && set(trace) && set(span)).then_some((trace, span))
}
