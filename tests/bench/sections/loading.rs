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
        let envoy = Envoy::with("{}").server(&server).start().await;
        server.save_rules(&with_tripwire(Rules::for_hosts(1), "/first")).await;
        until_refused(&envoy, "/first").await?;

        let file = with_tripwire(rules, "/second");
        let (memory, started) = (usage::memory(envoy.process.pid()) as f64, Instant::now());
        let save = async {
            server.save_rules(&file).await;
            started.elapsed()
        };
        let (saved, slowest) = tokio::join!(save, until_refused(&envoy, "/second"));
        let millis = [saved, started.elapsed(), slowest?].map(|time| time.as_secs_f64() * 1e3);
        let bytes = [file.len() as f64, usage::memory(envoy.process.pid()) as f64 - memory];
        let figures = bytes.map(|bytes| bytes / 1e6).into_iter().chain(millis).map(figure);
        lines.push([name.to_owned()].into_iter().chain(figures).collect());
    }
    let header =
        ["", "File, MB", "Added memory, MB", "Saved, ms", "In force, ms", "Slowest request, ms"];
    report.table(&header, lines);
    Ok(())
}

/// Adds a rule that blocks `path`, which shows when the file is in force.
fn with_tripwire(rules: Rules, path: &str) -> String {
    let mut file = rules.file("rule");
    if let Some(rules) = file["rules"].as_array_mut() {
        rules.push(json!({"name": "tripwire", "match": {"paths": path}, "limit": 0}));
    }
    file.to_string()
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
