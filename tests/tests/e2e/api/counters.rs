use penstock_protocol::{
    api::{Activity, Series},
    sync::Counts,
};

use super::*;

const RULES: &str = "
    rules:
      - {name: strict, limit: 40/hour, match: {paths: /limited}}
      - {name: trial, limit: 10/hour, match: {paths: /tried}, mode: shadow}";

/// Requests allowed and denied, then `strict`'s denials and `trial`'s shadow denials.
async fn counted(server: &Server) -> [usize; 4] {
    let requests =
        async |outcome| server.metric("penstock_requests_total", &[("outcome", outcome)]).await;
    let decisions = async |rule, outcome| {
        server.metric("penstock_decisions_total", &[("rule", rule), ("outcome", outcome)]).await
    };
    let counts = [
        requests("allowed").await,
        requests("denied").await,
        decisions("strict", "denied").await,
        decisions("trial", "shadow_denied").await,
    ];
    counts.map(|count| count as usize)
}

#[tokio::test]
async fn metrics_and_charts_equal_what_the_client_counted_over_two_envoys() {
    let server = Server::start().await;
    server.save_rules(RULES).await;
    let start = || Envoy::with(RULES).workers(4).server(&server).start();
    let (first, second) = tokio::join!(start(), start());
    in_force_on(&server, 2).await;

    let envoys = [first, second];
    let paths = ["/limited", "/tried", "/free"];
    let tally = send_many(600, 16, |n| envoys[n % 2].get(paths[n % 3])).await;
    assert_eq!((tally.of(200), tally.of(429)), (480, 120));
    wait_until_equal([480, 120, 120, 180], async || counted(&server).await).await;

    wait_until_equal((480, 120), async || {
        let mut sum = Counts::default();
        let series: Series<Counts> = server.get("/series").await;
        series.points.into_iter().flatten().for_each(|point| sum += point);
        (sum.passed(), sum.denied)
    })
    .await;
    let strict = Counts { allowed: 80, denied: 120, ..Counts::default() };
    let activity = async || server.get::<Activity>("/activity?rule=strict").await.rules[0].counts;
    wait_until_equal(strict, activity).await;
}

#[tokio::test]
async fn counters_catch_up_after_the_server_is_killed_and_never_fall() {
    let mut server = Server::start().await;
    server.save_rules(RULES).await;
    let mut envoy = Envoy::with(RULES).workers(2).server(&server).start().await;
    in_force_on(&server, 1).await;
    let send = async |envoy: &Envoy, path, count| send_many(count, 4, |_| envoy.get(path)).await;

    send(&envoy, "/limited", 30).await;
    wait_until_equal([30, 0, 0, 0], async || counted(&server).await).await;
    send(&envoy, "/tried", 15).await;
    // Reported and answered, but most likely not yet on disk.
    let reported =
        async || server.get::<Value>("/proxies").await[0]["requests"]["shadow_denied"].take();
    wait_until_equal(json!(5), reported).await;
    server.process.kill();
    assert_eq!(send(&envoy, "/limited", 30).await.of(200), 10);

    server.restart().await;
    assert!(counted(&server).await[0] >= 30);
    wait_until_equal([55, 20, 20, 5], async || counted(&server).await).await;

    envoy.restart().await;
    server.restart().await;
    send(&envoy, "/free", 5).await;
    wait_until_equal([60, 20, 20, 5], async || counted(&server).await).await;
}
