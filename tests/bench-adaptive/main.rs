//! The benchmark of adaptive limits, on real Envoy. An upstream of finite capacity is offered three
//! times that; its capacity halves, and later comes back.

mod figures;
mod load;
#[path = "../bench/machine.rs"]
mod machine;
mod plot;
mod scenario;
mod upstream;

use anyhow::{Result, ensure};
use clap::Parser;
use futures_util::future::join_all;
use penstock_tests::repository;

use crate::scenario::{Limiter, Pace, Scenario};

/// Prints a table for each upstream, and draws plots into docs/images. Takes about 20 minutes.
#[derive(Parser)]
struct Options {
    /// Only this upstream: 5 or 500
    #[arg(long, value_name = "MS")]
    upstream: Option<u64>,
    /// Only this number of proxies: 1 or 4
    #[arg(long)]
    proxies: Option<usize>,
    /// Only these limiters. No plot is drawn
    limiters: Vec<Limiter>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    allow_many_connections()?;
    println!("{}", machine::describe()?);
    for pace in [Pace::QUICK, Pace::SLOW] {
        if options.upstream.is_none_or(|wanted| wanted == pace.service_ms) {
            measure(pace, &options).await?;
        }
    }
    Ok(())
}

async fn measure(pace: Pace, options: &Options) -> Result<()> {
    let fleets = options.proxies.map_or(vec![1, 4], |proxies| vec![proxies]);
    let limiters = if options.limiters.is_empty() { pace.limiters } else { &options.limiters };
    let scenarios = fleets.iter().flat_map(|&proxies| {
        limiters.iter().map(move |&limiter| Scenario { pace, proxies, limiter })
    });
    let unloaded_p95 = scenario::unloaded_p95(pace).await;
    println!("\n{}", figures::heading(pace, unloaded_p95));

    let mut runs = Vec::new();
    for group in scenarios.collect::<Vec<_>>().chunks(pace.side_by_side) {
        let (_envoys, stages) = scenario::set_up(group).await;
        for run in join_all(stages.iter().map(|stage| stage.run())).await {
            println!("{}", figures::row(&run, unloaded_p95));
            runs.push(run);
        }
    }
    for proxies in fleets.into_iter().filter(|_| options.limiters.is_empty()) {
        let name = format!("docs/images/adaptive-{}ms-{proxies}.svg", pace.service_ms);
        let shown: Vec<_> = runs.iter().filter(|run| run.scenario.proxies == proxies).collect();
        plot::draw(&repository().join(name), pace, &shown)?;
    }
    Ok(())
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
