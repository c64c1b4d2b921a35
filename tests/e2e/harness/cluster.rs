//! Each role as a process of its own, on real Redis and NATS.

use std::{ops::Deref, process::Command};

use super::{Edge, Process, Setup, free_address, free_port};

pub const ADMIN_TOKEN: &str = "admin-token-for-tests";
pub const CLUSTER_TOKEN: &str = "cluster-token-for-tests";

/// `redis-server` or `nats-server`.
pub struct Service {
    pub process: Process,
    pub address: String,
}

impl Service {
    /// Redis with its append-only file on. `extra` holds further arguments.
    pub async fn redis(setup: &Setup, extra: &[&str]) -> Self {
        let port = free_port();
        let folder = setup.path(&format!("redis-{port}"));
        std::fs::create_dir_all(&folder).unwrap();
        let mut command = Command::new("redis-server");
        command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--appendonly", "yes", "--save", ""]);
        command.args(extra).current_dir(folder);
        Self::start(setup, command, port).await
    }

    pub async fn nats(setup: &Setup, extra: &[&str]) -> Self {
        let port = free_port();
        let mut command = Command::new("nats-server");
        command.args(["-a", "127.0.0.1", "-p", &port.to_string()]).args(extra);
        Self::start(setup, command, port).await
    }

    pub async fn start(setup: &Setup, command: Command, port: u16) -> Self {
        let log = setup.path(&format!("{}-{port}.log", command.get_program().display()));
        let mut service = Self { process: Process::spawn(command, &log), address: format!("127.0.0.1:{port}") };
        service.process.wait_for_port(&service.address).await;
        service
    }

    pub async fn restart(&mut self) {
        self.process.respawn();
        self.process.wait_for_port(&self.address).await;
    }
}

/// One replica of a role.
pub struct Replica {
    pub process: Process,
    /// Where it listens; an executor does not.
    pub address: String,
    pub ops_url: String,
}

impl Replica {
    /// Starts a role, which finds the others through the setup's variables unless `extra` arguments say otherwise.
    pub fn spawn(setup: &Setup, role: &str, address: String, extra: &[&str]) -> Self {
        let ops = free_address();
        let name = format!("{role}-{}", ops.replace([':', '.'], "-"));
        let mut command = setup.command(&[role, "--ops-listen", &ops, "--data-dir", &name]);
        if role != "executor" {
            command.args(["--listen", &address]);
        }
        command.args(extra);
        let process = Process::spawn(command, &setup.path(&format!("{name}.log")));
        Self { process, address, ops_url: format!("http://{ops}") }
    }

    pub async fn ready(&mut self) {
        self.process.wait_for_ok(&format!("{}/readyz", self.ops_url)).await;
    }

    pub async fn restart(&mut self) {
        self.process.respawn();
        self.ready().await;
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

pub struct Cluster {
    pub edges: Vec<Replica>,
    pub executors: Vec<Replica>,
    pub classifier: Replica,
    pub control: Replica,
    pub nats: Service,
    pub redis: Service,
    setup: Setup,
}

/// A cluster's servers, and the addresses at which its roles look for each other.
pub struct Wiring {
    pub redis: Service,
    pub nats: Service,
    pub control: String,
    pub classifier: String,
}

impl Setup {
    pub fn with_tokens(self) -> Self {
        self.env("TURNYARD_ADMIN_TOKEN", ADMIN_TOKEN).env("TURNYARD_CLUSTER_TOKEN", CLUSTER_TOKEN)
    }

    /// Starts Redis and NATS and sets every variable that a role needs, but starts no role.
    pub async fn wired(self) -> (Self, Wiring) {
        let (redis, nats) = (Service::redis(&self, &[]).await, Service::nats(&self, &[]).await);
        let (control, classifier) = (free_address(), free_address());
        let setup = self
            .with_tokens()
            .env("TURNYARD_REDIS", format!("redis://{}", redis.address))
            .env("TURNYARD_NATS", format!("nats://{}", nats.address))
            .env("TURNYARD_CONTROL", format!("http://{control}"))
            .env("TURNYARD_CLASSIFIER", format!("http://{classifier}"));
        (setup, Wiring { redis, nats, control, classifier })
    }

    /// Starts a control plane, a classifier, two edges and two executors, applies turnyard.toml and waits for them.
    pub async fn cluster(self) -> Cluster {
        let (setup, Wiring { redis, nats, control, classifier }) = self.wired().await;
        let mut control = Replica::spawn(&setup, "control", control, &[]);
        control.ready().await;
        setup.cli(&["apply", "turnyard.toml"]).await.ok();
        let mut classifier = Replica::spawn(&setup, "classifier", classifier, &[]);
        let two = |role| (0..2).map(|_| Replica::spawn(&setup, role, free_address(), &[])).collect::<Vec<_>>();
        let (mut edges, mut executors) = (two("edge"), two("executor"));
        for replica in edges.iter_mut().chain(&mut executors).chain([&mut classifier]) {
            replica.ready().await;
        }
        Cluster { edges, executors, classifier, control, nats, redis, setup }
    }
}

impl Cluster {
    pub fn edge(&self, index: usize) -> Edge {
        Edge::at(&self.edges[index].address)
    }

    /// Starts one more replica and waits until it is ready.
    pub async fn add(&self, role: &str, extra: &[&str]) -> Replica {
        let mut replica = Replica::spawn(&self.setup, role, free_address(), extra);
        replica.ready().await;
        replica
    }
}

impl Deref for Cluster {
    type Target = Setup;

    fn deref(&self) -> &Setup {
        &self.setup
    }
}
