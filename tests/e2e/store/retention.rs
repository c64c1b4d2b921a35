//! The config's limits on the audit trail, through the binary, on both stores.

use serde_json::Value;

use super::*;
use crate::harness::{Edge, Provider, Replica, Reply, free_address, turn};

fn config(provider: &Provider, limit: &str) -> String {
    format!("{}\n[policies]\nbusy.models = ['*']\nquiet.models = ['*']\n[limits]\n{limit}\n", provider.config())
}

/// The request ids in the trail, sorted.
async fn trail(setup: &Setup) -> Vec<String> {
    let lines = setup.cli(&["events", "--format", "jsonl"]).await.ok();
    let id = |line| serde_json::from_str::<Value>(line).unwrap()["request_id"].as_str().unwrap().to_owned();
    let mut ids: Vec<_> = lines.lines().map(id).collect();
    ids.sort();
    ids
}

async fn the_trail_is_capped_and_the_totals_stay(setup: &Setup, edge: &Edge, provider: &Provider) {
    let busy = edge.with_key(&setup.key("busy", "a").await);
    let quiet = edge.with_key(&setup.key("quiet", "b").await);
    for (edge, id) in [(&quiet, "q1"), (&busy, "b1"), (&busy, "b2"), (&busy, "b3"), (&busy, "b4")] {
        edge.with("x-request-id", id).chat(turn("acme/large", "hi")).await.content();
        eventually("the request is on record", async || trail(setup).await.iter().any(|kept| kept == id)).await;
    }
    assert_eq!(trail(setup).await, ["b3", "b4", "q1"]);

    setup.apply(config(provider, "audit_seconds = 0.001")).await.ok();
    eventually("old events go with no further traffic", async || trail(setup).await.is_empty()).await;
    assert_eq!(busy.get("/v1/usage").await.json()["usage"]["summary"]["requestCount"], 4);
}

#[tokio::test]
async fn each_policy_keeps_its_newest_events_under_serve() {
    let provider = Provider::start(|request| Reply::text(request, "done")).await;
    let turnyard = Setup::new(config(&provider, "audit_events = 2")).serve().await;
    the_trail_is_capped_and_the_totals_stay(&turnyard, &turnyard.edge, &provider).await;
}

#[tokio::test]
async fn each_policy_keeps_its_newest_events_in_a_cluster() {
    let provider = Provider::start(|request| Reply::text(request, "done")).await;
    let cluster = Setup::new(config(&provider, "audit_events = 2")).cluster().await;
    the_trail_is_capped_and_the_totals_stay(&cluster, &cluster.edge(0), &provider).await;
}

#[tokio::test]
async fn an_edge_that_has_no_config_yet_trims_nothing() {
    let setup = Setup::empty();
    let (redis, nats) = (Service::redis(&setup, &[]).await, Service::nats(&setup, &[]).await);
    let url = format!("redis://{}", redis.address);
    let store = connect(&url, &patient()).await;
    let old = AuditEvent { occurred_at_ms: now_ms() - 60 * 86_400_000, ..event("busy", "a", 1) };
    store.settle(&[old], Retention { age: HOUR * 24 * 90, ..KEEP }).await.unwrap();

    let flags = ["--redis", &url, "--nats", &nats.address, "--control", &free_address()];
    let setup = setup.with_tokens();
    let mut edge = Replica::spawn(&setup, "edge", free_address(), &flags);
    edge.process.wait_for_port(&edge.address).await;
    // Sweeps are two seconds apart.
    tokio::time::sleep(Duration::from_secs(3)).await;
    assert_eq!(all_pages(&*store, of_policy("busy")).await.len(), 1);
}
