//! The flags of `penstock envoy-config`.

use std::{net::SocketAddr, path::PathBuf};

use clap::builder::ArgPredicate;
use penstock_protocol::config::DEFAULT_GROUP;

use super::endpoint::Endpoint;

pub const MODULE_FILE: &str = "penstock.wasm";

/// The Service in `envoy/kubernetes/server.yaml`.
const KUBERNETES_SERVER: &str = "penstock.penstock.svc.cluster.local:8070";

const PLAIN_ENVOY: &str = "For --format envoy";
const KUBERNETES: &str = "For --format istio and envoy-gateway";

/// Print a configuration that loads the filter
#[derive(clap::Parser)]
pub struct Args {
    /// What will read the configuration
    #[arg(long, value_enum, default_value_t = Format::Envoy)]
    pub format: Format,
    /// Where the rules come from, and who counts for fleet rules
    #[arg(long, value_enum, default_value_t = Mode::Managed)]
    #[arg(default_value_if("quota_server", ArgPredicate::IsPresent, "fleet"))]
    pub mode: Mode,
    /// A rule file to write into the configuration
    #[arg(long, value_name = "FILE")]
    pub rules: Option<PathBuf>,
    /// How many load balancers in front of Envoy add to X-Forwarded-For
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub trusted_hops: u8,
    /// This proxy's group, which a rule's `groups` can name
    #[arg(long, value_name = "NAME", default_value = DEFAULT_GROUP)]
    pub group: String,
    /// Where `penstock serve` is. On Kubernetes the default is the Service of the shipped manifests
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8070")]
    #[arg(default_value_ifs([
        ("format", "istio", KUBERNETES_SERVER),
        ("format", "envoy-gateway", KUBERNETES_SERVER),
    ]))]
    pub server: Endpoint,
    /// Reach the server over TLS, trusting the certificates in this file (as Envoy sees it). Not on
    /// Kubernetes
    #[arg(long, value_name = "FILE")]
    pub server_ca: Option<String>,
    /// Where the `--quota-only` replicas are [default: the server]
    #[arg(long, value_name = "HOST:PORT")]
    pub quota_server: Option<Endpoint>,
    /// The module's path as Envoy sees it, or its URL [default: penstock.wasm; on Kubernetes, the
    /// server's /filter.wasm]
    #[arg(long, value_name = "FILE|URL")]
    pub filter: Option<String>,

    /// Your service
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8080")]
    #[arg(help_heading = PLAIN_ENVOY)]
    pub upstream: Endpoint,
    /// Where Envoy takes requests
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:10000")]
    #[arg(help_heading = PLAIN_ENVOY)]
    pub listen: SocketAddr,
    /// Where Envoy's own admin interface listens
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:9901")]
    #[arg(help_heading = PLAIN_ENVOY)]
    pub envoy_admin: SocketAddr,

    /// The Gateway's name, or for Istio the value of its pods' `istio` label
    #[arg(long, value_name = "NAME", default_value = "eg", help_heading = KUBERNETES)]
    #[arg(default_value_if("format", "istio", "ingressgateway"))]
    pub gateway: String,
    /// The gateway's namespace
    #[arg(long, value_name = "NAME", default_value = "default", help_heading = KUBERNETES)]
    #[arg(default_value_if("format", "istio", "istio-system"))]
    pub namespace: String,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// A whole bootstrap file for Envoy
    Envoy,
    /// The filter and its cluster, to paste into a configuration of your own
    Snippet,
    /// A WasmPlugin for an Istio gateway
    Istio,
    /// An EnvoyExtensionPolicy, and the EnvoyProxy that lets it reach the server
    EnvoyGateway,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Mode {
    /// Rules stand in the configuration, and there is no server
    Standalone,
    /// `penstock serve` sends the rules, and counts for fleet rules
    Managed,
    /// As managed, with fleet rules counted by replicas of `penstock serve --quota-only`
    Fleet,
}

impl Args {
    pub fn server(&self) -> Option<&Endpoint> {
        (self.mode != Mode::Standalone).then_some(&self.server)
    }

    pub fn quota_server(&self) -> Option<&Endpoint> {
        (self.mode == Mode::Fleet).then(|| self.quota_server.as_ref().unwrap_or(&self.server))
    }
}
