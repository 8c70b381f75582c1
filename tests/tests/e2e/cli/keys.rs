use super::*;

const RULES: &str = "rules:
  - {name: login, match: {paths: /login}, key: ip, limit: 3/hour}
  - {name: api, match: {paths: /api}, key: [header:x-api-key], limit: 2/hour, scope: fleet}
  - {name: named, match: {paths: /named}, key: [query:name], limit: 9/hour, show_keys: true}";

async fn login(envoy: &Envoy, address: &str) -> u16 {
    envoy.get("/login").header("x-forwarded-for", address).status().await
}

#[tokio::test]
async fn an_address_is_looked_up_reset_banned_and_unbanned() {
    let (server, envoy) = managed(RULES).await;
    for _ in 0..2 {
        assert_eq!(login(&envoy, "192.0.2.7").await, 200);
    }
    let left = async || {
        server.cli().run("lookup login 192.0.2.7 --json").json()["balances"][0]["remaining"].clone()
    };
    wait_until_equal(1.into(), left).await;
    server.cli().run("reset login 192.0.2.7").ok();
    wait_until_equal(3.into(), left).await;

    let banned = server.cli().run("ban login 192.0.2.7 --for 15m -m scraping").ok();
    assert!(banned.starts_with("Banned 192.0.2.7 under login for 15m, until "), "{banned}");
    let is_banned = async || {
        let reply = envoy.get("/login").header("x-forwarded-for", "192.0.2.7").reply().await;
        reply.header("retry-after").is_some_and(|wait| wait.parse::<u32>().unwrap() <= 900)
    };
    wait_until("the ban, which is shorter than the wait for a token", is_banned).await;
    assert_eq!(login(&envoy, "192.0.2.8").await, 200);
    assert!(has_row(&server.cli().run("bans").ok(), "login 192.0.2.7"));
    assert!(server.cli().run("lookup login 192.0.2.7").ok().contains("scraping"));

    server.cli().run("unban login 192.0.2.7").ok();
    // Waiting for the ban may have used up the tokens, so they are given back.
    wait_until_equal(false, is_banned).await;
    server.cli().run("reset login 192.0.2.7").ok();
    wait_until_equal(200, async || login(&envoy, "192.0.2.7").await).await;
    assert_eq!(server.cli().run("bans").ok(), "No bans.\n");
    let audit = server.cli().run("audit --json").json();
    assert_eq!([0, 1, 2, 3].map(|n| &audit[n]["action"]), ["reset", "unban", "ban", "reset"]);

    server.cli().run("ban nologin 192.0.2.7").fails(NOT_FOUND, "nologin");
    server.cli().run("ban login 192.0.2").fails(INVALID, "address");
    server.cli().run("ban login").fails(INVALID, "[ip]");
    server.cli().run("ban login 192.0.2.7 --for 15").fails(USAGE, "has no unit");
}

#[tokio::test]
async fn a_secret_key_is_found_in_top_and_reset_by_its_fingerprint() {
    let (server, envoy) = managed(RULES).await;
    let call = |_| envoy.get("/api").header("x-api-key", "sk-live-0123456789-wxyz");
    assert_eq!(send_many(5, 1, call).await.of(429), 3);

    let shows_it = async || {
        let top = server.cli().run("top api --last 5m --sort refused").ok();
        (has_row(&top, "api …wxyz 5 3") && has_row(&top, "api 2 0 3 0")).then_some(top)
    };
    let top = wait_for("the rule and its key in top", shows_it).await;
    assert!(!top.contains("sk-live") && !top.contains('\u{1b}'), "{top}");
    let fingerprint = top.split_whitespace().last().unwrap();
    assert_eq!(
        server.cli().run("top --json --last 5m").json()["keys"][0]["fingerprint"],
        fingerprint
    );

    assert!(has_row(&server.cli().run("lookup api sk-live-0123456789-wxyz").ok(), "fleet 0 2"));
    server.cli().run(&format!("reset api --fingerprint {fingerprint}")).ok();
    wait_until_equal(200, async || call(0).status().await).await;
    server.cli().run("top apj").fails(NOT_FOUND, "apj");
}

#[tokio::test]
async fn text_from_clients_and_editors_cannot_steer_the_terminal() {
    let (server, envoy) = managed(RULES).await;
    envoy.get("/named?name=evil%1b%5b2J%c2%9b%e2%80%ae").status().await;
    wait_until("the key in top", async || server.cli().run("top").ok().contains("evil")).await;

    let edit = format!(
        "{RULES}\n  - {{name: x, limit: 1/s, response: {{body: \"evil\\e[2J\\u009b\\u202e\"}}}}"
    );
    let saved = server.cli().feed("apply - -m evil\u{202e}", &edit).ok();
    server.cli().run("ban named evil\u{1b}[2J\u{9b} -m evil\u{202e}").ok();
    for line in ["top", "top --json", "export --json", "history", "history 2", "bans", "audit"] {
        let shown = server.cli().env("CLICOLOR_FORCE", "1").run(line).ok() + saved.as_str();
        assert!(shown.contains("evil"), "{line}: {shown}");
        assert!(!shown.contains("\u{1b}[2J") && !shown.contains(['\u{9b}', '\u{202e}']), "{line}");
    }
    let exported = server.cli().run("export").ok();
    assert!(!exported.contains(['\u{1b}', '\u{9b}']), "{exported:?}");
    assert!(server.cli().feed("apply -", &exported).ok().starts_with("No change"));
}
