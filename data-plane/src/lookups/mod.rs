//! Routes that only read: what a key may use, what it has used, and whether the edge is up.

mod catalog;
mod event;
mod inspect;
mod models;
mod offer;
pub mod probes;
mod usage;

use std::sync::Arc;

use axum::{Router, middleware::map_response, response::Response, routing::get};
use http::{HeaderValue, header::CACHE_CONTROL};

pub use self::{catalog::CatalogReply, inspect::InspectReply, usage::UsageReply};
use crate::Edge;

/// ClawRouter's shapes name a tenant, and we have only one.
const TENANT: &str = "default";

pub fn routes() -> Router<Arc<Edge>> {
    Router::new()
        .route("/v1/models", get(models::models))
        .route("/v1/models/{*id}", get(models::model))
        .route("/v1/catalog", get(catalog::catalog))
        .route("/v1/usage", get(usage::usage))
        .route("/v1/key/inspect", get(inspect::inspect))
        .layer(map_response(async |mut response: Response| {
            response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
            response
        }))
}

/// What is unknown is null.
fn known(value: &str) -> Option<String> {
    (!value.is_empty()).then(|| value.to_owned())
}
