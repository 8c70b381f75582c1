//! Taking from, looking up and resetting a fleet bucket through the API.

use penstock_protocol::api::{KeyState, SpendRefusal, Spent};
use penstock_tests::{Fetch, Reply, wait_until};
use reqwest::Method;
use serde_json::{Value, json};

use super::{Fleet, Store};

on_both_stores!(other_code_spends_from_the_bucket_that_envoy_enforces);

const RULES: &str = "
    {name: api, match: {paths: /}, key: 'header:x-key', limit: 10/hour, scope: fleet,
      overrides: [{key: pro, limit: 50/hour}, {key: staff, limit: unlimited}]},
    {name: trial, match: {paths: /trial}, limit: 1/hour, scope: fleet, mode: shadow},
    {name: slots, match: {paths: /slots}, limit: 2, algorithm: concurrency, scope: fleet},
    {name: local, match: {paths: /local}, limit: 1/hour},
";

async fn other_code_spends_from_the_bucket_that_envoy_enforces(store: Store) {
    let mut fleet = Fleet::of(1, store, RULES, |envoy| envoy).await;
    let post = async |fleet: &Fleet, path: &str, body: Value| -> Reply {
        fleet.server.api(Method::POST, path).json(&body).reply().await
    };
    let spend = async |body| post(&fleet, "/rules/api/take", body).await.success().json::<Spent>();
    let outcome = |spent: Spent| (spent.allowed, spent.refusal, spent.remaining);

    assert_eq!(outcome(spend(json!({"key": ["a"], "cost": 6})).await), (true, None, Some(4)));
    assert_eq!(spend(json!({"key": ["a"], "action": "peek"})).await.remaining, Some(4));
    assert_eq!(fleet.passed(6, "/", &[("x-key", "a")]).await, 4);
    let refused = spend(json!({"key": ["a"]})).await;
    assert_eq!(outcome(refused), (false, Some(SpendRefusal::OverLimit), Some(0)));
    assert!((1..=360_000).contains(&refused.wait_ms));
    let queued = spend(json!({"key": ["a"], "max_delay_ms": 360_000})).await;
    assert!(queued.allowed && queued.wait_ms > 0);

    let debt = spend(json!({"key": ["b"], "cost": 30, "action": "charge"})).await;
    assert!(!debt.allowed && debt.wait_ms > 7_200_000);
    assert_eq!(
        spend(json!({"key": ["c"], "cost": 11})).await.refusal,
        Some(SpendRefusal::NeverFits)
    );
    assert_eq!(outcome(spend(json!({"key": ["pro"]})).await), (true, None, Some(49)));
    assert_eq!(outcome(spend(json!({"key": ["staff"]})).await), (true, None, None));
    post(&fleet, "/keys/ban", json!({"rule": "api", "key": ["d"], "duration_ms": 600_000}))
        .await
        .success();
    assert_eq!(spend(json!({"key": ["d"]})).await.refusal, Some(SpendRefusal::Banned));

    let trial = async || post(&fleet, "/rules/trial/take", json!({})).await.json::<Spent>();
    assert_eq!(outcome(trial().await), (true, None, Some(0)));
    assert_eq!(outcome(trial().await), (true, Some(SpendRefusal::OverLimit), Some(0)));
    for (rule, status) in [("slots", 409), ("local", 409), ("absent", 404), ("api", 422)] {
        assert_eq!(
            post(&fleet, &format!("/rules/{rule}/take"), json!({})).await.status,
            status,
            "{rule}"
        );
    }

    let key = |key| json!({"rule": "api", "key": [key]});
    let state: KeyState = post(&fleet, "/keys/lookup", key("pro")).await.success().json();
    assert_eq!((state.balances[0].capacity, state.balances[0].remaining), (50, 49));
    post(&fleet, "/keys/reset", key("a")).await.success();
    let request = || fleet.get(0, "/").header("x-key", "a").status();
    wait_until("the reset", async || request().await == 200).await;
    assert_eq!(fleet.passed(12, "/", &[("x-key", "a")]).await, 9);

    if let Some(valkey) = &mut fleet.valkey {
        valkey.process.kill();
        assert_eq!(post(&fleet, "/rules/trial/take", json!({})).await.status, 503);
        assert_eq!(post(&fleet, "/keys/reset", key("a")).await.status, 503);
    }
}
