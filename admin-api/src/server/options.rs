use std::{
    net::{Ipv4Addr, SocketAddr, SocketAddrV4},
    path::PathBuf,
};

use crate::quota;

const DEFAULT_LISTEN: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 8070));
const DEFAULT_DATA: &str = "penstock-data";

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Options {
    /// Where to listen. Use 0.0.0.0:8070 to let other machines in
    #[arg(long, value_name = "ADDRESS", env = "PENSTOCK_LISTEN", default_value_t = DEFAULT_LISTEN)]
    pub listen: SocketAddr,

    /// The folder for rules, history and counts. It is made if need be
    #[arg(long, value_name = "DIR", env = "PENSTOCK_DATA", default_value = DEFAULT_DATA)]
    pub data: PathBuf,

    /// Take the rules from this file whenever it changes, and make them read-only elsewhere
    #[arg(long, value_name = "FILE", env = "PENSTOCK_RULES")]
    pub rules: Option<PathBuf>,

    /// Serve HTTPS with this PEM certificate chain. A renewed one is picked up within seconds
    #[arg(long, value_name = "FILE", env = "PENSTOCK_TLS_CERT", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,

    /// The PEM private key of --tls-cert
    #[arg(long, value_name = "FILE", env = "PENSTOCK_TLS_KEY", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,

    /// Answer only quota calls, as a replica that keeps nothing itself
    #[arg(long, requires = "redis", conflicts_with = "rules")]
    pub quota_only: bool,

    #[command(flatten)]
    pub quota: quota::Options,

    // Not flags, because anyone on the machine can read a command line.
    #[arg(skip)]
    pub admin_token: Option<String>,
    #[arg(skip)]
    pub proxy_token: Option<String>,
    #[arg(skip)]
    pub viewer_token: Option<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            listen: DEFAULT_LISTEN,
            data: DEFAULT_DATA.into(),
            rules: None,
            tls_cert: None,
            tls_key: None,
            quota_only: false,
            quota: quota::Options::default(),
            admin_token: None,
            proxy_token: None,
            viewer_token: None,
        }
    }
}
