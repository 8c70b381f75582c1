//! Adaptive rules on real Envoy. How well they steer is tested on virtual time in the engine, and
//! measured by `make bench-adaptive`; these tests show that each signal and effect is connected.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::join_all;
use penstock_protocol::{
    api::{AdaptivePoint, AdaptiveState, IssuedToken, Series},
    sync::{AdaptiveStatus, Circuit},
};
use penstock_tests::*;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

/// A server, an Envoy, and steady traffic whose upstream behaviour a test can change.
struct Scene {
    traffic: Load,
    behaviour: Arc<Mutex<(&'static str, &'static str)>>,
    envoy: Envoy,
    server: Server,
}

const HEALTHY: (&str, &str) = ("x-status", "200");

impl Scene {
    async fn start(rule: &str, behaviour: (&'static str, &'static str)) -> Self {
        let server = Server::start().await;
        let rules = format!("rules: [{{name: api, {rule}}}]");
        server.save_rules(&rules).await;
        let envoy = Envoy::with(&rules).workers(2).server(&server).start().await;
        let behaviour = Arc::new(Mutex::new(behaviour));
        let (client, url, current) = (client(), envoy.url("/"), behaviour.clone());
        let traffic = Load::start(8, move |_| {
            let (header, value) = *current.lock().unwrap();
            client.get(&url).header(header, value)
        });
        Self { traffic, behaviour, envoy, server }
    }

    fn behave(&self, behaviour: (&'static str, &'static str)) {
        *self.behaviour.lock().unwrap() = behaviour;
    }

    async fn status_once(
        &self,
        what: &str,
        is: impl Fn(&AdaptiveStatus) -> bool,
    ) -> AdaptiveStatus {
        wait_for(what, async || {
            let states: Vec<AdaptiveState> = self.server.get("/adaptive").await;
            states.into_iter().map(|state| state.status).find(&is)
        })
        .await
    }

    async fn reply_with(&self, status: u16) -> Reply {
        wait_for(&format!("a {status}"), async || {
            Some(self.envoy.get("/").reply().await).filter(|reply| reply.status == status)
        })
        .await
    }
}

#[tokio::test]
async fn latency_tightens_a_limit_which_survives_an_edit_and_recovers() {
    let rule = "limit: 60/s, adaptive: {target: {latency_p95: 100ms}, min: 40/s, window: 250ms}";
    let scene = Scene::start(rule, ("x-delay-ms", "130")).await;
    let status = scene.status_once("the floor", |status| status.limit == 40.0).await;
    assert!(status.reason.starts_with("Cut: p95 latency was"), "{status:?}");
    assert!(status.signals.latency_p95_ms.unwrap() > 120.0, "{status:?}");

    scene.envoy.wait_for_stat("wasmcustom.penstock.adaptive.api.limit", 40).await;
    let labels = [("rule", "api")];
    assert_eq!(scene.server.metric("penstock_adaptive_limit", &labels).await, 40.0);
    assert!(scene.server.metric("penstock_adaptive_latency_seconds", &labels).await > 0.3);
    wait_until("the series to show the cut", async || {
        let series: Series<AdaptivePoint> = scene.server.get("/adaptive/series?rule=api").await;
        series.points.iter().flatten().any(|point| point.limit < 50.0)
    })
    .await;

    let other = "{name: other, match: {paths: /other}, limit: 0}";
    scene.server.save_rules(&format!("rules: [{other}, {{name: api, {rule}}}]")).await;
    wait_until_equal(429, async || {
        let reply = scene.envoy.get("/other").reply().await;
        if reply.body.contains("other") { reply.status } else { 0 }
    })
    .await;
    let policy = scene.envoy.get("/").reply().await.header("ratelimit-policy").map(str::to_owned);
    assert!(policy.as_ref().unwrap().contains(";q=40;"), "{policy:?}");

    scene.behave(HEALTHY);
    let status = scene.status_once("recovery", |status| status.limit == 60.0).await;
    assert_eq!(status.reason, "Back at the rule's own limit");
    assert!(scene.traffic.stop().await.of(429) > 0);
}

