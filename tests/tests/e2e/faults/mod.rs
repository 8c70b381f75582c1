//! What happens when Envoy, the server or a client misbehaves. docs/reliability.md has the table.

mod bad_quota_replies;
mod bad_replies;
mod leaving_clients;
mod lost_server;
mod mock;
mod oversized;
mod updates;

use penstock_tests::*;

/// A rule for the path `/NAME` that admits exactly `count` requests in the life of a test.
fn allowance(name: &str, count: usize) -> String {
    format!("{{name: {name}, match: {{paths: /{name}}}, limit: 1/24h, burst: {count}}}")
}

/// A rule that blocks the path `/NAME`.
fn tripwire(name: &str) -> String {
    format!("{{name: {name}, match: {{paths: /{name}}}, limit: 0}}")
}

fn rule_file(rules: &[String]) -> String {
    format!("rules: [{}]", rules.join(", "))
}

/// Waits until every worker of a listener refuses `url`, and adds the replies to `seen`.
async fn wait_until_blocked(url: &str, seen: &mut Tally) {
    wait_until(&format!("{url} to be blocked"), async || {
        // New connections, all open at once, so that Envoy deals them to every worker.
        let clients: Vec<_> = (0..8).map(|_| client()).collect();
        let tally = send_many(8, 8, |number| clients[number].get(url)).await;
        let is_blocked = tally.of(429) == 8;
        *seen += tally;
        is_blocked
    })
    .await;
}

/// Requests that no rule matches. Every fourth makes the next open a new connection.
fn background(envoy: &Envoy) -> Load {
    let (client, url) = (client(), envoy.url("/free"));
    Load::start(4, move |number| {
        client.get(&url).header("connection", if number % 4 == 0 { "close" } else { "keep-alive" })
    })
}

/// Stops the traffic, which must all have passed.
async fn all_passed(load: Load) -> Tally {
    load.wait_for_more(20).await;
    let tally = load.stop().await;
    assert_eq!(tally.0.keys().collect::<Vec<_>>(), [&200], "{tally:?}");
    tally
}

async fn wait_until_counted(server: &Server, seen: &Tally) {
    wait_until_equal([seen.of(200) as f64, seen.of(429) as f64], async || {
        [
            server.metric("penstock_requests_total", &[("outcome", "allowed")]).await,
            server.metric("penstock_requests_total", &[("outcome", "denied")]).await,
        ]
    })
    .await;
}
