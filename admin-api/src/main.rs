//! The `penstock` binary: the admin API, and the commands around it.

mod access;
mod agent;
mod assets;
mod bans;
mod cli;
mod db;
mod demo;
mod generate;
mod http;
mod loads;
mod lookups;
mod metrics;
mod quota;
mod rulebook;
mod server;
mod traffic;

fn main() -> std::process::ExitCode {
    cli::main()
}
