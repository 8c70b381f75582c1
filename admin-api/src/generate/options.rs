//! The flags of `penstock envoy-config`.

use std::net::SocketAddr;

use penstock_protocol::config::DEFAULT_GROUP;

use super::endpoint::Endpoint;

pub const MODULE_FILE: &str = "penstock.wasm";

/// Print a configuration that loads the filter
#[derive(clap::Parser)]
pub struct Args {
    /// Where the rules come from
    #[arg(long, value_enum, default_value_t = Mode::Managed)]
    pub mode: Mode,
    /// Your service
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8080")]
    pub upstream: Endpoint,
    /// How many load balancers in front of Envoy add to X-Forwarded-For
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub trusted_hops: u8,
    /// Where Envoy takes requests
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:10000")]
    pub listen: SocketAddr,
    /// Where Envoy's own admin interface listens
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:9901")]
    pub envoy_admin: SocketAddr,
    /// Where `penstock serve` is
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8070")]
    pub server: Endpoint,
    /// The module's path, as Envoy will see it
    #[arg(long, value_name = "FILE", default_value = MODULE_FILE)]
    pub filter: String,
    /// This proxy's group, which a rule's `groups` can name
    #[arg(long, value_name = "NAME", default_value = DEFAULT_GROUP)]
    pub group: String,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Mode {
    /// Rules stand in the configuration, and there is no server
    Standalone,
    /// `penstock serve` sends the rules, and answers for fleet rules
    Managed,
}
