//! The fleet promise on real Envoys. The engine's simulation covers more proxies and more time.

use penstock_tests::{send_many, wait_until, wait_until_equal};

use super::{Fleet, Store};

on_both_stores!(three_proxies_admit_nearly_all_of_a_window_and_never_more);

async fn three_proxies_admit_nearly_all_of_a_window_and_never_more(store: Store) {
    const LIMIT: usize = 2_000;
    let rules = format!(
        "{{name: api, match: {{paths: /}}, algorithm: fixed_window, limit: {LIMIT}/8760h, scope: fleet}},"
    );
    let fleet = Fleet::of(3, store, &rules, |envoy| envoy.workers(2)).await;
    let sent = async |count, pick: fn(usize) -> usize| {
        send_many(count, 12, |turn| fleet.get(pick(turn), "/")).await.of(200)
    };

    // Demand is skewed, and then shifts, which leaves leases where they are no longer needed.
    let mut passed = sent(LIMIT / 2, |turn| usize::from(turn % 10 == 0)).await;
    passed += sent(LIMIT * 3 / 10, |turn| 1 + turn % 2).await;
    assert_eq!(passed, LIMIT * 8 / 10);
    passed += sent(LIMIT / 2, |turn| turn).await;
    wait_until("unused leases to come back", async || {
        passed += sent(30, |turn| turn).await;
        passed >= LIMIT * 99 / 100
    })
    .await;
    passed += sent(200, |turn| turn).await;
    assert!(passed <= LIMIT, "{passed}");

    let metric = async |name, labels: &[_]| fleet.server.metric(name, labels).await;
    let allowed = [("rule", "api"), ("outcome", "allowed")];
    wait_until_equal(passed as f64, async || metric("penstock_decisions_total", &allowed).await)
        .await;
    let local = metric("penstock_fleet_decisions_total", &[("source", "local")]).await;
    let by_call = metric("penstock_fleet_decisions_total", &[("source", "call")]).await;
    assert!(local > 2.0 * by_call, "{local} decided locally, {by_call} by a call");
}
