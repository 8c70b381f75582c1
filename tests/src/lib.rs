//! The harness of the end-to-end tests and benchmarks: real processes, on loopback.
//!
//! ```no_run
//! # use penstock_tests::*;
//! # async fn example() {
//! let envoy = Envoy::with("rules: [{name: all, limit: 5/hour}]").workers(4).start().await;
//! let tally = send_many(20, 8, |_| envoy.get("/")).await;
//! assert_eq!((tally.of(200), tally.of(429)), (5, 15));
//! # }
//! ```
//!
//! Whatever goes wrong panics, with the log of the process concerned. Whatever is started stops
//! when it is dropped, or when the test program dies.

mod browser;
mod certificate;
mod client;
mod envoy;
mod files;
mod load;
mod port;
mod process;
mod programs;
mod server;
mod upstream;
pub mod usage;
mod valkey;
mod wait;

pub use browser::Browser;
pub use certificate::Certificate;
pub use client::{Fetch, Reply, Tally, client, client_builder, send_many, send_raw};
pub use envoy::{Envoy, EnvoySetup, cluster};
pub use files::{documents, project_file, repository, shipped};
pub use load::Load;
pub use port::Port;
pub use process::Process;
pub use programs::{envoy_program, filter_module, output_of, penstock, penstock_program};
pub use server::{ADMIN_TOKEN, PROXY_TOKEN, Server, ServerSetup};
pub use upstream::Upstream;
pub use valkey::Valkey;
pub use wait::{PATIENCE, wait_for, wait_until, wait_until_equal};
