//! Fleet rules on real Envoys, a real server and real Valkeys.

/// Makes two tests of each `async fn(Store)`.
macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn embedded() {
                super::$test(super::Store::Embedded).await;
            }

            #[tokio::test]
            async fn redis() {
                super::$test(super::Store::Redis).await;
            }
        }
    )*};
}

mod counting;
mod direct;
mod leases;
mod outages;
mod redis;

use futures_util::future::join_all;
use penstock_protocol::api::Spent;
use penstock_tests::{Envoy, EnvoySetup, Fetch, Reply, Server, Valkey, send_many, wait_until};
use reqwest::RequestBuilder;

#[derive(Clone, Copy, PartialEq)]
enum Store {
    Embedded,
    Redis,
}

/// A server and its proxies.
struct Fleet {
    envoys: Vec<Envoy>,
    server: Server,
    valkey: Option<Valkey>,
    edits: usize,
}

impl Fleet {
    /// Two Envoys of one worker each.
    async fn start(store: Store, rules: &str) -> Self {
        Self::of(2, store, rules, |envoy| envoy).await
    }

    async fn of(
        proxies: usize,
        store: Store,
        rules: &str,
        adjust: impl Fn(EnvoySetup) -> EnvoySetup,
    ) -> Self {
        match store {
            Store::Embedded => Self::around(Server::start().await, proxies, rules, adjust).await,
            Store::Redis => {
                let valkey = Valkey::start().await;
                let server = serve(&["--redis", &valkey.url()]).await;
                Self { valkey: Some(valkey), ..Self::around(server, proxies, rules, adjust).await }
            }
        }
    }

    async fn around(
        server: Server,
        proxies: usize,
        rules: &str,
        adjust: impl Fn(EnvoySetup) -> EnvoySetup,
    ) -> Self {
        let envoys = (0..proxies).map(|_| adjust(Envoy::with("rules: []").server(&server)).start());
        let mut fleet = Self { envoys: join_all(envoys).await, server, valkey: None, edits: 0 };
        fleet.edit(rules).await;
        fleet
    }

    /// Saves a list of rules, one to a line, and waits until every proxy applies it.
    async fn edit(&mut self, rules: &str) {
        self.edits += 1;
        let marker = format!("/edit-{}", self.edits);
        let lines = rules.lines().map(str::trim).filter(|line| !line.is_empty());
        let list: String = lines.map(|line| format!("  {line}\n")).collect();
        let file =
            format!("rules: [\n{list}  {{name: marker, match: {{paths: {marker}}}, limit: 0}}]");
        self.server.save_rules(&file).await;
        for envoy in &self.envoys {
            wait_until("the rules to reach every worker", async || {
                send_many(16, 16, |_| envoy.get(&marker)).await.of(429) == 16
            })
            .await;
        }
    }

    /// Requests take turns among the proxies.
    fn get(&self, turn: usize, path: &str) -> RequestBuilder {
        self.envoys[turn % self.envoys.len()].get(path)
    }

    /// How many of `count` requests pass, sent one after another. The rest must get a 429.
    async fn passed(&self, count: usize, path: &str, headers: &[(&str, &str)]) -> usize {
        let tally = send_many(count, 1, |turn| {
            let add = |request: RequestBuilder, &(name, value): &(&str, &str)| {
                request.header(name, value)
            };
            headers.iter().fold(self.get(turn, path), add)
        })
        .await;
        assert_eq!(tally.of(200) + tally.of(429), count, "{tally:?}");
        tally.of(200)
    }
}

/// A server that is patient with Redis, so that a busy machine is no outage.
async fn serve(args: &[&str]) -> Server {
    let patient = ["--redis-timeout", "10s"];
    let timeout = if args.contains(&patient[0]) { &[] } else { patient.as_slice() };
    Server::setup().args(timeout).args(args).start().await
}

/// What remains after a step through the API, which no proxy's timeout can disturb.
async fn spend(server: &Server, rule: &str, step: serde_json::Value) -> u64 {
    let request = server.api(reqwest::Method::POST, &format!("/rules/{rule}/take")).json(&step);
    request.reply().await.success().json::<Spent>().remaining.expect("a limit")
}

/// The `r` of the RateLimit header.
fn remaining(reply: &Reply) -> u64 {
    let header = reply.header("ratelimit").expect("a RateLimit header");
    header.split(';').find_map(|part| part.strip_prefix("r=")).unwrap().parse().unwrap()
}

fn retry_after(reply: &Reply) -> u64 {
    reply.header("retry-after").expect("a Retry-After header").parse().unwrap()
}
