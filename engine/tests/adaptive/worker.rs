//! Adaptive rules inside the filter's worker.

use penstock_engine::testing::{Describe, Proxy, World, get};

use crate::world::{MS, SECOND};

const LIMIT: &str = "penstock.adaptive.api.limit";

fn start(rule: &str) -> (World, Proxy) {
    let mut world = World::new(1);
    let proxy = world.start(&format!("rules: [{{name: api, {rule}}}]"), 2);
    (world, proxy)
}

/// For three seconds, a request every 2 ms.
fn answer_all_with(world: &mut World, status: &str) {
    for request in 0..1_500 {
        world.exchange(request % 2, &get("/").at_ip(&format!("10.0.0.{}", request % 200)), status);
        world.advance(2 * MS);
    }
}

#[test]
fn every_key_and_override_gets_the_same_share_of_its_limit() {
    let adaptive = "{target: {error_rate: 5%}, min: 25/s, window: 250ms, decrease: 0.1}";
    let overrides = "[{key: 192.0.2.1, limit: 400/s}, {key: 192.0.2.2, limit: unlimited}]";
    for algorithm in ["token_bucket", "fixed_window", "sliding_window", "sliding_log"] {
        let (mut world, _) = start(&format!(
            "limit: 100/s, algorithm: {algorithm}, key: ip, overrides: {overrides}, adaptive: {adaptive}"
        ));
        answer_all_with(&mut world, "500");
        for (ip, expected) in [("192.0.2.9", 25), ("192.0.2.1", 100), ("192.0.2.2", 500)] {
            let probe = get("/").at_ip(ip);
            let passed = (0..500).filter(|n| world.exchange(n % 2, &probe, "500").passed()).count();
            assert_eq!(passed, expected, "{algorithm}, {ip}");
        }
        let refused = world.exchange(0, &get("/").at_ip("192.0.2.1"), "200");
        assert_eq!(refused.header("ratelimit-policy"), Some("\"api\";q=100;w=1"));
    }
}

#[test]
fn a_request_makes_no_more_shared_data_calls_than_under_a_plain_rule() {
    let calls = |rest: &str| {
        let (mut world, proxy) = start(&format!("limit: 1000/s, {rest}"));
        world.exchange(0, &get("/"), "200");
        let count = || proxy.memory.reads.get() + proxy.memory.writes.get();
        let before = count();
        (0..100).for_each(|_| drop(world.exchange(0, &get("/"), "200")));
        count() - before
    };
    assert_eq!(calls("adaptive: {target: {latency_p95: 1s, cpu: 80%}}"), calls(""));
}

#[test]
fn clients_that_leave_count_only_if_they_waited_too_long() {
    let limit_when_they_leave_after = |wait: u64| {
        let (mut world, _) =
            start("limit: 900/s, adaptive: {target: {latency_p95: 100ms, error_rate: 5%}}");
        for _ in 0..20 {
            let streams: Vec<_> = (0..40).map(|_| world.send(0, &get("/"))).collect();
            world.advance(wait);
            streams.into_iter().for_each(|stream| drop(world.end(stream)));
        }
        world.stats[LIMIT]
    };
    assert_eq!(limit_when_they_leave_after(90 * MS), 900);
    assert!(limit_when_they_leave_after(150 * MS) < 450);
}

#[test]
fn a_minority_that_stalls_its_requests_lowers_nothing() {
    let (mut world, _) = start("limit: 900/s, adaptive: {target: {latency_p95: 100ms}}");
    for request in 0..2_000 {
        if request % 3 == 0 {
            world.send(0, &get("/"));
        } else {
            world.exchange(0, &get("/"), "200");
        }
        world.advance(2 * MS);
    }
    assert_eq!(world.stats[LIMIT], 900);
}

#[test]
fn requests_in_flight_across_an_edit_are_not_taken_as_lost() {
    let rules = |other: u32| {
        let api = "{name: api, limit: 5000/s, adaptive: {target: {latency_p95: 100ms}}}";
        format!("rules: [{{name: a{other}, limit: 1000000/s}}, {api}]")
    };
    let mut world = World::new(1);
    world.start("admin: {cluster: penstock}", 1);
    for edit in 0..60 {
        world.server.save(&rules(edit));
        let streams: Vec<_> = (0..40).map(|_| world.send(0, &get("/"))).collect();
        world.advance(60 * MS);
        for stream in streams {
            world.respond(stream, &[(":status", "200")]);
            world.end(stream);
        }
    }
    let status = &world.server.reports.last().unwrap().adaptive["api"];
    assert_eq!(status.limit, 5_000.0);
    assert!(status.signals.latency_p99_ms.unwrap() < 65.0, "{status:?}");
}

#[test]
fn an_open_circuit_answers_503_with_a_true_retry_after() {
    let adaptive =
        "{target: {latency_p95: 1s}, trip: {error_rate: 50%}, window: 250ms, open_for: 9s}";
    let (mut world, _) = start(&format!(
        "limit: 9000/s, max_delay: 4s, response: {{status: 418, body: no}}, adaptive: {adaptive}"
    ));
    answer_all_with(&mut world, "500");
    let refused = world.exchange(0, &get("/"), "200");
    assert_eq!((refused.refusal().status, refused.refusal().grpc_status), (503, 14));
    assert_eq!(world.stats["penstock.adaptive.api.circuit_open"], 1);

    world.advance((refused.retry_after().unwrap() - 1) * SECOND);
    assert!(!world.exchange(0, &get("/"), "200").passed());
    world.advance(SECOND);
    assert!(world.exchange(0, &get("/"), "200").passed());
}
