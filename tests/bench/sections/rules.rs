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

const BROWSER: &str = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 \
    (KHTML, like Gecko) Chrome/131.0.0.0 Safari/537.36";

pub async fn run(options: &Options, report: &mut Report) -> Result<()> {
    let mut scene = Scene::new("Bare Envoy", Traffic::default().header("x-forwarded-for: 10.0.#"));
    for style in ["none", "ietf", "x-ratelimit", "both"] {
        scene = scene.row(format!("`headers: {style}`"), Rules::one(json!({})).headers(style));
    }

    let accept = |kind: &str| when(json!({"headers": {"accept": kind}}));
    let kinds = (1..1_000).map(|index| accept(&format!("application/v{index}")));
    let five = || Rules::many((0..5).map(|_| rule(json!({}))));
    let scene = scene
        .row("Five matching rules", five())
        .row("Five matching rules, `headers: ietf`", five().headers("ietf"))
        .row("5,000 host rules", Rules::for_hosts(5_000))
        .row("1,000 header rules", Rules::many(kinds.chain([accept("*/*")])))
        .row("100,000 overrides by key", Rules::overrides_by_key())
        .row("100,000 overrides by address range", Rules::overrides_by_range());
    let scenes = vec![
        scene,
        regexes("a browser's `user-agent`", BROWSER, 10_000),
        regexes("ever new `user-agent`s", &format!("{BROWSER} #"), 1_000_000),
    ];
    Comparison::new(10, scenes).run(options).await?.tabulate(report);
    Ok(())
}

fn regexes(name: &str, user_agent: &str, keys: u64) -> Scene {
    let mut traffic = Traffic::with_keys(keys);
    traffic.headers[0] = format!("user-agent: {user_agent}");
    let agent = |pattern: &str| when(json!({"headers": {"user-agent": {"regex": pattern}}}));
    let ours = || agent("(?i).*chrome/[0-9.]+.*");
    let crawlers = (0..20).map(|index| agent(&format!("(?i).*crawler{index}/[0-9.]+.*")));
    Scene::new(format!("Bare Envoy, {name}"), traffic)
        .row(format!("A regex on {name}"), Rules::many([ours()]))
        .row(format!("21 regexes on {name}"), Rules::many(crawlers.chain([ours()])))
}

fn when(condition: Value) -> Value {
    rule(json!({"match": condition}))
}
