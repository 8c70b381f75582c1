//! What a quota call costs in the service and in Redis, with no Envoy. docs/fleet.md sizes by it.

use anyhow::{Context, Result, ensure};
use penstock_protocol::{
    Fingerprint,
    quota::{Ask, Call, Quota, Step, Take},
};
use penstock_tests::{Server, Valkey, send_many, usage};
use reqwest::Method;

use crate::{Options, report::Report, stats::figure};

/// Its name, the asks in a call, the calls, and whether the row before has just used the same keys.
const ROWS: [(&str, usize, usize, bool); 5] = [
    ("1 ask on a new bucket", 1, 20_000, false),
    ("1 ask on a live bucket", 1, 20_000, true),
    ("16 asks on new buckets", 16, 5_000, false),
    ("16 asks on live buckets", 16, 5_000, true),
    ("256 asks on new buckets", 256, 1_000, false),
];
const CONNECTIONS: usize = 32;
const DAY: u64 = 86_400_000_000;

pub async fn run(options: &Options, report: &mut Report) -> Result<()> {
    if !options.wants("quota calls") {
        return Ok(());
    }
    let valkey = Valkey::start().await;
    let args = ["--quota-only", "--redis", &valkey.url(), "--redis-timeout", "10s"];
    let service = Server::setup().args(args).start().await;
    let cpu = || [service.process.pid(), valkey.process.pid()].map(usage::cpu);
    send(&service, 0, 1, 1_000).await?;
    let (memory, buckets) = footprint(&valkey)?;

    let (mut rows, mut counter) = (Vec::new(), 0);
    for (name, asks, calls, is_live) in ROWS {
        counter += u64::from(!is_live);
        let before = cpu();
        send(&service, counter, asks, calls).await?;
        let after = cpu();
        let micros =
            [0, 1].map(|side| (after[side] - before[side]).as_secs_f64() * 1e6 / calls as f64);
        let mut row = vec![name.to_owned()];
        row.extend(micros.map(|micros| format!("{micros:.1}")));
        row.extend(micros.map(|micros| figure((asks as f64 * 1e3 / micros).round() * 1e3)));
        rows.push(row);
    }
    let failed = service.metric("penstock_quota_store_failed_asks_total", &[]).await;
    ensure!(failed == 0.0, "{failed} asks failed");

    let header = [
        "A quota call of",
        "Service, µs",
        "Redis, µs",
        "Asks/s, service core",
        "Asks/s, Redis core",
    ];
    report.table(&header, rows);
    let after = footprint(&valkey)?;
    report.note(format!(
        "CPU time for each call, from {CONNECTIONS} connections to a `--quota-only` replica, with no \
         Envoy. Each ask takes from a token bucket. A live bucket takes {} bytes of Redis's memory.",
        (after.0 - memory) / (after.1 - buckets)
    ));
    Ok(())
}

/// Every ask has a key of its own, whose bucket outlasts the run.
async fn send(service: &Server, counter: u64, asks: usize, calls: usize) -> Result<()> {
    let quota = Quota { counter, count: 10, capacity: 10, period: DAY, ..Quota::default() };
    let take = Step::Take(Take { cost: 1, ..Take::default() });
    let tally = send_many(calls, CONNECTIONS, |number| {
        let keys = number * asks..(number + 1) * asks;
        let asks = keys.map(|key| Ask(0, Fingerprint(key as u128), take)).collect();
        service.api(Method::POST, "/quota").json(&Call { quotas: vec![quota.clone()], asks })
    })
    .await;
    ensure!(tally.of(200) == calls, "{tally:?}");
    Ok(())
}

/// The bytes in use, and the buckets.
fn footprint(valkey: &Valkey) -> Result<(u64, u64)> {
    let info = valkey.run(&["INFO", "memory"]);
    let used = info.lines().find_map(|line| line.strip_prefix("used_memory:"));
    Ok((used.context("no used_memory")?.parse()?, valkey.run(&["DBSIZE"]).parse()?))
}
