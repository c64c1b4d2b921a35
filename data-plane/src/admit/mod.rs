//! The front door. Every route but the probes passes through it, so every request has a caller and a record.

mod attribution;
mod body;
mod budget;
mod key;
pub mod model;
mod origin;

use std::{sync::Arc, time::Duration};

use axum::{
    body::Body,
    extract::{MatchedPath, Request, State},
    middleware::Next,
    response::{IntoResponse, Response},
};
use http::{HeaderMap, HeaderValue, Method, StatusCode, header, request::Parts};
use http_body::Body as _;
use http_body_util::BodyExt;
use tracing::Instrument;
use turnyard_backplane::random_hex;
use turnyard_proto::{AuditEvent, Caller};

pub(crate) use self::key::presented;
use crate::{
    Edge, Refusal, Turn,
    edge::Prepared,
    headers::{name, set},
    refusal::Shape,
};

pub(crate) async fn front_door(State(edge): State<Arc<Edge>>, request: Request, next: Next) -> Response {
    let matched = request.extensions().get::<MatchedPath>().cloned();
    let handler = |turn, mut request: Request| {
        request.extensions_mut().insert(turn);
        next.run(request)
    };
    enter(edge, matched.as_ref().map_or("", MatchedPath::as_str), request, handler).await
}

/// `route` is the pattern that the path matched, or empty if there is none.
pub(crate) async fn enter<F>(
    edge: Arc<Edge>,
    route: &str,
    request: Request,
    handler: impl FnOnce(Turn, Request) -> F,
) -> Response
where
    F: Future<Output: IntoResponse>,
{
    let (parts, body) = request.into_parts();
    let shape = Shape::of(&parts);
    let Some(live) = edge.snapshots.live() else { return with_request_id(&parts.headers, not_ready().render(shape)) };
    let (turn, admitted) = admit(edge, live, route, &parts);
    let response = match admitted {
        Err(refusal) => refusal.into_response(),
        Ok(()) if parts.method == Method::OPTIONS => preflight(&parts.headers),
        Ok(()) => {
            let answer = handler(turn.clone(), Request::from_parts(parts, body));
            answer.instrument(turn.span().clone()).await.into_response()
        }
    };
    see_off(turn, shape, response)
}

/// For routes that cost no money: counts the request against the caller's rate and concurrency limits. A model route
/// does so later, in the one round trip that also reserves its budget.
pub(crate) async fn count(turn: Turn, request: Request, next: Next) -> Result<Response, Refusal> {
    if request.method() != Method::GET {
        turn.take_slot().await?;
    }
    Ok(next.run(request).await)
}

/// Gives a request id to the answer of a route that has no turn.
pub(crate) async fn identify(headers: HeaderMap, request: Request, next: Next) -> Response {
    let response = match attribution::request_id(&headers).and_then(|_| attribution::read(&headers)) {
        Ok(_) => next.run(request).await,
        Err(refusal) => refusal.render(Shape::of(&request.into_parts().0)),
    };
    with_request_id(&headers, response)
}

fn with_request_id(headers: &HeaderMap, mut response: Response) -> Response {
    let given = attribution::request_id(headers).ok().flatten();
    set(response.headers_mut(), name!("x-request-id"), &given.map_or_else(new_request_id, str::to_owned));
    response
}

fn new_request_id() -> String {
    format!("req_{}", random_hex())
}

fn not_ready() -> Refusal {
    let message = "This edge has no configuration yet. Apply one with `turnyard apply`.";
    Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "not_ready", message).retry_after(Duration::from_secs(1))
}

/// A refused request has a turn too, which carries its audit event.
fn admit(edge: Arc<Edge>, live: Arc<Prepared>, route: &str, request: &Parts) -> (Turn, Result<(), Refusal>) {
    let mut event = AuditEvent { route: route.to_owned(), unauthenticated: true, ..AuditEvent::default() };
    let mut caller = Caller::anonymous();
    let admitted = check(&edge, &live, request, &mut event, &mut caller);
    if event.request_id.is_empty() {
        event.request_id = new_request_id();
    }
    let turn = Turn::open(edge, live, request, caller, event);
    let crowded = turn.edge().metrics.in_flight.get().unsigned_abs() > turn.config().limits.requests_in_flight as u64;
    (turn, admitted.and_then(|()| if crowded { Err(Refusal::overloaded("limits.requests_in_flight")) } else { Ok(()) }))
}

fn check(
    edge: &Edge,
    live: &Prepared,
    request: &Parts,
    event: &mut AuditEvent,
    caller: &mut Caller,
) -> Result<(), Refusal> {
    let config = &live.snapshot.config;
    event.request_id = attribution::request_id(&request.headers)?.unwrap_or_default().to_owned();
    event.attribution = Some(attribution::read(&request.headers)?);
    if event.route.is_empty() {
        return Err(no_route(request.uri.path()));
    } else if config.is_open() {
        origin::check(request, &config.edge, edge.on_network)?;
    } else if request.method != Method::OPTIONS {
        key::authenticate(&request.headers, &event.route, (&edge.snapshots.keys(), config), caller)?;
    }
    event.unauthenticated = false;
    Ok(())
}

pub(crate) fn no_route(path: &str) -> Refusal {
    let hint = if path.starts_with("/v1/") { "" } else { " A model client's base URL ends in /v1." };
    Refusal::new(StatusCode::NOT_FOUND, "route_not_found", format!("There is no route {path:.128}.{hint}"))
}

fn preflight(headers: &HeaderMap) -> Response {
    let wanted = headers.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    let allowed = [
        (header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, DELETE")),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, wanted.unwrap_or(HeaderValue::from_static("*"))),
        (header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600")),
    ];
    (StatusCode::NO_CONTENT, allowed).into_response()
}

/// Renders a refusal, notes the status, adds our headers, and keeps the turn open for as long as its answer streams.
fn see_off(turn: Turn, shape: Shape, mut response: Response) -> Response {
    let mut page_may_read = turn.headers().contains_key(header::ORIGIN);
    if let Some(refusal) = response.extensions_mut().remove::<Refusal>() {
        page_may_read &= !matches!(&*refusal.code, "origin_not_allowed" | "host_not_allowed" | "route_not_found");
        turn.record(|event| event.error_code = refusal.code.to_string());
        response = refusal.render(shape);
    }
    turn.record(|event| {
        event.status_code = response.status().as_u16().into();
        describe(event, response.headers_mut());
    });
    let headers = response.headers_mut();
    if page_may_read {
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*"));
        headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("*"));
    }
    if response.body().size_hint().exact().is_some() {
        return response;
    }
    response.map(|body| {
        Body::new(body.map_frame(move |frame| {
            let _open = &turn;
            frame
        }))
    })
}

fn describe(event: &AuditEvent, headers: &mut HeaderMap) {
    headers.reserve(8);
    set(headers, name!("x-request-id"), &event.request_id);
    headers.insert(name!("x-turnyard-config"), event.config_version.into());
    set(headers, name!("x-turnyard-lane"), &event.lane);
    set(headers, name!("x-turnyard-tier"), &event.tier);
    set(headers, name!("x-turnyard-model"), &event.model);
    set(headers, name!("x-turnyard-reason"), &event.reasons.join("+"));
    if !event.provider.is_empty() {
        set(headers, name!("x-clawrouter-upstream-provider"), &event.provider);
        headers.insert(name!("x-clawrouter-content-retention"), HeaderValue::from_static("off"));
    }
    if event.lane == "tier" {
        headers.insert(name!("x-function-router-route"), HeaderValue::from_static("upstream"));
    }
}
