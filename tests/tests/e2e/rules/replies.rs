//! What clients and operators see.

use penstock_tests::*;
use reqwest::Method;
use serde_json::{Value, json};

use super::{envoy_with, passes, retry_after};

const DAY: u64 = 86_400;

#[tokio::test]
async fn the_reply_the_log_and_the_stats_name_the_rule_that_refused() {
    let envoy = envoy_with(
        "rules:
          - {name: wide, limit: 100/300d}
          - {name: narrow, limit: 1/10d, match: {paths: [/narrow, /both]}}
          - {name: slow, limit: 1/20d, match: {paths: [/slow, /both]}}
          - {name: roomy, limit: 50/300d}",
    );
    let envoy = envoy.start().await;
    assert_eq!(envoy.get("/narrow").status().await, 200);
    let refusal = envoy.get("/narrow").reply().await;
    assert_eq!(refusal.header("content-type"), Some("application/problem+json"));
    assert_eq!(refusal.json::<Value>()["violated-policies"], json!(["narrow"]));
    assert!(refusal.header("ratelimit").unwrap().contains(r#""narrow";r=0;t="#), "{refusal:?}");

    let log = envoy.access_log(2).await;
    assert!(log.iter().any(|line| line.contains("outcome=denied rule=narrow")), "{log:?}");
    for (stat, count) in [
        ("rule.narrow.denied", 1),
        ("rule.narrow.allowed", 1),
        ("rule.wide.allowed", 1),
        ("rule.wide.denied", 0),
        ("requests.denied", 1),
    ] {
        envoy.wait_for_stat(&format!("wasmcustom.penstock.{stat}"), count).await;
    }

    assert_eq!(envoy.get("/slow").status().await, 200);
    let both = envoy.get("/both").reply().await;
    assert_eq!(retry_after(&both).div_ceil(DAY), 20);
}

#[tokio::test]
async fn each_header_style_sends_its_own_headers() {
    let styles = [
        ("ietf", true, false),
        ("x-ratelimit", false, true),
        ("both", true, true),
        ("none", false, false),
    ];
    let config = |style| {
        format!(
            "{{group: {style}, settings: {{headers: {style}}}, rules: {{name: api, limit: 2/10d}}}}"
        )
    };
    let first = Envoy::with(&config(styles[0].0));
    let envoy = styles[1..].iter().fold(first, |all, (style, ..)| all.listener(&config(style)));
    let envoy = envoy.start().await;
    for (listener, (style, ietf, legacy)) in styles.into_iter().enumerate() {
        let reply = envoy.get_on(listener, "/").reply().await;
        for (name, value, is_sent) in [
            ("ratelimit-policy", r#""api";q=2;w=864000"#, ietf),
            ("ratelimit", r#""api";r=1;t=432000"#, ietf),
            ("x-ratelimit-limit", "2", legacy),
            ("x-ratelimit-remaining", "1", legacy),
            ("x-ratelimit-reset", "432000", legacy),
        ] {
            assert_eq!(reply.header(name), is_sent.then_some(value), "{style}: {name}");
        }
        assert_eq!(envoy.get_on(listener, "/").status().await, 200);
        let refusal = envoy.get_on(listener, "/").reply().await;
        assert_eq!(retry_after(&refusal).div_ceil(DAY), 5);
        assert_eq!(refusal.headers.get_all("ratelimit").iter().count(), usize::from(ietf));
    }
}

#[tokio::test]
async fn a_refusal_suits_its_caller() {
    const ORIGIN: &str = "https://app.example.com";
    let envoy = envoy_with(
        "rules:
          - {name: browser, limit: 2/300d, match: {paths: /browser}}
          - {name: grpc, limit: 0, match: {paths: /shop.Cart/*}}
          - {name: origin, limit: 9/300d, match: {paths: /origin}}
          - name: custom
            match: {paths: /custom}
            limit: 1/300d
            response: {status: 503, body: <p>Später</p>, headers: {Content-Type: text/html, x-help: /docs}}",
    );
    let envoy = envoy.cors(ORIGIN).start().await;

    let preflight = envoy.request(Method::OPTIONS, "/browser").header("origin", ORIGIN);
    assert_eq!(passes(5, preflight.header("access-control-request-method", "GET")).await, 5);
    assert_eq!(passes(2, envoy.get("/browser").header("origin", ORIGIN)).await, 2);
    let refusal = envoy.get("/browser").header("origin", ORIGIN).reply().await;
    assert_eq!(
        (refusal.status, refusal.header("access-control-allow-origin")),
        (429, Some(ORIGIN))
    );

    let call =
        client_builder().http2_prior_knowledge().build().unwrap().post(envoy.url("/shop.Cart/Add"));
    let refusal = call.header("content-type", "application/grpc").body(vec![0; 5]).reply().await;
    assert_eq!((refusal.status, refusal.header("grpc-status")), (200, Some("8")));
    assert_eq!(refusal.header("content-type"), Some("application/grpc"));

    let reply =
        envoy.get("/origin").header("x-reply-header", r#"ratelimit: "own";r=7"#).reply().await;
    let fields = format!("{:?}", reply.headers.get_all("ratelimit").iter().collect::<Vec<_>>());
    assert!(fields.contains("own") && fields.contains("origin"), "{fields}");

    assert_eq!(envoy.get("/custom").status().await, 200);
    let custom = envoy.get("/custom").reply().await;
    assert_eq!((custom.status, &*custom.body), (503, "<p>Später</p>"));
    assert_eq!(custom.headers.get_all("content-type").iter().collect::<Vec<_>>(), ["text/html"]);
    assert_eq!(custom.header("x-help"), Some("/docs"));
    assert!(custom.header("retry-after").is_some());
}
