//! Envoy clusters, each as an item of a YAML list.

use super::{Args, endpoint::Endpoint, quoted};

pub const SERVER: &str = "penstock";
pub const QUOTA: &str = "penstock-quota";

/// The clusters that the filter calls.
pub fn callouts(args: &Args) -> String {
    let authority = args.server_ca.as_deref();
    let server = args.server().map(|server| cluster(SERVER, server, authority));
    let quota = args.quota_server().map(|replicas| {
        cluster(QUOTA, replicas, authority) + include_str!("templates/cluster-health.yaml")
    });
    [server, quota].into_iter().flatten().collect()
}

/// With `authority`, the file of trusted certificates, it speaks TLS.
pub fn cluster(name: &str, endpoint: &Endpoint, authority: Option<&str>) -> String {
    let host = quoted(&endpoint.host);
    let (discovery, name_type) =
        if endpoint.is_address() { ("STATIC", "IP_ADDRESS") } else { ("STRICT_DNS", "DNS") };
    let plain = format!(
        include_str!("templates/cluster.yaml"),
        name = name,
        discovery = discovery,
        host = host,
        port = endpoint.port,
    );
    let Some(authority) = authority else { return plain };
    let tls = format!(
        include_str!("templates/cluster-tls.yaml"),
        server_name = if endpoint.is_address() { "\"\"" } else { &host },
        authority = quoted(authority),
        name_type = name_type,
        host = host,
    );
    plain + &tls
}
