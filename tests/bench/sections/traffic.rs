//! Other protocols, large requests, and many workers on one key.

use anyhow::Result;
use serde_json::json;

use crate::{
    Options,
    compare::Comparison,
    limiter::Limiter,
    load::{Client, Traffic},
    report::Report,
    rules::Rules,
    stage::Scene,
    upstream::LARGE_BODY,
};

const EMPTY_GRPC_MESSAGE: [u8; 5] = [0; 5];

pub async fn run(options: &Options, report: &mut Report) -> Result<()> {
    let h2load = |http2, path: &str, body: &[u8]| Traffic {
        client: Client::H2load { http2, body: body.to_vec() },
        path: format!("{path}?user=#"),
        ..Traffic::with_keys(1_000)
    };
    let browser = (0..20).fold(Traffic::default(), |traffic, index| {
        traffic.header(format!("x-browser-{index}: {}", "v".repeat(100)))
    });
    let grpc = h2load(true, "/shop.Orders/Get", &EMPTY_GRPC_MESSAGE)
        .header("content-type: application/grpc");
    let scenes = [
        ("HTTP/2", "query:user", h2load(true, "/api/orders", &[])),
        ("gRPC", "query:user", grpc),
        ("1 MB uploads", "query:user", h2load(false, "/upload", &vec![0; LARGE_BODY])),
        ("1 MB downloads", "query:user", h2load(false, "/download", &[])),
        ("2 kB of request headers", "header:x-api-key", browser),
    ]
    .map(|(name, key, traffic)| {
        let rules = Rules::one(json!({"key": key})).headers("ietf");
        Scene::new(format!("Bare Envoy, {name}"), traffic).row(format!("Penstock, {name}"), rules)
    });
    Comparison::new(10, scenes.into()).run(options).await?.tabulate(report);

    let hot = Scene::new("Bare Envoy, 8 workers", Traffic::with_keys(1))
        .row("local_ratelimit, one hot key", Limiter::Native { path_rules: 0, max_keys: 10 })
        .row("Floor filter, one hot key", Limiter::Floor { lean: false })
        .row("Penstock, one hot key", Rules::one(json!({})));
    let comparison = Comparison { workers: 8, ..Comparison::new(10, vec![hot]) };
    comparison.run(options).await?.tabulate(report);
    Ok(())
}
