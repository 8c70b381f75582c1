//! What a fleet rule counts. Windows are a year long where an edge would change the result.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use jiff::{Timestamp, ToSpan};
use penstock_tests::{Fetch, Valkey, send_many, wait_until};
use serde_json::json;

use super::{Fleet, Store, remaining, retry_after, serve, spend};

on_both_stores!(
    every_algorithm_admits_exactly_its_limit_across_proxies_and_workers,
    the_whole_rule_language_works_on_one_count,
    edits_keep_counts,
    slots_return_however_a_request_ends,
);

async fn every_algorithm_admits_exactly_its_limit_across_proxies_and_workers(store: Store) {
    let algorithms = ["token_bucket", "fixed_window", "sliding_window", "sliding_log"];
    let rules = algorithms.map(|name| {
        format!(
            "{{name: {name}, match: {{paths: /{name}}}, algorithm: {name}, limit: 50/8760h, scope: fleet}},\n"
        )
    });
    let fleet = Fleet::of(2, store, &rules.concat(), |envoy| envoy.workers(3)).await;
    for name in algorithms {
        let tally = send_many(200, 200, |turn| fleet.get(turn, &format!("/{name}"))).await;
        assert_eq!((tally.of(200), tally.of(429)), (50, 150), "{name}");
    }
    if let Some(valkey) = &fleet.valkey {
        assert_eq!(valkey.run(&["DBSIZE"]), "4");
        for key in valkey.run(&["KEYS", "*"]).lines() {
            let seconds: i64 = valkey.run(&["TTL", key]).parse().unwrap();
            assert!((1..=2 * 8_760 * 3_600).contains(&seconds), "{key} lasts {seconds} s");
        }
    }
}

async fn the_whole_rule_language_works_on_one_count(store: Store) {
    let mut rules = "
        {name: tokens, match: {paths: /tokens}, limit: 30000000000/month, timezone: Asia/Tokyo,
          cost: {from: 'header:x-cost'}, scope: fleet, exact: true},
        {name: llm, match: {paths: /llm}, limit: 100/24h, scope: fleet,
          cost: {from: 'response_header:x-cost', default: 1}},
        {name: login, match: {paths: /login}, limit: 3/hour, count: {status: 401}, ban: 2h, scope: fleet},
        {name: plans, match: {paths: /plans}, key: 'header:x-user', limit: 2/hour, scope: fleet,
          overrides: [{key: pro, limit: 6/hour}, {key: staff, limit: unlimited}]},
        {name: paced, match: {paths: /paced}, algorithm: leaky_bucket, limit: 20/s, max_delay: 30s,
          scope: fleet},
        {name: trial, match: {paths: /trial}, limit: 3/hour, mode: shadow, scope: fleet},
    "
    .to_owned();
    let mixes = [("fleet", "fleet"), ("fleet", "proxy"), ("proxy", "fleet")];
    for (index, (team, user)) in mixes.iter().chain(&mixes).enumerate() {
        let when = format!("match: {{paths: /mix-{index}}}");
        let mut pair = [
            format!("{{name: team-{index}, {when}, limit: 10/hour, scope: {team}}},\n"),
            format!(
                "{{name: user-{index}, {when}, limit: 5/hour, scope: {user}, key: 'header:x-user'}},\n"
            ),
        ];
        pair.rotate_left(index / mixes.len());
        rules += &pair.concat();
    }
    let fleet = Fleet::start(store, &rules).await;

    a_monthly_quota_is_exact_and_lasts_to_the_months_end(&fleet).await;
    a_cost_from_the_response_runs_into_debt(&fleet).await;
    only_failures_count_and_lead_to_a_ban(&fleet).await;
    a_leaky_bucket_spaces_requests_across_proxies(&fleet).await;
    for (user, expected) in [("free", 2), ("pro", 6), ("staff", 9)] {
        assert_eq!(fleet.passed(9, "/plans", &[("x-user", user)]).await, expected, "{user}");
    }
    for index in 0..2 * mixes.len() {
        a_refused_request_is_charged_to_no_rule(&fleet, &format!("/mix-{index}")).await;
    }

    assert_eq!(fleet.passed(10, "/trial", &[]).await, 10);
    let labels = [("rule", "trial"), ("outcome", "shadow_denied")];
    let would_refuse = async || fleet.server.metric("penstock_decisions_total", &labels).await;
    penstock_tests::wait_until_equal(7.0, would_refuse).await;
}

async fn a_monthly_quota_is_exact_and_lasts_to_the_months_end(fleet: &Fleet) {
    let spend = |turn, cost: u64| fleet.get(turn, "/tokens").header("x-cost", cost).reply();
    assert_eq!(remaining(&spend(0, 5_000_000_000).await), 25_000_000_000);
    assert_eq!(remaining(&spend(1, 25_000_000_000).await), 0);

    let before = Timestamp::now().in_tz("Asia/Tokyo").unwrap();
    let wait = retry_after(&spend(0, 1).await).cast_signed();
    let next_month = (&before + 1.month()).first_of_month().unwrap().start_of_day().unwrap();
    let left_at = |time: Timestamp| next_month.timestamp().as_second() - time.as_second();
    assert!(
        (left_at(Timestamp::now())..=left_at(before.timestamp()) + 1).contains(&wait),
        "{wait}"
    );
}

async fn a_cost_from_the_response_runs_into_debt(fleet: &Fleet) {
    assert_eq!(fleet.get(0, "/llm").header("x-reply-header", "x-cost: 300").status().await, 200);
    // The charge is settled after the response, so a request or two may come first.
    let refusal = penstock_tests::wait_for("the debt", async || {
        Some(fleet.get(1, "/llm").reply().await).filter(|reply| reply.status == 429)
    });
    assert!(retry_after(&refusal.await) > 2 * 86_400);
}

