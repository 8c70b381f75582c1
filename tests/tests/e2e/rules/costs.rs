//! What a request is charged, and what follows from going over.

use penstock_tests::*;

use super::{envoy_with, passes, remaining, retry_after};

#[tokio::test]
async fn costs_come_from_the_rule_the_request_or_the_response() {
    let envoy = envoy_with(
        "rules:
          - {name: fixed, match: {paths: /fixed}, limit: 10/300d, cost: 4}
          - {name: asked, match: {paths: /asked}, limit: 100/300d, cost: {from: header:x-cost, default: 5}}
          - {name: header, match: {paths: /header}, limit: 100/300d, cost: {from: response_header:x-used, default: 10}}
          - {name: trailer, match: {paths: /trailer}, limit: 100/300d, cost: {from: trailer:x-used, default: 10}}",
    );
    let envoy = envoy.http2_upstream().start().await;
    assert_eq!(passes(4, envoy.get("/fixed")).await, 2);

    assert_eq!(remaining(&envoy.get("/asked").reply().await), 95);
    for (cost, left) in [("30", 65), ("0", 64), ("-7", 59), ("lots", 54)] {
        assert_eq!(
            remaining(&envoy.get("/asked").header("x-cost", cost).reply().await),
            left,
            "{cost}"
        );
    }
    for cost in ["55", "101", "99999999999999999999999"] {
        assert_eq!(envoy.get("/asked").header("x-cost", cost).status().await, 429, "{cost}");
    }
    assert_eq!(remaining(&envoy.get("/asked").header("x-cost", 54).reply().await), 0);

    // One connection, and so one worker, which settles each request before it reads the next.
    let client = client_builder().http2_prior_knowledge().build().unwrap();
    for (path, how) in [("/header", "x-reply-header"), ("/trailer", "x-reply-trailer")] {
        let plain = || client.get(envoy.url(path));
        let using = async |used: u32| plain().header(how, format!("x-used: {used}")).status().await;
        assert_eq!([using(0).await, using(3).await, using(47).await], [200; 3]);
        assert_eq!(remaining(&plain().reply().await), 40, "{path}");
        assert_eq!(using(140).await, 200);
        // 100 in debt, and the next request needs 10 more: 3 days each.
        assert_eq!(retry_after(&plain().reply().await).div_ceil(86_400), 330, "{path}");
    }
}

#[tokio::test]
async fn only_failures_count_and_lead_to_a_ban() {
    let envoy = envoy_with(
        "rules:
          - {name: login, match: {paths: /login}, key: query:user, limit: 3/300d, count: {status: [401, 5xx]}}
          - {name: banning, match: {paths: /ban}, key: query:user, limit: 2/s, ban: 1h}
          - {name: brief, match: {paths: /brief}, limit: 1/100ms, ban: 1s}",
    );
    let envoy = envoy.start().await;
    assert_eq!(passes(10, envoy.get("/login?user=a")).await, 10);
    for (answer, status) in [(401, 401), (404, 404), (503, 503), (200, 200), (401, 401), (200, 429)]
    {
        assert_eq!(envoy.get("/login?user=a").header("x-status", answer).status().await, status);
    }

    let guess = || envoy.get("/login?user=b").header("x-status", 401).header("x-delay-ms", 200);
    let guesses = send_many(30, 30, |_| guess()).await;
    assert_eq!((guesses.of(401), guesses.of(429)), (3, 27));

    let refusal = async |path| {
        let refused = async || send_many(8, 8, |_| envoy.get(path)).await.of(429) > 0;
        wait_until("a refusal", refused).await;
    };
    refusal("/ban?user=a").await;
    refusal("/brief").await;
    // The short ban ends by itself. By then the long one's bucket has refilled, and it still holds.
    wait_until("the short ban to end", async || envoy.get("/brief").status().await == 200).await;
    assert!((3_400..=3_600).contains(&retry_after(&envoy.get("/ban?user=a").reply().await)));
    assert_eq!(envoy.get("/ban?user=b").status().await, 200);
}

#[tokio::test]
async fn a_refused_request_is_charged_to_no_rule() {
    let envoy = envoy_with(
        "rules:
          - {name: team-1, match: {paths: /1}, limit: 10/300d}
          - {name: user-1, match: {paths: /1}, limit: 5/300d, key: query:user}
          - {name: user-2, match: {paths: [/2, /3]}, limit: 5/300d, key: query:user}
          - {name: team-2, match: {paths: [/2, /3]}, limit: 10/300d, key: path}
          - {name: trial, limit: 1/300d, mode: shadow}",
    );
    let envoy = envoy.start().await;
    for path in ["/1", "/2"] {
        let user = |name| envoy.get(&format!("{path}?user={name}"));
        let admitted =
            [passes(8, user("a")).await, passes(5, user("b")).await, passes(5, user("c")).await];
        assert_eq!(admitted, [5, 5, 0], "{path}");
    }
    assert_eq!(passes(6, envoy.get("/3?user=c")).await, 5);

    let reply = envoy.get("/elsewhere").reply().await;
    assert_eq!((reply.status, reply.header("ratelimit")), (200, None));
    envoy.wait_for_stat("wasmcustom.penstock.rule.trial.shadow_denied", 25).await;
}
