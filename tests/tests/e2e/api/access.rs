use std::fs;

use penstock_protocol::api::{AuditEntry, CSRF_HEADER};

use super::*;

fn sign_in(server: &Server, token: &str) -> RequestBuilder {
    client().post(server.url("/api/v1/session")).json(&json!({"token": token}))
}

async fn cookie_for(server: &Server, token: &str) -> String {
    let reply = sign_in(server, token).reply().await.success();
    let (cookie, attributes) = reply.header("set-cookie").unwrap().split_once(';').unwrap();
    assert!(attributes.contains("HttpOnly") && attributes.contains("SameSite=Strict"));
    assert!(!cookie.contains(token));
    cookie.to_owned()
}

fn browse(server: &Server, cookie: &str, method: Method, path: &str) -> RequestBuilder {
    let request = client().request(method, server.url(&format!("/api/v1{path}")));
    request.header("cookie", format!("other=1; {cookie}")).header(CSRF_HEADER, "1")
}

#[tokio::test]
async fn a_session_outlives_a_restart_but_not_its_token_or_signing_out() {
    let mut server = Server::start().await;
    let editor = token(&server, "editor").await;
    let (first, second) = (cookie_for(&server, &editor).await, cookie_for(&server, &editor).await);
    browse(&server, &first, Method::DELETE, "/session").reply().await.success();
    server.restart().await;
    assert_eq!(browse(&server, &first, Method::GET, "/rules").status().await, 401);
    assert_eq!(browse(&server, &second, Method::GET, "/rules").status().await, 200);

    server.api(Method::DELETE, "/tokens/a-editor").reply().await.success();
    assert_eq!(browse(&server, &second, Method::GET, "/rules").status().await, 401);
    server.restart().await;
    assert_eq!(call(&server, &editor, Method::GET, "/rules").status().await, 401);
    failure(&server.api(Method::DELETE, "/tokens/admin").reply().await, 409);

    let audit: Vec<AuditEntry> = server.get("/audit").await;
    let actions: Vec<_> = audit.iter().map(|entry| &*entry.action).collect();
    assert_eq!(actions, ["revoke_token", "sign_in", "sign_in", "create_token"]);
}

#[tokio::test]
async fn another_site_can_neither_use_the_cookie_nor_replace_it() {
    let server = Server::start().await;
    let cookie = cookie_for(&server, ADMIN_TOKEN).await;
    let url = server.url("/api/v1/tokens");
    let form = client().post(&url).header("cookie", cookie).body(r#"{"name":"x","role":"admin"}"#);
    failure(&form.reply().await, 401);
    let preflight = client().request(Method::OPTIONS, url).header("origin", "https://example.com");
    assert_eq!(preflight.reply().await.header("access-control-allow-origin"), None);
    failure(
        &sign_in(&server, ADMIN_TOKEN).header("sec-fetch-site", "cross-site").reply().await,
        403,
    );
    failure(&sign_in(&server, PROXY_TOKEN).reply().await, 403);

    let page = client().get(server.url("/")).reply().await.success();
    let policy = page.header("content-security-policy").unwrap();
    assert!(policy.contains("default-src 'none'") && policy.contains("frame-ancestors 'none'"));
    assert_eq!(page.header("referrer-policy"), Some("no-referrer"));
}

#[tokio::test]
async fn guessing_is_throttled_without_locking_anyone_out() {
    let server = Server::start().await;
    for guess in 0..10 {
        failure(&sign_in(&server, &guess.to_string()).reply().await, 401);
    }
    let refusal = sign_in(&server, "one more").reply().await;
    failure(&refusal, 429);
    assert!(refusal.header("retry-after").is_some());
    failure(&call(&server, "and another", Method::GET, "/rules").reply().await, 429);
    FakeProxy::new("default").sync(&server).await;
    sign_in(&server, ADMIN_TOKEN).reply().await.success();
}

#[tokio::test]
async fn secrets_reach_neither_viewers_nor_logs_nor_metrics() {
    const RULES: &str = "
        rules:
          - name: api
            limit: 5/s
            key: header:x-client
            unless: [{headers: {x-bypass: SECRET-bypass-value}}, {query: {k: SECRET-query-value}}]
            overrides:
              - {key: SECRET-partner-value, limit: 50/s}
              - {match: {headers: {x-client: SECRET-other-value}, jwt: {plan: pro}}, limit: 9/s}";
    let server = Server::start().await;
    server.save_rules(RULES).await;
    server.save_rules(&RULES.replace("-value", "-rotated")).await;
    let ban = json!({"rule": "api", "key": ["SECRET-banned-value"], "duration_ms": 60_000});
    post(&server, "/keys/ban", ban).await.success();
    let viewer = token(&server, "viewer").await;
    let view = async |path| call(&server, &viewer, Method::GET, path).reply().await.success().body;

    let explain = call(&server, &viewer, Method::POST, "/explain").body("{}");
    let mut shown = vec![explain.reply().await.success().body, server.metrics().await];
    for path in ["/rules", "/rules/api", "/history", "/history/1", "/history/2", "/audit", "/bans"]
    {
        shown.push(view(path).await);
    }
    shown.push(server.process.log());
    for text in shown {
        for secret in ["SECRET", ADMIN_TOKEN, PROXY_TOKEN, &viewer] {
            assert!(!text.contains(secret), "{secret} in {text}");
        }
    }
    for file in fs::read_dir(server.data()).unwrap() {
        let bytes = fs::read(file.unwrap().path()).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains(&viewer));
    }

    let bypass = json!({"headers": [{"name": "x-bypass", "value": "SECRET-bypass-rotated"}]});
    let explained = call(&server, &viewer, Method::POST, "/explain").json(&bypass).reply().await;
    assert_eq!(explained.json::<Value>()["rules"][0]["applies"], false);

    let seen = view("/rules").await;
    assert!(seen.contains("fingerprint") && seen.contains("pro"), "{seen}");
    let copy = server.api(Method::PUT, "/rules").header("if-match", "*").body(seen).reply().await;
    assert!(failure(&copy, 422).detail.contains("hidden from a viewer"));
    assert!(server.get::<Value>("/rules").await.to_string().contains("SECRET-partner-rotated"));
}