async fn only_failures_count_and_lead_to_a_ban(fleet: &Fleet) {
    for _ in 0..10 {
        assert_eq!(fleet.envoys[0].get("/login").status().await, 200);
    }
    let guess = |turn| fleet.get(turn, "/login").header("x-status", 401);
    let mut failures = send_many(20, 20, guess).await.of(401);
    wait_until("the ban", async || {
        let reply = guess(1).reply().await;
        failures += usize::from(reply.status == 401);
        reply.status == 429 && retry_after(&reply) > 3_600
    })
    .await;
    assert_eq!(failures, 3);
    assert_eq!(fleet.get(0, "/login").status().await, 429);
}

async fn a_leaky_bucket_spaces_requests_across_proxies(fleet: &Fleet) {
    let started = Instant::now();
    let post =
        |turn: usize| fleet.envoys[turn % 2].post("/paced").body(format!("body {turn}")).reply();
    for (turn, reply) in join_all((0..11).map(post)).await.into_iter().enumerate() {
        assert_eq!((reply.status, reply.body), (200, format!("body {turn}")));
    }
    assert!(started.elapsed() >= Duration::from_millis(500));
}

async fn a_refused_request_is_charged_to_no_rule(fleet: &Fleet, path: &str) {
    // One proxy, so that proxy rules see every request too.
    let passed = async |user: &str, count| {
        send_many(count, 1, |_| fleet.get(0, path).header("x-user", user)).await.of(200)
    };
    assert_eq!(
        [passed("a", 8).await, passed("b", 5).await, passed("c", 2).await],
        [5, 5, 0],
        "{path}"
    );
}

async fn edits_keep_counts(store: Store) {
    let rule =
        |fields: &str| format!("{{name: api, match: {{paths: /}}, scope: fleet, {fields}}},");
    let mut fleet = Fleet::start(store, &rule("limit: 10/hour")).await;
    assert_eq!(fleet.passed(12, "/", &[]).await, 10);
    fleet.edit(&rule("limit: 10/hour, description: The same")).await;
    assert_eq!(fleet.passed(4, "/", &[]).await, 0);
    fleet.edit(&rule("limit: 15/hour")).await;
    assert_eq!(fleet.passed(8, "/", &[]).await, 5);
    fleet.edit(&rule("limit: 5/hour")).await;
    let reply = fleet.get(0, "/").reply().await;
    assert_eq!((reply.status, remaining(&reply)), (429, 0));

    fleet.edit(&rule("limit: 5/s")).await;
    wait_until("the shorter period", async || fleet.get(0, "/").status().await == 200).await;
    fleet.edit(&rule("limit: 5/hour, algorithm: sliding_log, on_outage: deny")).await;
    assert_eq!(fleet.passed(8, "/", &[]).await, 5);
}

async fn slots_return_however_a_request_ends(store: Store) {
    let rules = "{name: slots, match: {paths: /}, algorithm: concurrency, limit: 2, scope: fleet},";
    let forbid = json!({"name": "forbid", "typed_config": {
        "@type": "type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault",
        "abort": {"http_status": 403, "percentage": {"numerator": 100}},
        "headers": [{"name": "x-forbid", "present_match": true}],
    }});
    let mut fleet = Fleet::of(2, store, rules, |envoy| envoy.after(forbid.clone())).await;
    let hold = |fleet: &Fleet| tokio::spawn(fleet.get(0, "/").header("x-hold", "yes").send());
    let admits = async |fleet: &Fleet| fleet.get(1, "/").status().await == 200;

    let (first, _second) = (hold(&fleet), hold(&fleet));
    fleet.envoys[0].upstream().wait_until_holding(2).await;
    assert!(!admits(&fleet).await);
    first.abort();
    wait_until("an aborted request's slot", async || admits(&fleet).await).await;
    // One slot is free, and each of these needs it back from the one before.
    for (ending, status) in [("x-reset", 503), ("x-forbid", 403), ("x-plain", 200)] {
        let request = || fleet.get(1, "/").header(ending, "yes").status();
        wait_until(ending, async || request().await == status).await;
    }

    // Waiting for a dead proxy's slots takes their whole life, so one store does for both.
    if store == Store::Redis {
        let free =
            async |fleet: &Fleet| spend(&fleet.server, "slots", json!({"action": "peek"})).await;
        wait_until("one slot to be held", async || free(&fleet).await == 1).await;
        fleet.envoys[0].process.kill();
        wait_until("a dead proxy's slot", async || free(&fleet).await == 2).await;
    }
}

#[tokio::test]
async fn limits_hold_on_a_cluster_whatever_a_key_contains() {
    let nodes = Valkey::cluster(3).await;
    let rules = "
        {name: team, key: 'header:x-team', limit: 10/hour, scope: fleet, on_outage: allow, match: {paths: /}},
        {name: user, key: 'header:x-user', limit: 3/hour, scope: fleet, on_outage: allow, match: {paths: /}},
    ";
    let fleet =
        Fleet::around(serve(&["--redis", &nodes[0].url()]).await, 1, rules, |envoy| envoy).await;
    let mut passed = Vec::new();
    for user in ["{x}a", "{x}b", "c{y}", "{}", "}{"] {
        passed.push(fleet.passed(5, "/", &[("x-team", "{x}"), ("x-user", user)]).await);
    }
    assert_eq!(passed, [3, 3, 3, 1, 0]);
    assert_eq!(fleet.server.metric("penstock_quota_store_failed_asks_total", &[]).await, 0.0);
}
