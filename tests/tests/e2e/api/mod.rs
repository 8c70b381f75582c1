//! The admin API, as a process.

mod access;
mod counters;
mod durability;
mod editing;
mod keys;
mod routes;
mod serving;
mod sync;

use penstock_protocol::{
    api::{Failure, IssuedToken, Session},
    sync::{self as wire, Report, Seen},
};
use penstock_tests::*;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

fn call(server: &Server, token: &str, method: Method, path: &str) -> RequestBuilder {
    client().request(method, server.url(&format!("/api/v1{path}"))).bearer_auth(token)
}

async fn post(server: &Server, path: &str, body: Value) -> Reply {
    server.api(Method::POST, path).json(&body).reply().await
}

async fn patch(server: &Server, rule: &str, fields: Value) -> Reply {
    server.api(Method::PATCH, &format!("/rules/{rule}")).json(&fields).reply().await
}

async fn token(server: &Server, role: &str) -> String {
    let new = json!({"name": format!("a-{role}"), "role": role});
    post(server, "/tokens", new).await.success().json::<IssuedToken>().secret
}

async fn session(server: &Server) -> Session {
    server.get("/session").await
}

async fn in_force_on(server: &Server, proxies: u32) {
    wait_until_equal((proxies, 0), async || {
        let fleet = session(server).await.fleet;
        (fleet.live, fleet.behind)
    })
    .await;
}

/// Checks the error's form as well.
#[track_caller]
fn failure(reply: &Reply, status: u16) -> Failure {
    assert_eq!(reply.status, status, "{}", reply.body);
    assert_eq!(reply.header("content-type"), Some("application/problem+json"));
    let failure: Failure = reply.json();
    assert!(failure.status == status && !failure.detail.is_empty(), "{failure:?}");
    failure
}

/// Stands in for a filter, to say what a real one would not.
struct FakeProxy {
    report: Report,
}

impl FakeProxy {
    fn new(group: &str) -> Self {
        let boot = format!("{:x}", fastrand::u64(..));
        Self { report: Report { boot, group: group.to_owned(), ..Report::default() } }
    }

    fn request(&mut self, server: &Server, token: &str) -> RequestBuilder {
        self.report.sequence += 1;
        call(server, token, Method::POST, "/sync").json(&self.report)
    }

    async fn sync(&mut self, server: &Server) -> wire::Reply {
        let reply: wire::Reply = self.request(server, PROXY_TOKEN).reply().await.success().json();
        self.report.seen = Seen {
            run: Some(reply.run),
            bans_version: Some(reply.bans_version),
            last_reset: Some(reply.last_reset),
        };
        reply
    }
}
