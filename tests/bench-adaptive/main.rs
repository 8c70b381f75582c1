//! The benchmark of adaptive limits, on real Envoy. An upstream of finite capacity is offered three
//! times that; its capacity halves, and later comes back.

mod figures;
mod load;
#[path = "../bench/machine.rs"]
mod machine;
mod plot;
mod scenario;
mod upstream;

use std::fs;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use futures_util::future::join_all;
use penstock_tests::repository;

use crate::scenario::{Limiter, Pace, Scenario};

const CLOSING: &str = "<!-- /bench -->";

/// Prints a table for each upstream, and rewrites its figures and plots in docs/adaptive.md. Takes
/// about 15 minutes.
#[derive(Parser)]
struct Options {
    /// Only this upstream: 5 or 500
    #[arg(long, value_name = "MS")]
    upstream: Option<u64>,
    /// Only this number of proxies: 1 or 4. The docs are left alone
    #[arg(long)]
    proxies: Option<usize>,
    /// Only these limiters. The docs are left alone
    limiters: Vec<Limiter>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    allow_many_connections()?;
    for pace in [Pace::QUICK, Pace::SLOW] {
        if options.upstream.is_none_or(|wanted| wanted == pace.service_ms) {
            measure(pace, &options).await?;
        }
    }
    Ok(())
}

async fn measure(pace: Pace, options: &Options) -> Result<()> {
    let fleets = options.proxies.map_or(vec![1, 4], |proxies| vec![proxies]);
    let limiters =
        if options.limiters.is_empty() { Limiter::value_variants() } else { &options.limiters };
    let scenarios = fleets.iter().flat_map(|&proxies| {
        limiters.iter().map(move |&limiter| Scenario { pace, proxies, limiter })
    });
    let machine = machine::describe()?;
    let unloaded_p95 = scenario::unloaded_p95(pace).await;
    let mut table = format!("{machine}\n{}", figures::heading(pace, unloaded_p95));
    println!("\nA {} ms upstream. {table}", pace.service_ms);

    let mut runs = Vec::new();
    for group in scenarios.collect::<Vec<_>>().chunks(pace.side_by_side) {
        let (_envoys, stages) = scenario::set_up(group).await;
        for run in join_all(stages.iter().map(|stage| stage.run())).await {
            let row = figures::row(&run, unloaded_p95);
            println!("{row}");
            table += &format!("\n{row}");
            runs.push(run);
        }
    }
    if options.proxies.is_some() || !options.limiters.is_empty() {
        return Ok(());
    }
    rewrite_table(pace, &table)?;
    for proxies in fleets {
        let name = format!("docs/images/adaptive-{}ms-{proxies}.svg", pace.service_ms);
        let shown: Vec<_> = runs.iter().filter(|run| run.scenario.proxies == proxies).collect();
        plot::draw(&repository().join(name), pace, &shown)?;
    }
    Ok(())
}

fn rewrite_table(pace: Pace, table: &str) -> Result<()> {
    let path = repository().join("docs/adaptive.md");
    let (page, opening) =
        (fs::read_to_string(&path)?, format!("<!-- bench:{}ms -->", pace.service_ms));
    let (before, rest) = page.split_once(&opening).context("the table's opening mark")?;
    let (_, after) = rest.split_once(CLOSING).context("the table's closing mark")?;
    Ok(fs::write(path, format!("{before}{opening}\n\n{table}\n\n{CLOSING}{after}"))?)
}

/// Each queued request holds a connection at both of its ends.
fn allow_many_connections() -> Result<()> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls take a pointer to a live `rlimit`, and keep nothing.
    let raised = unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit);
        limit.rlim_cur = limit.rlim_max;
        libc::setrlimit(libc::RLIMIT_NOFILE, &raw const limit) == 0
    };
    ensure!(raised && limit.rlim_cur >= 16_384, "raise `ulimit -Hn` to at least 16384");
    Ok(())
}
