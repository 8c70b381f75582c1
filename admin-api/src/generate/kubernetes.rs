//! Resources for the two Kubernetes gateways that run Envoy.

use anyhow::{Context, Result, ensure};

use super::{
    Args, cluster,
    endpoint::{Endpoint, ModuleUrl},
    indented, plugin, quoted,
};
use crate::assets;

pub fn istio(args: &Args) -> Result<String> {
    // Istio names a Service's cluster after its full name, so a short one would reach nothing.
    for endpoint in [args.server(), args.quota_server()].into_iter().flatten() {
        ensure!(
            !endpoint.is_address()
                && endpoint.host.split('.').count() > 2
                && !endpoint.host.ends_with(".svc"),
            "Istio needs a Service's full name, such as penstock.NAMESPACE.svc.cluster.local, not {}",
            endpoint.host
        );
    }
    let outbound = |_: &str, to: &Endpoint| format!("outbound|{}||{}", to.port, to.host);
    let mut resources = format!(
        include_str!("templates/istio.yaml"),
        namespace = quoted(&args.namespace),
        gateway = quoted(&args.gateway),
        trusted_hops = args.trusted_hops,
        url = quoted(&module_url(args)?),
        sha256 = quoted(assets::filter_sha256()),
        filter_config = indented(&plugin::config(args, outbound)?, 4),
    );
    if args.server().is_some() {
        resources += include_str!("templates/istio-token.yaml");
    }
    Ok(resources)
}

pub fn envoy_gateway(args: &Args) -> Result<String> {
    let (namespace, gateway) = (quoted(&args.namespace), quoted(&args.gateway));
    let mut resources = format!(
        include_str!("templates/gateway.yaml"),
        namespace = namespace,
        gateway = gateway,
        url = quoted(&module_url(args)?),
        sha256 = quoted(assets::filter_sha256()),
        filter_config = indented(&plugin::config(args, |name, _| name.to_owned())?, 8),
    );
    if args.server().is_some() {
        resources += &format!(
            include_str!("templates/gateway-callouts.yaml"),
            namespace = namespace,
            clusters = indented(&cluster::callouts(args), 10),
        );
    }
    if args.trusted_hops > 0 {
        resources += &format!(
            include_str!("templates/gateway-hops.yaml"),
            namespace = namespace,
            gateway = gateway,
            trusted_hops = args.trusted_hops,
        );
    }
    Ok(resources)
}

fn module_url(args: &Args) -> Result<String> {
    if let Some(filter) = &args.filter {
        return Ok(filter.parse::<ModuleUrl>()?.url);
    }
    let server = args.server().context("with no server, say where the module is: --filter URL")?;
    Ok(format!("http://{server}/filter.wasm"))
}
