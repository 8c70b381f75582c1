//! Every algorithm, and what a rule can do besides.

use anyhow::Result;
use serde_json::json;

use crate::{
    Options, compare::Comparison, load::Traffic, report::Report, rules::Rules, stage::Scene,
};

pub async fn run(options: &Options, report: &mut Report) -> Result<()> {
    let algorithm = |name, limit| json!({"algorithm": name, "limit": limit});
    let calendar = json!({"limit": "1000000/month", "scope": "proxy", "timezone": "Europe/Paris"});
    let adaptive = json!({"controller": "aimd", "target": {"latency_p95": "5s"}});
    let rows = [
        ("`token_bucket`", json!({})),
        ("`leaky_bucket`", algorithm("leaky_bucket", "100/s")),
        ("`fixed_window`", algorithm("fixed_window", "1000000/hour")),
        ("`fixed_window`, a calendar month", calendar),
        ("`sliding_window`", algorithm("sliding_window", "1000000/hour")),
        ("`sliding_log`", algorithm("sliding_log", "1000/min")),
        ("`concurrency`", algorithm("concurrency", "100")),
        ("`mode: shadow`", json!({"mode": "shadow"})),
        ("`ban`", json!({"ban": "15m"})),
        ("`count`, given back each time", json!({"count": {"status": [401]}})),
        ("`cost` from a request header", json!({"cost": {"from": "header:x-cost"}})),
        (
            "`cost` from a response header",
            json!({"cost": {"from": "response_header:content-length"}}),
        ),
        ("`adaptive`", json!({"key": [], "limit": "1000000/s", "adaptive": adaptive})),
    ];
    let scene = Scene::new("Bare Envoy", Traffic::default().header("x-cost: 3"));
    let scene = rows.into_iter().fold(scene, |all, (name, rule)| all.row(name, Rules::one(rule)));
    Comparison::new(10, vec![scene]).run(options).await?.tabulate(report);
    Ok(())
}
