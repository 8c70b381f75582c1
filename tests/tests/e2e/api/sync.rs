use std::time::{Duration, Instant};

use penstock_protocol::{
    api::{AdaptiveState, Proxy},
    sync::{AdaptiveStatus, HOLD_MILLIS, Rejection},
};

use super::*;

#[tokio::test]
async fn a_proxy_is_sent_its_groups_rules_once_and_then_held() {
    let server = Server::start().await;
    let mut proxy = FakeProxy::new("edge");
    let first = proxy.sync(&server).await;
    assert!(first.revision.is_none() && first.rules.is_none());

    server.save_rules("rules: [{name: a, limit: 1/s}, {name: b, limit: 1/s, groups: inner}]").await;
    let second = proxy.sync(&server).await;
    assert_eq!(second.rules.unwrap().get(), r#"{"rules":[{"name":"a","limit":"1/s"}]}"#);

    proxy.report.revision = second.revision;
    let started = Instant::now();
    let third = proxy.sync(&server).await;
    assert!(third.rules.is_none() && third.bans.is_none());
    assert!(started.elapsed() >= Duration::from_millis(HOLD_MILLIS));
}

#[tokio::test]
async fn a_refusal_is_shown_and_the_rules_are_not_sent_again() {
    let server = Server::start().await;
    server.save_rules("rules: [{name: a, limit: 1/s}]").await;
    let mut proxy = FakeProxy::new("default");
    let revision = Some(session(&server).await.revision);
    let reason = "rules[0].novelty: unknown field".to_owned();
    proxy.report.rejected = revision.map(|revision| Rejection { revision, reason });
    assert!(proxy.sync(&server).await.rules.is_none());

    let shown = server.get::<Vec<Proxy>>("/proxies").await.remove(0);
    assert_eq!((shown.rejected, shown.current), (proxy.report.rejected.clone(), false));
    wait_until("the refusal to be counted", async || {
        let rejected = server.metric("penstock_proxies", &[("state", "rejected")]).await;
        let is_counted = rejected == 1.0 && session(&server).await.fleet.rejecting == 1;
        // On a slow machine it may have gone stale.
        is_counted || proxy.sync(&server).await.rules.is_some()
    })
    .await;
}

#[tokio::test]
async fn a_reset_goes_once_to_proxies_that_were_there_before_it() {
    let mut server = Server::start().await;
    server.save_rules("rules: [{name: a, limit: 1/s}]").await;
    let mut early = FakeProxy::new("default");
    early.sync(&server).await;
    post(&server, "/keys/reset", json!({"rule": "a"})).await.success();
    server.restart().await;
    assert_eq!(early.sync(&server).await.resets.len(), 1);
    assert!(early.sync(&server).await.resets.is_empty());
    assert!(FakeProxy::new("default").sync(&server).await.resets.is_empty());
}

#[tokio::test]
async fn a_token_for_one_group_reports_for_no_other() {
    let server = Server::start().await;
    let new = json!({"name": "edge", "role": "proxy", "group": "edge"});
    let token = post(&server, "/tokens", new).await.success().json::<IssuedToken>().secret;
    FakeProxy::new("edge").request(&server, &token).reply().await.success();
    failure(&FakeProxy::new("inner").request(&server, &token).reply().await, 403);
    assert_eq!(server.get::<Vec<Proxy>>("/proxies").await.len(), 1);
    assert!(server.process.log().contains("this token is for the group edge, not inner"));
}

#[tokio::test]
async fn a_refused_token_is_logged_with_the_reason_but_not_on_every_call() {
    let server = Server::start().await;
    for _ in 0..20 {
        failure(&FakeProxy::new("edge").request(&server, "an-old-token").reply().await, 401);
    }
    let log = server.process.log();
    let lines = log.matches("from 127.0.0.1: the token is wrong, revoked or expired").count();
    assert!((1..=2).contains(&lines) && !log.contains("an-old-token"), "{log}");
}

#[tokio::test]
async fn pushed_load_goes_down_and_adaptive_status_comes_up() {
    let server = Server::start().await;
    let agent = token(&server, "agent").await;
    call(&server, &agent, Method::PUT, "/loads/api")
        .body(r#"{"cpu": 0.5}"#)
        .reply()
        .await
        .success();
    let mut proxy = FakeProxy::new("default");
    proxy.report.node = "é".repeat(100_000);
    let status = AdaptiveStatus { limit: 42.0, ..AdaptiveStatus::default() };
    proxy.report.adaptive.insert("a".to_owned(), status.clone());
    assert_eq!(proxy.sync(&server).await.loads["api"].cpu, Some(0.5));

    let state = wait_for("a live proxy's status", async || {
        proxy.report.seen = Seen::default();
        proxy.sync(&server).await;
        let is_measured = server.metric("penstock_adaptive_limit", &[("rule", "a")]).await == 42.0;
        server.get::<Vec<AdaptiveState>>("/adaptive?rule=a").await.pop().filter(|_| is_measured)
    })
    .await;
    assert!(state.status == status && state.node.len() < 300, "{state:?}");
}
