//! Finds the handler for a request.

use std::sync::Arc;

use axum::{
    Router,
    body::Body,
    middleware::{from_fn, from_fn_with_state},
    response::Response,
};
use futures_util::FutureExt;
use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use tower::Service;

use crate::{Edge, Refusal, admit, endpoint::PATHS, feedback, lanes, lookups, mcp, path, tool_routing};

pub struct Routes {
    edge: Arc<Edge>,
    router: Router,
}

impl Routes {
    pub fn new(edge: &Arc<Edge>) -> Self {
        Self { edge: edge.clone(), router: router(edge) }
    }

    /// A POST to a fixed model path goes straight to the front door, since the router's layers would add a tenth to it.
    pub fn call(&self, request: Request<Incoming>) -> impl Future<Output = Response> + Send + use<> {
        let fixed = PATHS.iter().find(|(path, ..)| *path == request.uri().path() && request.method() == Method::POST);
        let Some((route, ..)) = fixed else {
            return self.router.clone().call(request).map(|Ok(response)| response).boxed();
        };
        let serve = |turn, request: Request<Body>| {
            let (head, body) = request.into_parts();
            path::serve(turn, head.uri, body)
        };
        admit::enter(self.edge.clone(), route, request.map(Body::new), serve).boxed()
    }
}

fn router(edge: &Arc<Edge>) -> Router {
    let tools = lanes::routes().merge(feedback::routes()).merge(mcp::routes()).merge(tool_routing::routes());
    let wrong_method = async |method: Method| {
        Refusal::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "method_not_allowed",
            format!("This route does not take {method}."),
        )
    };
    Router::new()
        .merge(path::routes())
        .merge(lookups::routes())
        .merge(tools.layer(from_fn(admit::count)))
        .method_not_allowed_fallback(wrong_method)
        .fallback(async |uri: http::Uri| admit::no_route(uri.path()))
        .layer(from_fn_with_state(edge.clone(), admit::front_door))
        .merge(lookups::probes::routes().route_layer(from_fn(admit::identify)))
        .with_state(edge.clone())
}