#[tokio::test]
async fn gradient_cuts_the_requests_in_flight() {
    let rule =
        "limit: 100, algorithm: concurrency, adaptive: {controller: gradient, window: 250ms}";
    let scene = Scene::start(rule, HEALTHY).await;
    scene.traffic.wait_for_more(300).await;
    scene.behave(("x-delay-ms", "200"));
    scene.reply_with(429).await;
    scene.status_once("a lower limit", |status| status.limit < 100.0).await;
}

#[tokio::test]
async fn load_follows_the_orca_header() {
    let rule = "limit: 500/s, adaptive: {controller: load, target: {cpu: 50%}, window: 500ms}";
    let hot = ("x-reply-header", "endpoint-load-metrics: TEXT cpu_utilization=0.97");
    let scene = Scene::start(rule, hot).await;
    let status = scene.status_once("a cut", |status| status.limit < 400.0).await;
    assert_eq!(status.reason, "Cut: CPU was 97%, over its target of 50%");

    scene.behave(("x-reply-header", "endpoint-load-metrics-bin: CQAAAAAAANA/"));
    scene.status_once("the new reading", |status| status.signals.cpu == Some(0.25)).await;
}

#[tokio::test]
async fn the_agent_feeds_a_rule_through_the_server() {
    // Any host that runs this test has more than a thousandth of its memory in use.
    let adaptive = "{controller: load, source: hosts, target: {memory: 0.1%}, window: 500ms}";
    let scene = Scene::start(&format!("limit: 500/s, adaptive: {adaptive}"), HEALTHY).await;
    let agent = |token: &str| {
        let mut command = scene.server.cli();
        command.args(["agent", "hosts", "--every", "250ms"]).env("PENSTOCK_TOKEN", token);
        Process::spawn(&mut command)
    };
    assert_eq!(agent(PROXY_TOKEN).wait().await.code(), Some(5));

    let new = json!({"name": "hosts", "role": "agent"});
    let issued = scene.server.api(Method::POST, "/tokens").json(&new).reply().await.success();
    let mut agent = agent(&issued.json::<IssuedToken>().secret);
    agent.wait_for_log("Reporting").await;
    let status = scene.status_once("a cut", |status| status.limit < 400.0).await;
    assert!(status.reason.starts_with("Cut: memory was"), "{status:?}");
    assert!((0.0..=1.0).contains(&status.signals.cpu.unwrap()), "{status:?}");
    let labels = [("rule", "api"), ("signal", "memory")];
    assert!(scene.server.metric("penstock_adaptive_signal_ratio", &labels).await > 0.001);
}

#[tokio::test]
async fn the_agent_outlasts_the_server() {
    let mut server = Server::start().await;
    server.process.kill();
    let mut agent = Process::spawn(server.cli().args(["agent", "hosts", "--every", "250ms"]));
    agent.wait_for_log("Will keep trying").await;
    server.restart().await;
    agent.wait_for_log("Reporting").await;
    assert!(server.get::<Value>("/loads").await["hosts"]["memory"].as_f64().unwrap() > 0.0);
}

#[tokio::test]
async fn errors_open_the_circuit_until_probes_succeed() {
    let adaptive =
        "{target: {latency_p95: 60s}, trip: {error_rate: 50%}, window: 250ms, open_for: 1s}";
    let scene =
        Scene::start(&format!("limit: 5000/s, adaptive: {adaptive}"), ("x-status", "500")).await;
    let reply = scene.reply_with(503).await;
    assert_eq!(reply.header("retry-after"), Some("1"));
    let problem: Value = reply.json();
    assert!(problem["type"].as_str().unwrap().ends_with("#temporary-reduced-capacity"));
    assert_eq!((&problem["status"], &problem["violated-policies"]), (&json!(503), &json!(["api"])));
    scene.status_once("an open circuit", |status| status.circuit == Circuit::Open).await;

    scene.behave(HEALTHY);
    let status = scene.status_once("its closing", |status| status.circuit == Circuit::Closed).await;
    assert_eq!(status.reason, "Circuit closed: the probes were healthy");
}

