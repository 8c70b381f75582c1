//! What it takes to put a large rule file in force on a running Envoy.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use penstock_tests::{Envoy, Fetch, PATIENCE, Server};
use serde_json::json;

use crate::{Options, report::Report, rules::Rules, stats::figure, usage};

pub async fn run(options: &Options, report: &mut Report) -> Result<()> {
    let files = [
        ("Loading 100 rules", Rules::for_hosts(100)),
        ("Loading 4,999 rules", Rules::for_hosts(4_999)),
        ("Loading 100,000 overrides by key", Rules::overrides_by_key()),
        ("Loading 100,000 overrides by address range", Rules::overrides_by_range()),
    ];
    let mut lines = Vec::new();
    for (name, rules) in files.into_iter().filter(|(name, _)| options.wants(name)) {
        let server = Server::start().await;
        let envoy = Envoy::with("{}").server(&server).workers(1).start().await;
        put_in_force(&server, &envoy, &Rules::for_hosts(1), "/first").await?;

        let memory = || usage::memory(envoy.process.pid()) as f64;
        let before = memory();
        let loading = put_in_force(&server, &envoy, &rules, "/second").await?;
        let bytes = [rules.file("rule").to_string().len() as f64, memory() - before];
        // A proxy takes no news until its workers have had time for the last.
        tokio::time::sleep(Duration::from_secs(2)).await;
        let [_, editing @ ..] = put_in_force(&server, &envoy, &rules, "/third").await?;
        let figures = bytes.map(|bytes| bytes / 1e6).into_iter().chain(loading).chain(editing);
        lines.push([name.to_owned()].into_iter().chain(figures.map(figure)).collect());
    }
    let header = [
        "",
        "File, MB",
        "Added memory, MB",
        "Saved, ms",
        "In force, ms",
        "Slowest request, ms",
        "Then another rule's edit: in force, ms",
        "Slowest request, ms",
    ];
    report.table(&header, lines);
    Ok(())
}

/// Saves the rules with one more that blocks `path`, which shows when they are in force. Returns
/// the milliseconds until they are saved, until they are in force, and of the slowest request.
async fn put_in_force(
    server: &Server,
    envoy: &Envoy,
    rules: &Rules,
    path: &str,
) -> Result<[f64; 3]> {
    let mut file = rules.file("rule");
    if let Some(rules) = file["rules"].as_array_mut() {
        rules.push(json!({"name": "tripwire", "match": {"paths": path}, "limit": 0}));
    }
    let (file, started) = (file.to_string(), Instant::now());
    let save = async {
        server.save_rules(&file).await;
        started.elapsed()
    };
    let (saved, slowest) = tokio::join!(save, until_refused(envoy, path));
    Ok([saved, started.elapsed(), slowest?].map(|time| time.as_secs_f64() * 1e3))
}

/// Returns the time that the slowest request took.
async fn until_refused(envoy: &Envoy, path: &str) -> Result<Duration> {
    let (started, mut slowest) = (Instant::now(), Duration::ZERO);
    loop {
        let sent = Instant::now();
        let status = envoy.get(path).status().await;
        slowest = slowest.max(sent.elapsed());
        if status == 429 {
            return Ok(slowest);
        }
        ensure!(status == 200 && started.elapsed() < PATIENCE, "the rules never came into force");
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}
