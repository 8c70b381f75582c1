//! Pieces of Envoy configuration. Nothing here logs requests or does other work for a row to hide in.

use std::{net::SocketAddr, path::Path};

use penstock_tests::{Certificate, cluster};
use serde_json::{Value, json};

pub fn path_of_rule(index: usize) -> String {
    format!("/api/service{index}/orders")
}

/// `action` completes the only route: where requests go, or what they are answered.
pub fn listener(name: &str, address: SocketAddr, filters: &[Value], mut action: Value) -> Value {
    action["match"] = json!({"prefix": "/"});
    action["name"] = json!("api");
    let router = extension("filters.http.router.v3.Router", json!({}));
    let manager = json!({
        "stat_prefix": name,
        "use_remote_address": true,
        "xff_num_trusted_hops": 1,
        "route_config": {"virtual_hosts": [{"name": "all", "domains": ["*"], "routes": [action]}]},
        "http_filters": filters.iter().cloned().chain([router]).collect::<Value>(),
    });
    let kind = "filters.network.http_connection_manager.v3.HttpConnectionManager";
    network_listener(name, address, extension(kind, manager))
}

/// Neither load generator can present a certificate, so a listener at `entrance` wraps their
/// connections in mutual TLS for `listener`. Returns that listener and its cluster.
pub fn tunnel(listener: &mut Value, entrance: SocketAddr, exit: SocketAddr) -> (Value, Value) {
    let certificate = Certificate::new("web", "URI:spiffe://example.org/web");
    let pem = json!({"inline_string": certificate.pem()});
    let key = json!({"inline_string": certificate.key_pem()});
    let mut context = json!({"common_tls_context": {
        "tls_certificates": [{"certificate_chain": pem, "private_key": key}],
        "validation_context": {"trusted_ca": pem},
    }});
    let name = format!("tunnel{}", entrance.port());
    let mut cluster = cluster(&name, exit);
    cluster["transport_socket"] =
        extension("transport_sockets.tls.v3.UpstreamTlsContext", context.clone());
    context["require_client_certificate"] = json!(true);
    listener["filter_chains"][0]["transport_socket"] =
        extension("transport_sockets.tls.v3.DownstreamTlsContext", context);
    let proxy = json!({"stat_prefix": name, "cluster": name});
    let proxy = extension("filters.network.tcp_proxy.v3.TcpProxy", proxy);
    (network_listener(&name, entrance, proxy), cluster)
}

/// Each has a VM and shared data of its own, and answers 503 if the module fails.
pub fn wasm(name: &str, module: &Path, configuration: &str) -> Value {
    let config = json!({
        "name": name,
        "failure_policy": "FAIL_RELOAD",
        "configuration": {
            "@type": "type.googleapis.com/google.protobuf.StringValue",
            "value": configuration,
        },
        "vm_config": {
            "vm_id": name,
            "runtime": "envoy.wasm.runtime.v8",
            "code": {"local": {"filename": module}},
        },
    });
    extension("filters.http.wasm.v3.Wasm", json!({"config": config}))
}

/// A bucket for each API key, under one rule for all paths or under one for each of `path_rules`.
pub fn local_ratelimit(name: &str, path_rules: usize, max_keys: u64) -> Value {
    let bucket = json!({"max_tokens": 1_000_000_000, "tokens_per_fill": 1, "fill_interval": "60s"});
    let rule = |path: Option<String>| {
        let action = path.iter().map(|path| {
            let headers = json!([{"name": ":path", "string_match": {"exact": path}}]);
            json!({"header_value_match": {"descriptor_value": path, "headers": headers}})
        });
        let entry = path.iter().map(|path| json!({"key": "header_match", "value": path}));
        let actions: Value = action.chain([api_key_action()]).collect();
        let entries: Value = entry.chain([json!({"key": "key"})]).collect();
        (json!({"actions": actions}), json!({"entries": entries, "token_bucket": bucket}))
    };
    let (rate_limits, descriptors): (Vec<_>, Vec<_>) = match path_rules {
        0 => [rule(None)].into_iter().unzip(),
        _ => (0..path_rules).map(|index| rule(Some(path_of_rule(index)))).unzip(),
    };
    let always = json!({"default_value": {"numerator": 100}});
    let config = json!({
        "stat_prefix": name,
        // Requests that no rule matches fall to this one, and are refused.
        "token_bucket": {"max_tokens": 1, "fill_interval": "60s"},
        "always_consume_default_token_bucket": false,
        "filter_enabled": always,
        "filter_enforced": always,
        "max_dynamic_descriptors": max_keys,
        "rate_limits": rate_limits,
        "descriptors": descriptors,
    });
    extension("filters.http.local_ratelimit.v3.LocalRateLimit", config)
}

/// The filter that asks a rate limit service about each API key, and the service's cluster.
pub fn ratelimit(name: &str, service: SocketAddr) -> (Value, Value) {
    let config = json!({
        "domain": name,
        "stat_prefix": name,
        "timeout": "10s",
        "failure_mode_deny": true,
        "rate_limits": [{"actions": [api_key_action()]}],
        "rate_limit_service": {
            "transport_api_version": "V3",
            "grpc_service": {"envoy_grpc": {"cluster_name": name}},
        },
    });
    let mut cluster = cluster(name, service);
    let http2 = json!({"explicit_http_config": {"http2_protocol_options": {}}});
    let options = extension("upstreams.http.v3.HttpProtocolOptions", http2);
    cluster["typed_extension_protocol_options"] =
        json!({"envoy.extensions.upstreams.http.v3.HttpProtocolOptions": options["typed_config"]});
    (extension("filters.http.ratelimit.v3.RateLimit", config), cluster)
}

pub fn extension(kind: &str, mut config: Value) -> Value {
    config["@type"] = json!(format!("type.googleapis.com/envoy.extensions.{kind}"));
    json!({"name": kind, "typed_config": config})
}

fn api_key_action() -> Value {
    json!({"request_headers": {"header_name": "x-api-key", "descriptor_key": "key"}})
}

fn network_listener(name: &str, address: SocketAddr, filter: Value) -> Value {
    json!({
        "name": name,
        "address": {"socket_address": {"address": address.ip(), "port_value": address.port()}},
        "connection_balance_config": {"exact_balance": {}},
        "filter_chains": [{"filters": [filter]}],
    })
}
