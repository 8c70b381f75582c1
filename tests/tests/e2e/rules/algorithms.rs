//! Each algorithm's arithmetic, in real time. Bounds come from the time that really passed.

use std::time::{Duration, Instant, SystemTime};

use futures_util::future::join_all;
use penstock_tests::*;
use tokio::time::sleep;

use super::{envoy_with, passes, remaining, retry_after};

const COUNTING: [&str; 4] = ["token_bucket", "fixed_window", "sliding_window", "sliding_log"];

/// A rule for each algorithm, at the path of its name.
fn rule_for_each_algorithm(fields: &str) -> String {
    let rules = COUNTING.map(|name| {
        format!("{{name: {name}, algorithm: {name}, match: {{paths: /{name}}}, {fields}}}")
    });
    format!("rules: [{}]", rules.join(", "))
}

fn unix_seconds() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

#[tokio::test]
async fn eight_workers_admit_exactly_the_limit() {
    let envoy = Envoy::with(&rule_for_each_algorithm("limit: 500/300d")).workers(8).start().await;
    for algorithm in COUNTING {
        let tally = send_many(1_000, 64, |_| envoy.get(&format!("/{algorithm}"))).await;
        assert_eq!((tally.of(200), tally.of(429)), (500, 500), "{algorithm}");
    }
    assert_eq!(envoy.upstream().hits(), 2_000);
    envoy.wait_for_stat("wasmcustom.penstock.requests.allowed", 2_000).await;
    envoy.wait_for_stat("wasmcustom.penstock.requests.denied", 2_000).await;
}

#[tokio::test]
async fn only_the_fixed_window_doubles_at_its_edge() {
    const PERIOD: f64 = 3.0;
    let envoy = envoy_with(&rule_for_each_algorithm("limit: 10/3s, key: query:k")).start().await;
    let sleep_until = |time: f64| sleep(Duration::from_secs_f64((time - unix_seconds()).max(0.0)));
    let mut attempt = 0;
    // An attempt counts only if the machine kept each burst on its side of the edge.
    let (admitted, took, past_edge) = wait_for("two bursts around an edge", async || {
        attempt += 1;
        let bursts = || {
            join_all(COUNTING.map(async |name| {
                send_many(10, 10, |_| envoy.get(&format!("/{name}?k={attempt}"))).await.of(200)
            }))
        };
        let edge = ((unix_seconds() + 0.5) / PERIOD).ceil() * PERIOD;
        sleep_until(edge - 0.5).await;
        let (start, before) = (unix_seconds(), bursts().await);
        let was_in_time = unix_seconds() < edge - 0.02;
        sleep_until(edge + 0.02).await;
        let (after, end) = (bursts().await, unix_seconds());
        let admitted: Vec<_> = before.iter().zip(after).map(|(a, b)| (a + b) as f64).collect();
        (was_in_time && end - start < PERIOD / 2.0).then_some((admitted, end - start, end - edge))
    })
    .await;
    let [token_bucket, fixed_window, sliding_window, sliding_log] = admitted[..] else { panic!() };
    assert_eq!((fixed_window, sliding_log), (20.0, 10.0));
    assert!((10.0..=10.0 + took * 10.0 / PERIOD).contains(&token_bucket), "{token_bucket}");
    assert!(
        (10.0..=11.0 + past_edge * 10.0 / PERIOD).contains(&sliding_window),
        "{sliding_window}"
    );
}

