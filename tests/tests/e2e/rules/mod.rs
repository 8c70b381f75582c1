//! Proxy rules on a real Envoy with several workers.
//!
//! Starting Envoy is the slow part, so a test gives each of its rules a path of its own. Exact
//! counts use periods of 300 days, in which nothing refills however slow the machine is.

mod algorithms;
mod commands;
mod costs;
mod edits;
mod holding;
mod keys;
mod matching;
mod replies;

use penstock_tests::*;
use reqwest::RequestBuilder;

const WORKERS: usize = 3;

fn envoy_with(rules: &str) -> EnvoySetup {
    Envoy::with(rules).workers(WORKERS)
}

/// Sends a request `times` in a row, each on a new connection so that the workers take turns, and
/// says how many passed. The others must get 429.
async fn passes(times: usize, request: RequestBuilder) -> usize {
    let request = request.header("connection", "close");
    let tally = send_many(times, 1, |_| request.try_clone().unwrap()).await;
    assert_eq!(tally.of(200) + tally.of(429), times, "{tally:?}");
    tally.of(200)
}

fn retry_after(reply: &Reply) -> u64 {
    assert_eq!(reply.status, 429, "{reply:?}");
    reply.header("retry-after").expect("Retry-After").parse().unwrap()
}

/// What the `RateLimit` header says remains.
fn remaining(reply: &Reply) -> u64 {
    let field = reply.header("ratelimit").expect("RateLimit");
    field.split(';').find_map(|part| part.strip_prefix("r=")).unwrap().parse().unwrap()
}
