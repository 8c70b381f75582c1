//! For a plain Envoy: a whole bootstrap, or only the parts that are Penstock's.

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

/// Each is a YAML list.
struct Parts {
    filter: String,
    clusters: String,
}

pub fn bootstrap(args: &Args) -> Result<String> {
    let Parts { filter, clusters } = parts(args)?;
    Ok(format!(
        include_str!("templates/envoy.yaml"),
        summary = summary(args.mode),
        group = quoted(&args.group),
        admin_host = quoted(&args.envoy_admin.ip().to_string()),
        admin_port = args.envoy_admin.port(),
        listen_host = quoted(&args.listen.ip().to_string()),
        listen_port = args.listen.port(),
        client_address = indented(&client_address(args), 16),
        filter = indented(&filter, 18),
        clusters = indented(&(cluster("upstream", &args.upstream, None) + &clusters), 4),
    ))
}

pub fn snippet(args: &Args) -> Result<String> {
    let Parts { filter, clusters } = parts(args)?;
    let mut snippet = format!(
        include_str!("templates/snippet.yaml"),
        filter = indented(&filter, 2),
        client_address = indented(&client_address(args), 0),
    );
    if !clusters.is_empty() {
        let clusters = indented(&clusters, 2);
        snippet += &format!(include_str!("templates/snippet-clusters.yaml"), clusters = clusters);
    }
    Ok(snippet)
}

fn parts(args: &Args) -> Result<Parts> {
    let mut clusters = callouts(args);
    let place = args.filter.as_deref().unwrap_or(MODULE_FILE);
    let mut vm = if place.contains("://") {
        let module: ModuleUrl = place.parse()?;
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
        format!(include_str!("templates/local-module.yaml"), file = quoted(place))
    };
    if args.server().is_some() {
        vm += "environment_variables:\n  host_env_keys: [PENSTOCK_PROXY_TOKEN]\n";
    }
    let filter = format!(
        include_str!("templates/filter.yaml"),
        vm = indented(&vm, 8),
        filter_config = indented(&plugin::config(args, |name, _| name.to_owned())?, 10),
    );
    Ok(Parts { filter, clusters })
}

fn client_address(args: &Args) -> String {
    format!(include_str!("templates/client-address.yaml"), trusted_hops = args.trusted_hops)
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
