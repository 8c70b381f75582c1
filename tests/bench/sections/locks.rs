//! Shared-data operations for each request. Each takes the one lock that all of Envoy's workers
//! share. They are counted on the engine's own workers, in memory and on virtual time.

use anyhow::{Result, ensure};
use penstock_engine::{
    testing::{Describe, World, get},
    time::{Micros, SECOND},
};
use serde_json::json;

use crate::{
    Options,
    report::{Report, Target},
    rules::{Rules, rule},
};

const WORKERS: usize = 4;
const REQUESTS: u64 = 20_000;
const KEYS: u64 = 100;
/// 20,000 requests a second.
const GAP: Micros = 50;
const FLOOD: &str = "A blocked client's flood";

pub async fn run(options: &Options, report: &mut Report) -> Result<()> {
    let algorithm = |name, limit| Rules::one(json!({"algorithm": name, "limit": limit}));
    let fleet =
        |limit, exact| Rules::one(json!({"scope": "fleet", "limit": limit, "exact": exact}));
    let rows = [
        ("No rule matches", Rules::one(json!({"match": {"paths": "/other"}})), true),
        ("A bucket or a window", Rules::one(json!({})), true),
        ("Five matching rules", Rules::many((0..5).map(|_| rule(json!({})))), true),
        ("`count`, given back", Rules::one(json!({"count": {"status": [401]}})), true),
        ("`sliding_log`", algorithm("sliding_log", "1000/s"), true),
        ("`concurrency`", algorithm("concurrency", "100"), true),
        ("A fleet rule, from leases", fleet("1000000/min", false), true),
        ("A fleet rule, `exact`", fleet("1000000/min", true), true),
        (FLOOD, Rules::one(json!({"limit": "10/hour"})), false),
    ];
    let mut lines = Vec::new();
    for (name, rules, passes) in rows.into_iter().filter(|(name, ..)| options.wants(name)) {
        let (reads, writes) = count(&rules, passes)?;
        let [reads_each, writes_each] =
            [reads, writes].map(|all| format!("{:.2}", all as f64 / REQUESTS as f64));
        lines.push(vec![name.to_owned(), reads_each, writes_each]);
        if name == FLOOD {
            let work = format!("{FLOOD}: shared-data writes");
            report.target(Target::at_most(work, writes as f64, 0.0, "in 20,000 requests"));
        }
    }
    report.table(&["", "Reads", "Writes"], lines);
    Ok(())
}

/// The reads and writes of the second of two equal runs, timers and reports included.
fn count(rules: &Rules, passes: bool) -> Result<(u64, u64)> {
    let mut config = rules.file("rule");
    if config["rules"][0]["scope"] == "fleet" {
        config["admin"] = json!({"cluster": "penstock"});
    }
    let mut world = World::new(1);
    let proxy = world.start(&config.to_string(), WORKERS);
    world.advance(SECOND);
    let mut run = || {
        let (reads, writes) = (&proxy.memory.reads, &proxy.memory.writes);
        let (read, written) = (reads.get(), writes.get());
        let mut passed = 0;
        for number in 0..REQUESTS {
            let request = get("/").with("x-api-key", &format!("key-{}", number % KEYS));
            let lane = proxy.lanes[fastrand::usize(..WORKERS)];
            passed += u64::from(world.exchange(lane, &request, "200").passed());
            world.advance(GAP);
        }
        (passed, reads.get() - read, writes.get() - written)
    };
    run();
    let (passed, reads, writes) = run();
    ensure!(passed == if passes { REQUESTS } else { 0 }, "{passed} of {REQUESTS} requests passed");
    Ok((reads, writes))
}
