//! `make bench`: times Penstock beside its peers on real Envoy. docs/performance.md has the method.

mod compare;
mod config;
mod limiter;
mod load;
mod machine;
mod page;
mod plot;
mod report;
mod rules;
mod sections;
mod simulated;
mod stage;
mod stats;
mod upstream;

use std::{panic::AssertUnwindSafe, path::PathBuf, time::Instant};

use anyhow::{Result, anyhow, ensure};
use clap::{Parser, ValueEnum};
use futures_util::FutureExt;
use penstock_tests::usage;

use crate::{
    page::Page,
    report::{Report, Target},
    sections::Section,
};

/// Times Penstock beside its peers on real Envoy.
#[derive(Parser)]
pub struct Options {
    /// The sections to run [default: all]
    sections: Vec<Section>,
    /// Time only the rows whose name contains one of these, and their baselines
    #[arg(long, value_delimiter = ',', requires = "sections")]
    pub rows: Vec<String>,
    /// How many rounds each row gets [default: the section's own]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    pub rounds: Option<u32>,
    /// The length of a round. Long ones suit a profiler [default: the section's own]
    #[arg(long)]
    pub round_millis: Option<u64>,
    /// Put the figures in docs/performance.md
    #[arg(long, conflicts_with = "rows")]
    write: bool,
    /// Limitador's server. Without it, its rows and the fleet targets are left out
    #[arg(long, env = "LIMITADOR_BIN")]
    pub limitador: Option<PathBuf>,
}

impl Options {
    pub fn wants(&self, row: &str) -> bool {
        let row = row.to_lowercase();
        self.rows.is_empty() || self.rows.iter().any(|part| row.contains(&part.to_lowercase()))
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    let is_partial = !options.sections.is_empty();
    let sections = if is_partial { &options.sections } else { Section::value_variants() };
    let mut page = options.write.then(Page::open).transpose()?;
    let machine = machine::describe()?;
    println!("{machine}\n");

    let (mut targets, mut failed) = (Vec::new(), Vec::new());
    for section in sections {
        let (name, started) = (section.name(), Instant::now());
        println!("## {name}\n");
        let mut report = Report::default();
        // The harness panics. One section's failure should not cost the others' figures.
        let outcome = AssertUnwindSafe(section.run(&options, &mut report)).catch_unwind().await;
        if let Err(error) = outcome.unwrap_or_else(|_| Err(anyhow!("see above"))) {
            eprintln!("{name} failed: {error:#}\n");
            failed.push(name);
            continue;
        }
        print!("{}", report.markdown);
        eprintln!("({name} took {} s)\n", started.elapsed().as_secs());
        if let Some(page) = &mut page {
            page.set_section(&name, &report)?;
        }
        targets.append(&mut report.targets);
    }

    if !targets.is_empty() {
        println!(
            "## targets\n\n{}",
            report::table(Target::HEADER, targets.iter().map(Target::line))
        );
    }
    if let Some(page) = &mut page {
        page.set_targets(&targets, is_partial)?;
        page.set("machine", &machine)?;
    }
    ensure!(failed.is_empty(), "these sections failed: {}", failed.join(", "));
    Ok(())
}
