//! Proxy rules beside the floor filter and Envoy's own limiter.

use std::fs;

use anyhow::Result;
use serde_json::json;

use crate::{
    Options,
    compare::{Comparison, Figures},
    config::path_of_rule,
    limiter::Limiter,
    load::Traffic,
    report::{Report, Target},
    rules::{Rules, rule},
    stage::Scene,
};

const FLOOR: &str = "Floor filter";
const LEAN_FLOOR: &str = "Floor filter, only the needed exports";
const NO_HEADERS: &str = "Penstock, 1 rule, no headers";
const HEADERS: &str = "Penstock, 1 rule, default headers";
const NATIVE_MANY: &str = "local_ratelimit, 1,000 path rules";
const MANY: &str = "Penstock, 1,000 path rules";
const FLOOD: &str = "Penstock, a blocked client's flood";

pub async fn run(options: &Options, report: &mut Report) -> Result<()> {
    let path_rules = (0..1_000).map(|index| rule(json!({"match": {"paths": path_of_rule(index)}})));
    let traffic = Traffic { path: path_of_rule(999), ..Traffic::default() };
    let allowed = Scene::new("Bare Envoy", traffic)
        .row("local_ratelimit, 1 rule", Limiter::Native { path_rules: 0, max_keys: 10_000 })
        .row(LEAN_FLOOR, Limiter::Floor { lean: true })
        .row(FLOOR, Limiter::Floor { lean: false })
        .row(NO_HEADERS, Rules::one(json!({})).managed())
        .row(HEADERS, Rules::one(json!({})).headers("ietf").managed())
        .row(NATIVE_MANY, Limiter::Native { path_rules: 1_000, max_keys: 10_000 })
        .row(MANY, Rules::many(path_rules).managed());
    let blocking = Rules::one(json!({"limit": "10/hour", "burst": 10})).headers("ietf");
    let flood = Scene::refusing("Bare Envoy, answering 429", Traffic::with_keys(1))
        .row(FLOOD, blocking.managed());

    let results = Comparison::new(60, vec![allowed, flood]).run(options).await?;
    results.tabulate(report);
    results.plot(report);

    let ratios = [NO_HEADERS, HEADERS].into_iter().filter_map(|row| {
        let ratio = |floor| Some(format!("{:.2}", results.ratio(row, floor, Figures::added)?));
        Some(vec![row.to_owned(), ratio(FLOOR)?, ratio(LEAN_FLOOR)?])
    });
    report.table(&["Added CPU, divided by that of", FLOOR, LEAN_FLOOR], ratios.collect());

    for (work, row, other, bound, unit) in [
        ("1 proxy rule, `headers: none`", NO_HEADERS, FLOOR, 1.15, "× the floor's"),
        ("1 proxy rule, default headers", HEADERS, FLOOR, 1.4, "× the floor's"),
        ("1,000 path rules", MANY, NATIVE_MANY, 0.25, "× local_ratelimit's"),
    ] {
        if let Some(ratio) = results.ratio(row, other, Figures::added) {
            report.target(Target::at_most(format!("{work}: added CPU"), ratio, bound, unit));
        }
    }
    if let Some(ratio) = results.ratio(FLOOD, HEADERS, Figures::cpu) {
        let work = "A blocked client's flood: CPU";
        report.target(Target::at_most(work, ratio, 1.0, "× an allowed request's"));
    }
    let megabytes = fs::metadata(penstock_tests::filter_module())?.len() as f64 / 1e6;
    report.target(Target::at_most("The filter module's size", megabytes, 1.5, "MB"));
    Ok(())
}
