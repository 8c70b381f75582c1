//! The filter's own configuration, which every format carries.

use anyhow::{Context, Result};
use penstock_engine::rules;

use super::{Args, endpoint::Endpoint, options::Mode, quoted};
use crate::cli::read_text;

const STARTER_RULES: &str = "\
rules:
  - name: per-client
    key: ip
    limit: 100/s
";

/// `cluster_name` gives the name by which this proxy knows a cluster: from ours, and its endpoint.
pub fn config(args: &Args, cluster_name: impl Fn(&str, &Endpoint) -> String) -> Result<String> {
    let mut config = format!("group: {}\n", quoted(&args.group));
    if let Some(server) = args.server() {
        config += "# The token comes from PENSTOCK_PROXY_TOKEN in Envoy's environment.\nadmin:\n";
        config +=
            &format!("  cluster: {}\n", quoted(&cluster_name(super::cluster::SERVER, server)));
        if let Some(replicas) = args.quota_server() {
            let name = cluster_name(super::cluster::QUOTA, replicas);
            config += &format!("  quota_cluster: {}\n", quoted(&name));
        }
        config += "# These apply from start-up until the server's rules arrive.\n";
    }
    config += &inline_rules(args)?;
    rules::parse_config(&config).context("the filter would refuse this configuration")?;
    Ok(config)
}

fn inline_rules(args: &Args) -> Result<String> {
    let Some(path) = &args.rules else {
        return Ok(if args.mode == Mode::Standalone { STARTER_RULES } else { "rules: []\n" }.into());
    };
    let file = rules::parse(&read_text(path)?);
    Ok(rules::to_yaml(&file.with_context(|| format!("cannot use {}", path.display()))?))
}
