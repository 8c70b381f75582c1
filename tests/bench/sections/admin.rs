//! The server under a thousand proxies.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use penstock_protocol::{
    api::{Series, Session},
    sync::Counts,
};
use penstock_tests::{ADMIN_TOKEN, Server, client, wait_until};
use reqwest::Method;
use tokio::time::sleep;

use super::routes::time_request;
use crate::{
    Options,
    report::{Report, Target},
    rules::Rules,
    simulated::{SimulatedProxies, copy_keys_to_the_past, report_the_past},
    stats::{figure, median, quantile},
    usage,
};

const PROXIES: usize = 1_000;
const RULES: usize = 100;
const CHARTS: &[&str] =
    &["/series?", "/series?rule=rule&", "/activity?", "/keys?", "/keys?rule=rule&"];
const RANGES: &[(&str, u64)] =
    &[("5 minutes", 300), ("1 hour", 3_600), ("1 day", 86_400), ("30 days", 30 * 86_400)];

pub async fn run(options: &Options, report: &mut Report) -> Result<()> {
    let (server, rules) = (Server::start().await, Rules::for_hosts(RULES));
    server.save_rules(&rules.file("rule").to_string()).await;
    let names = rules.names("rule");
    report_the_past(&server, PROXIES, &names, Duration::from_hours(30 * 24)).await;
    let month: Series<Counts> = server.get("/series?rule=rule&range_ms=2592000000").await;
    ensure!(month.points.iter().flatten().count() > 350, "the charts have no past");
    let mut proxies = SimulatedProxies::start(&server, PROXIES, names).await;
    let pid = server.process.pid();
    eprintln!("(the server is process {pid})");

    let (cpu, answered, started) = (usage::cpu(pid), proxies.answered(), Instant::now());
    sleep(Duration::from_millis(options.round_millis.unwrap_or(10_000))).await;
    let cores = (usage::cpu(pid) - cpu).div_duration_f64(started.elapsed());
    let reports = (proxies.answered() - answered) as f64 / started.elapsed().as_secs_f64();
    ensure!(reports > 0.8 * PROXIES as f64, "only {reports:.0} reports a second were answered");

    ensure!(copy_keys_to_the_past(&server)? > 50_000, "the keys have no past");
    let (mut lines, mut slowest_chart) = (Vec::new(), 0.0_f64);
    for chart in CHARTS {
        let mut line = vec![format!("`GET {}`", chart.trim_end_matches(['?', '&']))];
        for (_, seconds) in RANGES {
            let path = format!("{chart}range_ms={}", seconds * 1_000);
            let mut times = Vec::new();
            for _ in 0..options.rounds.unwrap_or(9) {
                times.push(time_request(server.api(Method::GET, &path)).await?);
            }
            let slowest = quantile(&times, 1.0);
            slowest_chart = slowest_chart.max(slowest);
            line.push(format!("{} ({})", figure(median(&times)), figure(slowest)));
        }
        lines.push(line);
    }
    let listing = time_request(server.api(Method::GET, "/proxies")).await?;
    let scrape =
        time_request(client().get(server.url("/metrics")).bearer_auth(ADMIN_TOKEN)).await?;

    let started = Instant::now();
    server.save_rules(&rules.headers("both").file("rule").to_string()).await;
    wait_until("every proxy to apply an edit", async || {
        let fleet = server.get::<Session>("/session").await.fleet;
        (fleet.live as usize, fleet.behind) == (PROXIES, 0)
    })
    .await;
    let rollout = started.elapsed().as_secs_f64() * 1e3;
    let memory = usage::memory(pid) as f64 / 1e6;
    ensure!(proxies.all_running(), "the server failed a proxy's call");

    let [reports, listing, scrape, rollout] = [reports, listing, scrape, rollout].map(figure);
    report.note(format!(
        "1,000 simulated proxies in 4 groups, each with traffic on {RULES} rules and as many keys \
         as the server asks for: {reports} reports a second. Under that load, listing the proxies \
         takes {listing} ms and a scrape {scrape} ms, and all confirm an edit within {rollout} ms. \
         Chart queries, over 30 days of counts and a day of keys, in median (and slowest) \
         milliseconds:"
    ));
    let header: Vec<_> = [""].into_iter().chain(RANGES.iter().map(|(name, _)| *name)).collect();
    report.table(&header, lines);
    let work = |what| format!("Admin API under 1,000 proxies: {what}");
    report.target(Target::at_most(work("CPU"), cores, 1.0, "cores"));
    report.target(Target::at_most(work("memory"), memory, 500.0, "MB"));
    report.target(Target::at_most(work("slowest chart query"), slowest_chart, 100.0, "ms"));
    Ok(())
}
