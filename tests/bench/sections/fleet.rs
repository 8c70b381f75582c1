//! Fleet rules beside Limitador, which Envoy's ratelimit filter asks about every request.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    Options,
    compare::{Comparison, Figures},
    limiter::Limiter,
    load::Traffic,
    report::{Report, Target},
    rules::{Rules, Store},
    stage::Scene,
};

const BUSY: &str = "busy keys";
const OVER: &str = "keys over the limit";
const NEW: &str = "every key new";
const PENSTOCK: &str = "Penstock + Redis";
const LIMITADOR: &str = "Limitador + Redis";
const ROOMY: u64 = 1_000_000;
const TIGHT: u64 = 600;

pub async fn run(options: &Options, report: &mut Report) -> Result<()> {
    let under = |more| penstock(ROOMY, "deny", more);
    let busy = Scene::new("Bare Envoy, 100 keys", Traffic::with_keys(100))
        .row(name(PENSTOCK, BUSY), under(json!({})).on(Store::Redis))
        .row(name("Penstock, embedded", BUSY), under(json!({})).managed())
        .row(name("Penstock + Redis, exact", BUSY), under(json!({"exact": true})).on(Store::Redis))
        .row(name(LIMITADOR, BUSY), limitador("redis", ROOMY))
        .row(name("Limitador + Redis, cached", BUSY), limitador("redis_cached", ROOMY))
        .row(name("Limitador, memory", BUSY), limitador("memory", ROOMY));
    let over = Scene::refusing("Bare Envoy, answering 429", Traffic::with_keys(10))
        .row(name(PENSTOCK, OVER), penstock(TIGHT, "allow", json!({})).on(Store::Redis))
        .row(name(LIMITADOR, OVER), limitador("redis", TIGHT));
    let new = Scene::new("Bare Envoy, new keys", Traffic::with_keys(1 << 40))
        .row(name(PENSTOCK, NEW), penstock(TIGHT, "deny", json!({})).on(Store::Redis))
        .row(name("Penstock, embedded", NEW), penstock(TIGHT, "deny", json!({})).managed())
        .row(name(LIMITADOR, NEW), limitador("redis", TIGHT));

    let comparison = Comparison {
        round: Duration::from_millis(450),
        lead_in: Duration::from_millis(150),
        ..Comparison::new(24, vec![busy, over, new])
    };
    let results = comparison.run(options).await?;
    results.tabulate(report);
    results.plot(report);
    if options.limitador.is_none() {
        report.note("Limitador was not timed: `LIMITADOR_BIN` names no server.");
    }

    let unit = "× Limitador's";
    for (keys, cpu_share, speed_up) in
        [(BUSY, 1.0 / 8.0, Some(2.0)), (OVER, 1.0 / 8.0, Some(2.0)), (NEW, 1.0 / 3.0, None)]
    {
        let ratio = |read| results.ratio(&name(PENSTOCK, keys), &name(LIMITADOR, keys), read);
        let work = |what| format!("Fleet rule on Redis, {keys}: {what}");
        if let Some(ratio) = ratio(Figures::added) {
            report.target(Target::at_most(work("added CPU"), ratio, cpu_share, unit));
        }
        if let Some((ratio, speed_up)) = ratio(Figures::throughput).zip(speed_up) {
            report.target(Target::at_least(work("throughput"), ratio, speed_up, unit));
        }
    }
    super::quota_calls::run(options, report).await
}

fn name(limiter: &str, keys: &str) -> String {
    format!("{limiter}: {keys}")
}

/// `on_outage` is the opposite of what the row expects, so that an outage fails the run.
fn penstock(per_minute: u64, on_outage: &str, mut rule: Value) -> Rules {
    rule["scope"] = json!("fleet");
    rule["limit"] = json!(format!("{per_minute}/min"));
    rule["on_outage"] = json!(on_outage);
    Rules::one(rule)
}

fn limitador(storage: &'static str, per_minute: u64) -> Limiter {
    Limiter::Limitador { storage, per_minute }
}
