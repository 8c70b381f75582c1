//! Requests that wait for their turn, and requests that hold a slot.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use penstock_tests::*;
use serde_json::json;

use super::{envoy_with, retry_after};

#[tokio::test]
async fn a_request_waits_for_its_turn() {
    let envoy = envoy_with(
        "rules:
          - {name: upload, match: {paths: /upload}, limit: 5/s, burst: 1, max_delay: 1m}
          - {name: slow, match: {paths: /slow}, limit: 1/2m, burst: 10, max_delay: 3m, cost: header:x-cost}",
    );
    let envoy = envoy.start().await;
    bodies_survive_the_wait(&envoy).await;
    a_client_that_leaves_gives_its_turn_back(&envoy).await;
}

async fn bodies_survive_the_wait(envoy: &Envoy) {
    let start = Instant::now();
    // Larger than Envoy buffers for a paused stream.
    let bodies = ["ab", "cd", "ef", "gh"].map(|letters| letters.repeat(700_000));
    let replies =
        join_all(bodies.iter().map(|body| envoy.post("/upload").body(body.clone()).reply()));
    for (reply, body) in replies.await.iter().zip(&bodies) {
        assert!(reply.status == 200 && reply.body == *body, "{} bytes", reply.body.len());
    }
    assert!(start.elapsed() >= Duration::from_millis(600));
}

async fn a_client_that_leaves_gives_its_turn_back(envoy: &Envoy) {
    let whole_burst = || envoy.get("/slow").header("x-cost", 10);
    let start = Instant::now();
    assert_eq!(whole_burst().status().await, 200);
    // That wait cannot be met, so it is refused at once, and tells when the bucket will be full.
    let full_at = async || retry_after(&whole_burst().reply().await) + start.elapsed().as_secs();
    let unqueued = full_at().await;

    let hits = envoy.upstream().hits();
    let waiter = tokio::spawn(envoy.get("/slow").status());
    wait_until("the turn to be reserved", async || full_at().await > unqueued + 60).await;
    waiter.abort();
    wait_until("the turn to come back", async || full_at().await < unqueued + 60).await;
    assert_eq!(envoy.upstream().hits(), hits);
}

#[tokio::test]
async fn a_slot_comes_back_however_its_request_ends() {
    let forbid = json!({"name": "forbid", "typed_config": {
        "@type": "type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault",
        "abort": {"http_status": 403, "percentage": {"numerator": 100}},
        "headers": [{"name": "x-forbid", "present_match": true}],
    }});
    let rules = "rules: {name: two, algorithm: concurrency, limit: 2}";
    let envoy = envoy_with(rules).after(forbid).start().await;
    let admitted = async |header: &str| {
        let status = async || Some(envoy.get("/").header(header, "yes").status().await);
        wait_for("a free slot", async || status().await.filter(|status| *status != 429)).await
    };
    // Slots that leaked would stay taken, since their worker lives and renews them.
    let hold_both = async || {
        let mut holders = Vec::new();
        for held in 1..=2 {
            let request = envoy.get("/").header("x-hold", "yes");
            holders.push(tokio::spawn(async move {
                while request.try_clone().unwrap().status().await == 429 {}
            }));
            envoy.upstream().wait_until_holding(held).await;
        }
        assert_eq!(send_many(9, 3, |_| envoy.get("/")).await.of(429), 9);
        holders
    };

    let holders = hold_both().await;
    envoy.upstream().release();
    join_all(holders).await;

    hold_both().await.iter().for_each(|holder| holder.abort());
    assert_eq!(admitted("x-plain").await, 200);
    envoy.upstream().release();

    for _ in 0..3 {
        assert_eq!(admitted("x-reset").await, 503);
        assert_eq!(admitted("x-forbid").await, 403);
    }
    hold_both().await;
}
