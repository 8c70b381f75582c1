//! How long a saved rule takes to be in force on every worker.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use penstock_tests::{Envoy, Fetch, PATIENCE, Server, client};
use reqwest::{Client, Method};
use serde_json::json;
use tokio::time::sleep;

use crate::{
    Options,
    report::{Report, Target},
    rules::Rules,
    stats::{figure, quantile},
};

const WORKERS: usize = 8;
const POLL_INTERVAL: Duration = Duration::from_millis(2);

pub async fn run(options: &Options, report: &mut Report) -> Result<()> {
    let mut lines = Vec::new();
    for (name, rules, edits) in [("100 rules", 100, 200), ("5,000 rules", 5_000, 10)] {
        if !options.wants(name) {
            continue;
        }
        let edits = options.rounds.unwrap_or(edits);
        let times = time_edits(rules, edits).await?;
        let figures = [
            f64::from(edits),
            quantile(&times, 0.5),
            quantile(&times, 0.99),
            quantile(&times, 1.0),
        ];
        lines.push([name.to_owned()].into_iter().chain(figures.map(figure)).collect());
        if rules == 100 {
            let work = "A saved rule in force on every worker, p99";
            report.target(Target::at_most(work, figures[2], 250.0, "ms"));
        }
    }
    report.note(format!(
        "From sending an edit of one rule to the server until each of Envoy's {WORKERS} workers \
         answers a request by it. Edits come after random pauses."
    ));
    report.table(&["", "Edits", "Median, ms", "p99, ms", "Slowest, ms"], lines);
    Ok(())
}

async fn time_edits(rules: usize, edits: u32) -> Result<Vec<f64>> {
    let server = Server::start().await;
    let mut file = Rules::for_hosts(rules).file("probe");
    let probe = |edit: u32| json!({"name": "probe", "limit": 0, "response": {"body": format!("edit {edit}")}});
    file["rules"][rules - 1] = probe(0);
    server.save_rules(&file.to_string()).await;
    let envoy = Envoy::with("rules: []").server(&server).workers(WORKERS).start().await;

    // Envoy deals open connections evenly, so each of these keeps a worker of its own.
    let connections: Vec<_> = (0..WORKERS).map(|_| client()).collect();
    let in_force = |edit| {
        try_join_all(
            connections
                .iter()
                .map(|connection| until_answered_by(&envoy, connection, edit))
                .collect::<Vec<_>>(),
        )
    };
    in_force(0).await?;
    let stats = envoy.admin(r"/stats?filter=^listener\.1.*worker_.*downstream_cx_active").await;
    let busy = stats.lines().filter(|line| !line.ends_with(": 0")).count();
    ensure!(busy == WORKERS, "only {busy} workers have a connection:\n{stats}");

    let mut random = fastrand::Rng::with_seed(1);
    let mut times = Vec::new();
    for edit in 1..=edits {
        sleep(Duration::from_millis(random.u64(..100))).await;
        let started = Instant::now();
        server.api(Method::PATCH, "/rules/probe").json(&probe(edit)).reply().await.success();
        in_force(edit).await?;
        times.push(started.elapsed().as_secs_f64() * 1e3);
    }
    Ok(times)
}

async fn until_answered_by(envoy: &Envoy, connection: &Client, edit: u32) -> Result<()> {
    let started = Instant::now();
    while connection.get(envoy.url("/")).reply().await.body != format!("edit {edit}") {
        ensure!(started.elapsed() < PATIENCE, "edit {edit} never came into force");
        sleep(POLL_INTERVAL).await;
    }
    Ok(())
}
