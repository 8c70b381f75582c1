//! A whole bootstrap for a plain Envoy.

use anyhow::{Context, Result};

use super::{
    Args, MODULE_FILE,
    cluster::{callouts, cluster},
    endpoint::ModuleUrl,
    indented,
    options::Mode,
    plugin, quoted,
};
use crate::assets;

const MODULE_CLUSTER: &str = "penstock-module";

pub fn bootstrap(args: &Args) -> Result<String> {
    let mut clusters = cluster("upstream", &args.upstream, None) + &callouts(args);
    let filter = args.filter.as_deref().unwrap_or(MODULE_FILE);
    let mut vm = if filter.contains("://") {
        let module: ModuleUrl = filter.parse()?;
        let authority = module.is_https.then(|| {
            args.server_ca.as_deref().context("a --filter URL with https needs --server-ca")
        });
        clusters += &cluster(MODULE_CLUSTER, &module.endpoint, authority.transpose()?);
        format!(
            include_str!("templates/remote-module.yaml"),
            url = quoted(&module.url),
            cluster = MODULE_CLUSTER,
            sha256 = quoted(assets::filter_sha256()),
        )
    } else {
        format!(
            "# `penstock filter` writes it.\ncode:\n  local:\n    filename: {}\n",
            quoted(filter)
        )
    };
    if args.server().is_some() {
        vm += "environment_variables:\n  host_env_keys: [PENSTOCK_PROXY_TOKEN]\n";
    }
    Ok(format!(
        include_str!("templates/envoy.yaml"),
        summary = summary(args.mode),
        group = quoted(&args.group),
        admin_host = quoted(&args.envoy_admin.ip().to_string()),
        admin_port = args.envoy_admin.port(),
        listen_host = quoted(&args.listen.ip().to_string()),
        listen_port = args.listen.port(),
        trusted_hops = args.trusted_hops,
        vm = indented(&vm, 26),
        filter_config = indented(&plugin::config(args, |name, _| name.to_owned())?, 28),
        clusters = indented(&clusters, 4),
    ))
}

fn summary(mode: Mode) -> &'static str {
    match mode {
        Mode::Standalone => "Envoy with Penstock alone: the rules stand in this file.",
        Mode::Managed => "Envoy with Penstock, which takes its rules from `penstock serve`.",
        Mode::Fleet => {
            "Envoy with Penstock: rules from `penstock serve`, fleet counts from replicas."
        }
    }
}
