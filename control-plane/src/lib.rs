//! Checks configs, keeps versions and keys, and pushes them to every role.
//!
//! Control planes share nothing but the store, so any number can run side by side. Every operation is a method of
//! [`ControlPlane`]; `api` only puts them on gRPC, and `dashboard` on a page.

mod api;
pub mod audit;
mod dashboard;
mod discovery;
mod error;
mod explain;
pub mod import;
mod keys;
mod reflexes;
mod replicas;
mod rollout;
mod source;
mod state;
mod status;
mod subscribers;
mod turns;
mod upkeep;
mod usage;

use std::sync::Arc;

use anyhow::ensure;
use tokio::{net::TcpListener, sync::Mutex};
use tonic::service::{Routes, interceptor::InterceptedService};
use turnyard_backplane::{
    grpc::{self, Guard, MAX_MESSAGE_BYTES},
    shutdown::Shutdown,
    store::Store,
    tls::GrpcTls,
};
use turnyard_proto::{cluster_server::ClusterServer, control_server::ControlServer};

pub use self::{
    api::LAST_KNOWN,
    error::Error,
    source::{Checked, Source},
};
use self::{replicas::Replicas, state::SharedState};

pub struct Options {
    pub listener: TcpListener,
    pub store: Arc<dyn Store>,
    /// What operators present.
    pub admin_token: String,
    /// What roles present.
    pub cluster_token: String,
    pub tls: GrpcTls,
    /// Unique among the running control planes.
    pub replica: String,
}

pub struct ControlPlane {
    store: Arc<dyn Store>,
    state: SharedState,
    replicas: Replicas,
    gate: dashboard::Gate,
    explanations: explain::Waiting,
    discovery: Mutex<discovery::Orphans>,
    /// These two queue this process's own writers. The store settles races with other control planes.
    rolling_out: Mutex<()>,
    changing_keys: Mutex<()>,
    shutdown: Shutdown,
}

/// Starts serving operators and roles. It returns at once, also while the store is down.
pub fn start(options: Options, shutdown: &Shutdown) -> anyhow::Result<Arc<ControlPlane>> {
    let Options { listener, store, admin_token, cluster_token, tls, replica } = options;
    for (variable, token) in [("TURNYARD_ADMIN_TOKEN", &admin_token), ("TURNYARD_CLUSTER_TOKEN", &cluster_token)] {
        ensure!(!token.trim().is_empty(), "set {variable} to a long random text, such as `openssl rand -hex 32` gives");
    }
    let admin = Guard::new("TURNYARD_ADMIN_TOKEN", &admin_token);
    let plane = Arc::new(ControlPlane {
        state: SharedState::new(store.clone()),
        replicas: Replicas::new(store.clone()),
        gate: dashboard::Gate::new(admin.clone(), &admin_token),
        store,
        explanations: explain::Waiting::default(),
        discovery: Mutex::default(),
        rolling_out: Mutex::default(),
        changing_keys: Mutex::default(),
        shutdown: shutdown.clone(),
    });
    let operators = ControlServer::new(api::Api(plane.clone())).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let roles =
        ClusterServer::new(subscribers::Subscribers(plane.clone())).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let services = Routes::new(InterceptedService::new(operators, admin))
        .add_service(InterceptedService::new(roles, Guard::new("TURNYARD_CLUSTER_TOKEN", &cluster_token)));
    grpc::serve(listener, services, dashboard::router(plane.clone()), &tls, shutdown)?;
    upkeep::start(&plane, &replica);
    Ok(plane)
}

impl ControlPlane {
    /// What it still waits for, or `None` once it is ready.
    pub fn awaiting(&self) -> Option<&'static str> {
        self.state.known().is_none().then_some("the store")
    }
}