#[tokio::test]
async fn shadow_mode_shows_the_cut_and_refuses_nothing() {
    let adaptive = "{target: {error_rate: 5%}, window: 250ms}";
    let rule = format!("limit: 5000/s, mode: shadow, adaptive: {adaptive}");
    let scene = Scene::start(&rule, ("x-status", "500")).await;
    scene.status_once("a cut", |status| status.limit < 1_000.0).await;
    let would_deny = "wasmcustom.penstock.rule.api.shadow_denied";
    wait_until("a refusal in shadow", async || scene.envoy.stat(would_deny).await > 0).await;
    assert_eq!(scene.traffic.stop().await.0.keys().collect::<Vec<_>>(), [&500]);
}

#[tokio::test]
async fn time_held_by_the_filter_and_its_refusals_are_no_signal() {
    // Most requests wait two seconds for their turn, or are refused.
    let adaptive = "{target: {latency_p95: 1500ms, error_rate: 5%}, window: 250ms}";
    let rule = format!(
        "limit: 20/s, algorithm: leaky_bucket, max_delay: 2s, response: {{status: 503}}, \
         adaptive: {adaptive}"
    );
    let scene = Scene::start(&rule, HEALTHY).await;
    let tally = send_many(400, 60, |_| scene.envoy.get("/")).await;
    assert!(tally.of(200) >= 20 && tally.of(503) > 0, "{tally:?}");
    let status = scene.status_once("signals", |status| status.signals.error_rate.is_some()).await;
    assert_eq!((status.limit, status.signals.error_rate), (20.0, Some(0.0)));
    assert!(status.signals.latency_mean_ms.unwrap() < 800.0, "{status:?}");
}

#[tokio::test]
async fn the_time_that_a_client_takes_to_send_its_body_is_not_latency() {
    let server = Server::start().await;
    let rule = "{name: api, limit: 900/s, adaptive: {target: {latency_p95: 1500ms}, window: 20s}}";
    let envoy = Envoy::with(&format!("rules: [{rule}]")).server(&server).start().await;
    let upload = async |_| {
        let mut connection = TcpStream::connect(envoy.address()).await.unwrap();
        let head = b"POST / HTTP/1.1\r\nhost: a\r\ncontent-length: 1\r\n\r\n";
        connection.write_all(head).await.unwrap();
        tokio::time::sleep(Duration::from_millis(2_500)).await;
        connection.write_all(b"x").await.unwrap();
        connection.read_u8().await.unwrap();
    };
    let p95 = wait_for("a latency", async || {
        join_all((0..30).map(upload)).await;
        let states: Vec<AdaptiveState> = server.get("/adaptive").await;
        states.first()?.status.signals.latency_p95_ms
    });
    assert!(p95.await < 1_500.0);
}

#[tokio::test]
async fn a_healthy_upstream_with_idle_gaps_is_refused_nothing() {
    let adaptive = "{target: {latency_p95: 5s, error_rate: 5%}, window: 250ms}";
    let rules = format!("rules: [{{name: api, limit: 1000/s, adaptive: {adaptive}}}]");
    let envoy = Envoy::with(&rules).workers(2).start().await;
    for _ in 0..4 {
        let tally = send_many(150, 10, |_| envoy.get("/").header("x-delay-ms", "20")).await;
        assert_eq!(tally.of(200), 150, "{tally:?}");
        tokio::time::sleep(Duration::from_millis(400)).await;
    }
    envoy.wait_for_stat("wasmcustom.penstock.adaptive.api.limit", 1_000).await;
}
