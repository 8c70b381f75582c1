//! The server dies, freezes or starts late, while traffic flows.

use penstock_tests::*;

use super::{
    all_passed, allowance, background, rule_file, tripwire, wait_until_blocked, wait_until_counted,
};

fn edition(name: &str) -> String {
    rule_file(&[tripwire(name), allowance("limited", 50)])
}

/// Spends half of an allowance before the outage, and tries for far more during it.
async fn survive(begin: impl AsyncFnOnce(&mut Server), end: impl AsyncFnOnce(&mut Server)) {
    let mut server = Server::start().await;
    server.save_rules(&edition("before")).await;
    let envoy = Envoy::with("{}").workers(2).server(&server).start().await;
    let mut seen = Tally::default();
    wait_until_blocked(&envoy.url("/before"), &mut seen).await;
    seen += send_many(25, 4, |_| envoy.get("/limited")).await;
    wait_until_counted(&server, &seen).await;
    let load = background(&envoy);

    let failed_calls = async || envoy.stat("cluster.penstock.internal.upstream_rq_5xx").await;
    begin(&mut server).await;
    wait_until("a report to fail", async || failed_calls().await > 0).await;
    let during = send_many(100, 4, |_| envoy.get("/limited")).await;
    assert_eq!((during.of(200), during.of(429)), (25, 75));
    end(&mut server).await;

    server.save_rules(&edition("after")).await;
    wait_until_blocked(&envoy.url("/after"), &mut seen).await;
    seen += during;
    seen += all_passed(load).await;
    wait_until_counted(&server, &seen).await;
    assert_eq!(envoy.get("/limited").status().await, 429);
}

#[tokio::test]
async fn limits_hold_while_the_server_is_dead_and_counters_catch_up() {
    survive(async |server| server.process.kill(), async |server| server.restart().await).await;
}

#[tokio::test]
async fn limits_hold_while_the_server_is_frozen_and_counters_catch_up() {
    survive(async |server| server.process.freeze(), async |server| server.process.thaw()).await;
}

#[tokio::test]
async fn inline_rules_apply_until_a_late_server_has_started() {
    let setup = Server::setup();
    let envoy = Envoy::with(&edition("inline")).server_at(setup.address()).start().await;
    let mut seen = send_many(60, 4, |_| envoy.get("/limited")).await;
    assert_eq!((seen.of(200), seen.of(429)), (50, 10));

    let server = setup.start().await;
    server.save_rules(&edition("saved")).await;
    wait_until_blocked(&envoy.url("/saved"), &mut seen).await;

    wait_until_counted(&server, &seen).await;
    assert_eq!(envoy.get("/inline").status().await, 200);
    assert_eq!(envoy.get("/limited").status().await, 429);
}
