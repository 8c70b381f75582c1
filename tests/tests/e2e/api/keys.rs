use penstock_protocol::api::{AuditEntry, Ban, KeyState, TopKeys};

use super::*;

const KEY: &str = "sk-live-0123456789abcd";

async fn status(envoy: &Envoy, key: &str) -> u16 {
    envoy.get("/").header("x-api-key", key).status().await
}

async fn remaining(server: &Server, key: &Value) -> Vec<u64> {
    let state: KeyState = post(server, "/keys/lookup", key.clone()).await.success().json();
    state.balances.iter().map(|balance| balance.remaining).collect()
}

#[tokio::test]
async fn a_heavy_key_is_found_looked_up_reset_and_remembered() {
    let mut server = Server::start().await;
    server.save_rules("rules: [{name: api, limit: 5/hour, key: 'header:x-api-key'}]").await;
    let start = || Envoy::with("rules: []").server(&server).start();
    let (busy, calm) = tokio::join!(start(), start());
    in_force_on(&server, 2).await;
    send_many(20, 1, |_| busy.get("/").header("x-api-key", KEY)).await;
    send_many(2, 1, |_| calm.get("/").header("x-api-key", KEY)).await;
    assert_eq!(status(&calm, "someone-else").await, 200);

    let top = async || server.get::<TopKeys>("/keys?order=refused").await.keys;
    let figures = async || top().await.iter().map(|key| (key.requests, key.refused)).collect();
    wait_until_equal(vec![(22, 15)], figures).await;
    let heaviest = top().await.remove(0).key;
    assert_eq!(heaviest.label, "…abcd");

    let by_value = json!({"rule": "api", "key": [KEY]});
    let by_fingerprint = json!({"rule": "api", "fingerprint": heaviest.fingerprint});
    wait_until_equal(vec![0, 3], async || remaining(&server, &by_value).await).await;
    post(&server, "/keys/reset", by_fingerprint.clone()).await.success();
    wait_until_equal(vec![5, 5], async || remaining(&server, &by_fingerprint).await).await;
    wait_until_equal(200, async || status(&busy, KEY).await).await;

    assert!(server.process.terminate().await.success());
    server.restart().await;
    assert_eq!(server.get::<TopKeys>("/keys?order=refused").await.keys[0].key, heaviest);
}

#[tokio::test]
async fn a_ban_survives_a_restart_and_reaches_a_later_proxy_at_either_scope() {
    let mut server = Server::start().await;
    let rule =
        |scope| format!("{{name: {scope}, scope: {scope}, limit: 900/s, key: 'header:x-api-key'}}");
    server.save_rules(&format!("rules: [{}, {}]", rule("proxy"), rule("fleet"))).await;
    for rule in ["proxy", "fleet"] {
        let ban = json!({"rule": rule, "key": [rule], "duration_ms": 3_600_000, "reason": "abuse"});
        post(&server, "/keys/ban", ban).await.success();
    }
    server.restart().await;
    assert_eq!(server.get::<Vec<Ban>>("/bans").await.len(), 2);
    let envoy = Envoy::with("rules: []").server(&server).start().await;
    in_force_on(&server, 1).await;

    for rule in ["proxy", "fleet"] {
        wait_until_equal(429, async || status(&envoy, rule).await).await;
        assert_eq!(status(&envoy, "someone-else").await, 200);
        let key = json!({"rule": rule, "key": [rule]});
        let state: KeyState = post(&server, "/keys/lookup", key.clone()).await.success().json();
        assert_eq!(state.ban.unwrap().reason, "abuse");
        post(&server, "/keys/unban", key.clone()).await.success();
        wait_until_equal(200, async || status(&envoy, rule).await).await;
        failure(&post(&server, "/keys/unban", key).await, 404);
    }
    let audit: Vec<AuditEntry> = server.get("/audit").await;
    assert_eq!(
        audit.iter().map(|it| &*it.action).collect::<Vec<_>>(),
        ["unban", "unban", "ban", "ban"]
    );
}

#[tokio::test]
async fn unban_also_lifts_a_ban_that_the_rule_made() {
    let server = Server::start().await;
    server.save_rules("rules: [{name: login, limit: 1/hour, key: ip, ban: 1h}]").await;
    let envoy = Envoy::with("rules: []").server(&server).start().await;
    in_force_on(&server, 1).await;
    assert_eq!(send_many(3, 1, |_| envoy.get("/")).await.of(429), 2);

    let key = json!({"rule": "login", "key": ["127.0.0.1"]});
    wait_until("the ban to show", async || {
        let state: KeyState = post(&server, "/keys/lookup", key.clone()).await.success().json();
        state.balances.iter().any(|balance| balance.banned_for_ms > 0)
    })
    .await;
    post(&server, "/keys/unban", key).await.success();
    wait_until_equal(200, async || envoy.get("/").status().await).await;
}

#[tokio::test]
async fn turning_show_keys_off_hides_the_keys_that_were_shown() {
    let server = Server::start().await;
    let rules = |fields: &str| format!("rules: [{{name: api, limit: 5/hour, {fields}}}]");
    let by_header = format!("key: 'header:x-api-key', overrides: {{key: {KEY}, limit: 9/hour}}");
    server.save_rules(&rules(&format!("{by_header}, show_keys: true"))).await;
    let envoy = Envoy::with("rules: []").server(&server).start().await;
    in_force_on(&server, 1).await;
    status(&envoy, KEY).await;
    let top = async || server.get::<TopKeys>("/keys").await.keys;
    let labels = async || top().await.into_iter().map(|one| one.key.label).collect::<Vec<_>>();
    wait_until_equal(vec![KEY.to_owned()], labels).await;
    let client = json!({"rule": "api", "fingerprint": top().await[0].key.fingerprint});
    let mut ban = client.clone();
    ban["duration_ms"] = json!(60_000);
    assert_eq!(post(&server, "/keys/ban", ban).await.success().json::<Ban>().key.label, KEY);
    let viewer = post(&server, "/tokens", json!({"name": "v", "role": "viewer"})).await.success();
    let viewer = viewer.json::<penstock_protocol::api::IssuedToken>().secret;

    for fields in [&by_header, "key: host"] {
        server.save_rules(&rules(fields)).await;

        assert_eq!(labels().await, ["…abcd"]);
        assert_eq!(server.get::<Vec<Ban>>("/bans").await[0].key.label, "…abcd");
        let state = post(&server, "/keys/lookup", client.clone()).await.success().body;
        assert!(state.contains("…abcd") && !state.contains(KEY), "{state}");
        for path in ["/history/1", "/history/2", "/audit"] {
            let request = penstock_tests::client().get(server.url(&format!("/api/v1{path}")));
            let seen = request.bearer_auth(&viewer).reply().await.success().body;
            assert!(!seen.contains(KEY), "{path}: {seen}");
        }
    }
}