#[tokio::test]
async fn limits_refill_on_time() {
    let envoy = envoy_with(
        "rules:
          - {name: polled, match: {paths: /polled}, limit: 50/s, burst: 5000, cost: header:x-cost}
          - {name: pressed, match: {paths: /pressed}, limit: 10/500ms, algorithm: sliding_window}
          - {name: leaky, match: {paths: /leaky}, limit: 200/s, algorithm: leaky_bucket, max_delay: 5m}
          - {name: bucket, match: {paths: /bucket}, limit: 1/2s}
          - {name: fixed, match: {paths: /fixed}, limit: 1/2s, algorithm: fixed_window}
          - {name: sliding, match: {paths: /sliding}, limit: 1/s, algorithm: sliding_window}
          - {name: log, match: {paths: /log}, limit: 1/2s, algorithm: sliding_log}",
    );
    let envoy = envoy.start().await;
    polling_gains_and_loses_nothing(&envoy).await;
    tokio::join!(
        refusals_are_not_counted(&envoy),
        a_leaky_bucket_spaces_requests_out(&envoy),
        join_all(
            ["/bucket", "/fixed", "/sliding", "/log"]
                .map(|path| retry_after_is_enough(&envoy, path))
        ),
    );
}

async fn polling_gains_and_loses_nothing(envoy: &Envoy) {
    let before_draining = Instant::now();
    assert_eq!(envoy.get("/polled").header("x-cost", 5_000).status().await, 200);
    let drained = Instant::now();
    let mut admitted = 0;
    let (refilled, at_least) = loop {
        let polled_for = drained.elapsed().as_secs_f64();
        let reply = envoy.get("/polled").reply().await;
        admitted += u64::from(reply.status == 200);
        if polled_for > 0.5 {
            // On a slow machine the client falls behind, and tokens are left over.
            break ((admitted + remaining(&reply)) as f64, (polled_for * 50.0).floor());
        }
    };
    let at_most = before_draining.elapsed().as_secs_f64() * 50.0;
    assert!((at_least..=at_most).contains(&refilled), "{at_least} <= {refilled} <= {at_most}");
}

/// If they were, a client that keeps pressing would never get past its first ten.
async fn refusals_are_not_counted(envoy: &Envoy) {
    let (start, mut admitted) = (Instant::now(), 0);
    while admitted < 40 {
        assert!(start.elapsed() < PATIENCE, "only {admitted} were admitted");
        admitted += passes(5, envoy.get("/pressed")).await;
    }
    assert!(start.elapsed() > Duration::from_secs(1));
}

async fn a_leaky_bucket_spaces_requests_out(envoy: &Envoy) {
    let start = Instant::now();
    assert_eq!(send_many(301, 50, |_| envoy.get("/leaky")).await.of(200), 301);
    assert!(start.elapsed() >= Duration::from_millis(1_500));
}

async fn retry_after_is_enough(envoy: &Envoy, path: &str) {
    let refusal = async || Some(envoy.get(path).reply().await).filter(|reply| reply.status != 200);
    let wait = retry_after(&wait_for("a refusal", refusal).await);
    assert!((1..=2).contains(&wait), "{path}: {wait}");
    sleep(Duration::from_secs(wait)).await;
    assert_eq!(envoy.get(path).status().await, 200, "{path}");
}

#[tokio::test]
async fn calendar_quotas_are_exact_and_end_at_local_midnight() {
    let envoy = envoy_with(
        "rules:
          - {name: huge, match: {paths: /huge}, limit: 30000000000/month, scope: proxy, cost: header:x-cost}
          - {name: daily, match: {paths: /daily}, limit: 1/day, scope: proxy, timezone: Asia/Kolkata}",
    );
    let envoy = envoy.start().await;
    let charged = envoy.get("/huge").header("x-cost", 5_000_000_000_u64).reply().await;
    assert_eq!(remaining(&charged), 25_000_000_000);

    assert_eq!(envoy.get("/daily").status().await, 200);
    let until_midnight = || 86_400.0 - (unix_seconds() + 5.5 * 3_600.0) % 86_400.0;
    let (at_most, reply) = (until_midnight(), envoy.get("/daily").reply().await);
    let (wait, at_least) = (retry_after(&reply) as f64, until_midnight());
    assert!((at_least - 0.1..=at_most + 1.1).contains(&wait), "{at_least} <= {wait} <= {at_most}");
}
