//! A whole bootstrap for a plain Envoy.

use anyhow::Result;

use super::{Args, endpoint::Endpoint, indented, options::Mode, plugin, quoted};

pub fn bootstrap(options: &Args) -> Result<String> {
    let mut clusters = vec![cluster("upstream", &options.upstream)];
    let mut vm = format!("code:\n  local:\n    filename: {}\n", quoted(&options.filter));
    if options.mode != Mode::Standalone {
        clusters.push(cluster("penstock", &options.server));
        vm += "environment_variables:\n  host_env_keys: [PENSTOCK_PROXY_TOKEN]\n";
    }
    Ok(format!(
        include_str!("templates/envoy.yaml"),
        summary = "Envoy with Penstock.",
        group = quoted(&options.group),
        admin_host = quoted(&options.envoy_admin.ip().to_string()),
        admin_port = options.envoy_admin.port(),
        listen_host = quoted(&options.listen.ip().to_string()),
        listen_port = options.listen.port(),
        trusted_hops = options.trusted_hops,
        vm = indented(&vm, 26),
        filter_config = indented(&plugin::config(options, "penstock"), 28),
        clusters = indented(&clusters.join("\n"), 4),
    ))
}

fn cluster(name: &str, endpoint: &Endpoint) -> String {
    let fields = format!(
        include_str!("templates/cluster.yaml"),
        name = name,
        discovery = if endpoint.is_address() { "STATIC" } else { "STRICT_DNS" },
        host = quoted(&endpoint.host),
        port = endpoint.port,
    );
    format!("- {}\n", indented(&fields, 2).trim_start())
}
