//! The parts of the benchmark. Each has a block of the same name in docs/performance.md.

mod admin;
mod algorithms;
mod dashboard;
mod fleet;
mod keys;
mod loading;
mod locks;
mod memory;
mod propagation;
mod proxy;
mod quota_calls;
mod routes;
mod rules;
mod traffic;

use anyhow::Result;
use clap::ValueEnum;

use crate::{Options, report::Report};

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Section {
    /// Proxy rules beside the floor filter and Envoy's own limiter
    Proxy,
    /// Fleet rules beside Limitador
    Fleet,
    /// Memory for each key, and the longest stall
    Memory,
    /// Shared-data operations for each request
    Locks,
    /// Every algorithm, and what a rule can do besides
    Algorithms,
    /// Every key source
    Keys,
    /// Header styles, and many or costly rules
    Rules,
    /// The time to load large rule files
    Loading,
    /// HTTP/2, gRPC, large bodies and many workers
    Traffic,
    /// The dashboard's size, speed and memory
    Dashboard,
    /// The server under 1,000 simulated proxies
    Admin,
    /// The time until a saved rule is in force
    Propagation,
    /// Each API route and command
    Routes,
}

impl Section {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub async fn run(self, options: &Options, report: &mut Report) -> Result<()> {
        match self {
            Self::Proxy => proxy::run(options, report).await,
            Self::Fleet => fleet::run(options, report).await,
            Self::Algorithms => algorithms::run(options, report).await,
            Self::Rules => rules::run(options, report).await,
            Self::Memory => memory::run(options, report).await,
            Self::Dashboard => dashboard::run(options, report).await,
            Self::Keys => keys::run(options, report).await,
            Self::Loading => loading::run(options, report).await,
            Self::Admin => admin::run(options, report).await,
            Self::Propagation => propagation::run(options, report).await,
            Self::Routes => routes::run(options, report).await,
            Self::Locks => locks::run(options, report).await,
            Self::Traffic => traffic::run(options, report).await,
        }
    }
}
