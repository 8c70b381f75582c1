//! Header styles, and many or costly rules.

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    Options,
    compare::Comparison,
    load::Traffic,
    report::Report,
    rules::{Rules, rule},
    stage::Scene,
};

pub async fn run(options: &Options, report: &mut Report) -> Result<()> {
    let mut scene = Scene::new("Bare Envoy", Traffic::default().header("x-forwarded-for: 10.0.#"));
    for style in ["none", "ietf", "x-ratelimit", "both"] {
        scene = scene.row(format!("`headers: {style}`"), Rules::one(json!({})).headers(style));
    }
    let when = |condition: Value| rule(json!({"match": condition}));
    let agent = |pattern: &str| when(json!({"headers": {"user-agent": {"regex": pattern}}}));
    let accept = |kind: &str| when(json!({"headers": {"accept": kind}}));
    let ours = || agent("[a-z]+/[0-9]+\\.[0-9]+");
    let crawlers = (0..20).map(|index| agent(&format!("(?i).*crawler{index}/[0-9.]+.*")));
    let kinds = (1..1_000).map(|index| accept(&format!("application/v{index}")));
    let five = || Rules::many((0..5).map(|_| rule(json!({}))));
    let scene = scene
        .row("Five matching rules", five())
        .row("Five matching rules, `headers: ietf`", five().headers("ietf"))
        .row("A regex", Rules::many([ours()]))
        .row("21 regexes, one matching", Rules::many(crawlers.chain([ours()])))
        .row("5,000 host rules", Rules::for_hosts(5_000))
        .row("1,000 header rules", Rules::many(kinds.chain([accept("*/*")])))
        .row("100,000 overrides by key", Rules::overrides_by_key())
        .row("100,000 overrides by address range", Rules::overrides_by_range());
    Comparison::new(10, vec![scene]).run(options).await?.tabulate(report);
    Ok(())
}
