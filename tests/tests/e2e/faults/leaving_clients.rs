//! Thousands of requests whose clients leave before they are answered.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use penstock_tests::*;
use serde_json::json;
use tokio::task::JoinSet;

const CROWD: usize = 2_500;
const ACTIVE: &str = "http.ingress.downstream_rq_active";

/// Sends the requests over a few HTTP/2 connections, and leaves once Envoy holds at least `held`
/// of them and has answered the rest.
async fn come_and_leave(envoy: &Envoy, held: usize) {
    let answered = Arc::new(AtomicUsize::new(0));
    let mut crowd = JoinSet::new();
    for _ in 0..CROWD / 50 {
        let client = client_builder().http2_prior_knowledge().build().unwrap();
        for _ in 0..50 {
            let (request, answered) = (client.post(envoy.url("/")), answered.clone());
            crowd.spawn(async move {
                request.body("some of a body").status().await;
                answered.fetch_add(1, Ordering::SeqCst)
            });
        }
    }
    wait_until("the whole crowd to arrive", async || {
        let active = envoy.stat(ACTIVE).await as usize;
        active >= held && active + answered.load(Ordering::SeqCst) >= CROWD
    })
    .await;
    crowd.shutdown().await;
    envoy.wait_for_stat(ACTIVE, 0).await;
}

#[tokio::test]
async fn waiting_requests_give_their_turns_back() {
    let rules = "rules: [{name: line, limit: 9/s, burst: 1, max_delay: 5m}]";
    let envoy = Envoy::with(rules).workers(2).start().await;

    // A second crowd fits only if the first has left nothing behind.
    for _ in 0..2 {
        come_and_leave(&envoy, 1_500).await;
    }

    // Behind turns that were not given back, it would wait longer than the client does.
    let hits = envoy.upstream().hits();
    assert_eq!(envoy.post("/").body("whole").reply().await.success().body, "whole");
    assert!(envoy.upstream().hits() <= hits + 2, "requests went on after their clients had left");
}

#[tokio::test]
async fn requests_in_flight_give_their_slots_back() {
    let rules = format!("rules: [{{name: slots, algorithm: concurrency, limit: {CROWD}}}]");
    // A later filter holds them, since Envoy sends an upstream only so many at once.
    let hold = json!({"name": "hold", "typed_config": {
        "@type": "type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault",
        "delay": {"fixed_delay": "300s", "percentage": {"numerator": 100}},
    }});
    let envoy = Envoy::with(&rules).workers(2).after(hold).start().await;

    for _ in 0..2 {
        come_and_leave(&envoy, 0).await;
    }

    let count =
        async |outcome| envoy.stat(&format!("wasmcustom.penstock.rule.slots.{outcome}")).await;
    let all = 2 * CROWD as u64;
    wait_until_equal(all, async || count("allowed").await + count("denied").await).await;
    assert_eq!(count("denied").await, 0);
}

#[tokio::test]
async fn requests_that_leave_while_waiting_free_what_other_rules_gave_them() {
    let rules = format!(
        "rules:
          - {{name: line, match: {{methods: POST}}, limit: 9/s, burst: 1, max_delay: 5m}}
          - {{name: slots, algorithm: concurrency, limit: {CROWD}}}"
    );
    let envoy = Envoy::with(&rules).workers(2).start().await;

    come_and_leave(&envoy, 1_500).await;

    let reply = envoy.get("/").reply().await.success();
    let state = reply.header("ratelimit").unwrap();
    assert!(state.contains(&format!("\"slots\";r={}", CROWD - 1)), "{state}");
}
