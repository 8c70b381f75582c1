use std::path::PathBuf;

use clap::Args;
use penstock_protocol::{config::DEFAULT_MAX_KEYS, rules::Span};

/// Under the filter's default, so that one frozen cluster node fails only its own keys.
const DEFAULT_REDIS_TIMEOUT: Span = Span::from_millis(80);

// Neither type derives `Debug`: URLs may hold passwords.
#[derive(Args, Clone)]
#[group(id = "quota")]
#[command(next_help_heading = "Fleet rules")]
pub struct Options {
    /// The most buckets that the embedded store keeps
    #[arg(
        long,
        value_name = "N",
        default_value_t = DEFAULT_MAX_KEYS,
        value_parser = clap::value_parser!(u32).range(10_000..),
    )]
    pub fleet_max_keys: u32,

    #[command(flatten)]
    pub redis: RedisOptions,
}

#[derive(Args, Clone)]
pub struct RedisOptions {
    /// Keep fleet counts in Redis or Valkey: redis://[user:password@]host[:port][/db], or rediss://
    /// for TLS. A cluster is recognised. Repeat it, or use commas, for several nodes or Sentinels
    #[arg(
        id = "redis",
        long,
        value_name = "URL",
        env = "PENSTOCK_REDIS",
        hide_env_values = true,
        value_delimiter = ','
    )]
    pub urls: Vec<String>,

    /// Take the --redis URLs as Sentinels, and follow the primary that they know by this name
    #[arg(id = "redis_primary", long = "redis-primary", value_name = "NAME")]
    #[arg(env = "PENSTOCK_REDIS_PRIMARY", requires = "redis")]
    pub primary: Option<String>,

    /// The password of the nodes that hold data, in place of the URL's
    #[arg(id = "redis_password", long = "redis-password", value_name = "PASSWORD")]
    #[arg(env = "PENSTOCK_REDIS_PASSWORD", hide_env_values = true, requires = "redis")]
    pub password: Option<String>,

    /// Trust this PEM certificate authority for rediss://, in place of the system's
    #[arg(id = "redis_ca", long = "redis-ca", value_name = "FILE", requires = "redis")]
    pub ca: Option<PathBuf>,

    /// A PEM client certificate for rediss://
    #[arg(id = "redis_cert", long = "redis-cert", value_name = "FILE")]
    #[arg(requires_all = ["redis", "redis_key"])]
    pub cert: Option<PathBuf>,

    /// The PEM private key of --redis-cert
    #[arg(id = "redis_key", long = "redis-key", value_name = "FILE", requires = "redis_cert")]
    pub key: Option<PathBuf>,

    /// How long a quota call waits for Redis. Keep it under the filter's quota_timeout
    #[arg(id = "redis_timeout", long = "redis-timeout", value_name = "TIME")]
    #[arg(default_value_t = DEFAULT_REDIS_TIMEOUT)]
    pub timeout: Span,
}

impl Options {
    pub fn uses_redis(&self) -> bool {
        !self.redis.urls.is_empty()
    }
}

impl Default for Options {
    fn default() -> Self {
        let redis = RedisOptions {
            urls: Vec::new(),
            primary: None,
            password: None,
            ca: None,
            cert: None,
            key: None,
            timeout: DEFAULT_REDIS_TIMEOUT,
        };
        Self { fleet_max_keys: DEFAULT_MAX_KEYS, redis }
    }
}
