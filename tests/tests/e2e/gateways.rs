//! Our resources for Istio and Envoy Gateway, turned into Envoy's configuration as those projects
//! turn them, on real Envoy.

use std::{fs, process::Command};

use penstock_tests::*;
use serde_json::{Value, json};
use tempfile::TempDir;

const WASM: &str = "type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm";
const SERVER_IN_ISTIO: &str = "outbound|8070||penstock.penstock.svc.cluster.local";
const RULES: &str = "rules:
  - {name: ready, match: {paths: /ready}, limit: 0}
  - {name: local, match: {paths: /local}, key: ip, limit: 3/hour}
  - {name: shared, match: {paths: /shared}, key: ip, limit: 3/hour, scope: fleet}";

fn resources(args: &[&str]) -> Vec<Value> {
    documents(&output_of(penstock().arg("envoy-config").args(args)))
}

fn checksum() -> String {
    output_of(Command::new("sha256sum").arg(filter_module()))[..64].to_owned()
}

/// Both hand over the configuration as JSON.
fn configuration(config: &Value) -> Value {
    let json = config.to_string();
    json!({"@type": "type.googleapis.com/google.protobuf.StringValue", "value": json})
}

/// After Istio 1.32: `buildWasmConfig` in pilot/pkg/model/extensions.go, and `rewriteVMConfig` in
/// pkg/wasm/convert.go. The pod's agent downloads the module, and hands Envoy the filter through
/// extension discovery, with no `vm_id`. CORS comes after it.
fn istio(resource: &Value, server: &Server, folder: &TempDir) -> EnvoySetup {
    let (plugin, name) = (&resource["spec"], "extensions.istio.io/trafficextension/penstock");
    assert_eq!((&plugin["phase"], &plugin["sha256"]), (&json!("AUTHZ"), &json!(checksum())));
    let variables = plugin["vmConfig"]["env"].as_array().unwrap().iter();
    let from_host: Vec<_> =
        variables.filter(|it| it["valueFrom"] == "HOST").map(|it| &it["name"]).collect();
    let extension = json!({
        "@type": "type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig",
        "name": name,
        "typed_config": {"@type": WASM, "config": {
            "name": "istio-system.penstock",
            "failure_policy": plugin["failStrategy"],
            "configuration": configuration(&plugin["pluginConfig"]),
            "vm_config": {
                "runtime": "envoy.wasm.runtime.v8",
                "code": {"local": {"filename": filter_module()}},
                "environment_variables": {"host_env_keys": from_host},
            },
        }},
    });
    let source = folder.path().join("extensions.json");
    fs::write(&source, json!({"resources": [extension]}).to_string()).unwrap();
    let filter = json!({"name": name, "config_discovery": {
        "config_source": {"path_config_source": {"path": source}},
        "type_urls": [WASM],
    }});
    let setup = Envoy::without_filter().edit_manager(|manager| filters(manager).insert(0, filter));
    setup.cluster(cluster(SERVER_IN_ISTIO, server.address()))
}

/// After Envoy Gateway 1.9: internal/xds/translator/{wasm,listener}.go. Envoy fetches the module,
/// the filter is off except on the routes that the policy covers, and an extension reads the
/// client's address.
fn envoy_gateway(resources: &[Value], server: &Server) -> EnvoySetup {
    let [policy, proxy, clients] = resources else { panic!("{resources:?}") };
    let (wasm, id) = (&policy["spec"]["wasm"][0], "envoyextensionpolicy/default/penstock/wasm/0");
    let name = format!("envoy.filters.http.wasm/{id}");
    let module = &wasm["code"]["http"];
    let filter = json!({"name": name, "disabled": true, "typed_config": {"@type": WASM, "config": {
        "name": wasm["name"],
        "fail_open": wasm["failOpen"],
        "configuration": configuration(&wasm["config"]),
        "vm_config": {
            "vm_id": id,
            "runtime": "envoy.wasm.runtime.v8",
            "code": {"remote": {
                "http_uri": {"uri": module["url"], "cluster": "wasm_cluster", "timeout": "90s"},
                "sha256": module["sha256"],
            }},
            "environment_variables": {"host_env_keys": wasm["env"]["hostKeys"]},
        },
    }}});
    let hops = &clients["spec"]["clientIPDetection"]["xForwardedFor"]["numTrustedHops"];
    let setup = Envoy::without_filter().edit_manager(|manager| {
        filters(manager).insert(1, filter);
        manager["route_config"]["virtual_hosts"][0]["routes"][0]["typed_per_filter_config"] = json!({
            name: {"@type": "type.googleapis.com/envoy.config.route.v3.FilterConfig", "config": {}},
        });
        manager["use_remote_address"] = false.into();
        manager["original_ip_detection_extensions"] = json!([{"name": "xff", "typed_config": {
            "@type": "type.googleapis.com/envoy.extensions.http.original_ip_detection.xff.v3.XffConfig",
            "xff_num_trusted_hops": hops.as_u64().unwrap() - 1,
            "skip_xff_append": false,
        }}]);
    });
    let merged = &documents(proxy["spec"]["bootstrap"]["value"].as_str().unwrap())[0];
    let clusters = merged["static_resources"]["clusters"].as_array().unwrap().iter().cloned();
    clusters.fold(setup, EnvoySetup::cluster).cluster(cluster("wasm_cluster", server.address()))
}

fn filters(manager: &mut Value) -> &mut Vec<Value> {
    manager["http_filters"].as_array_mut().unwrap()
}

/// Behind one load balancer, two clients that forge their addresses get their own limit each.
async fn assert_limits(envoy: &Envoy, server: &Server) {
    wait_until_equal(429, async || envoy.get("/ready").status().await).await;
    let request = |path, n: usize| {
        envoy.get(path).header("x-forwarded-for", format!("10.0.0.{n}, 192.0.2.{}", n % 2))
    };
    assert_eq!(send_many(10, 4, |n| request("/local", n)).await.of(200), 6);
    // The default time for a quota call can run out on a busy machine, so this one is not exact.
    wait_until("the server to count for the fleet", async || {
        request("/shared", 0).status().await;
        server.metric("penstock_quota_calls_total", &[("result", "ok")]).await > 0.0
    })
    .await;
}

#[tokio::test]
async fn what_istio_makes_of_the_plugin_limits_each_client() {
    let (server, folder) = (Server::start().await, TempDir::new().unwrap());
    server.save_rules(RULES).await;
    let replicas = "penstock-quota.penstock.svc.cluster.local";
    let plugin = &resources(&["--format=istio", &format!("--quota-server={replicas}:8070")])[0];
    let setup = istio(plugin, &server, &folder).trusted_hops(1).workers(2);
    let setup = setup.cluster(cluster(&format!("outbound|8070||{replicas}"), server.address()));
    let envoy = setup.proxy_token(PROXY_TOKEN).start().await;
    assert_limits(&envoy, &server).await;
}

#[tokio::test]
async fn what_envoy_gateway_makes_of_the_policies_limits_each_client() {
    let server = Server::start().await;
    server.save_rules(RULES).await;
    let address = format!("--server=localhost:{}", server.address().port());
    let resources = resources(&["--format=envoy-gateway", "--trusted-hops=1", &address]);
    let pods = &resources[1]["spec"]["provider"]["kubernetes"]["envoyDeployment"];
    assert_eq!(pods["container"]["env"][0]["name"], "PENSTOCK_PROXY_TOKEN");
    let envoy = envoy_gateway(&resources, &server).workers(2).proxy_token(PROXY_TOKEN);
    assert_limits(&envoy.start().await, &server).await;
}

/// Pods that started before the token was added lack it. Were the filter to refuse to load, Istio's
/// would answer 500 to everything, whatever the failure policy.
#[tokio::test]
async fn a_gateway_without_the_token_serves_on_its_inline_rules() {
    let (server, folder) = (Server::start().await, TempDir::new().unwrap());
    let file = folder.path().join("rules.yaml");
    fs::write(&file, "rules: [{name: ready, match: {paths: /ready}, limit: 0}]").unwrap();
    let rules = format!("--rules={}", file.display());
    let plugin = &resources(&["--format=istio", &rules])[0];
    let address = format!("--server={}", server.address());
    let policies = resources(&["--format=envoy-gateway", "--trusted-hops=1", &rules, &address]);
    for setup in [istio(plugin, &server, &folder), envoy_gateway(&policies, &server)] {
        let mut envoy = setup.start().await;
        assert_eq!((envoy.get("/").status().await, envoy.get("/ready").status().await), (200, 429));
        envoy.process.wait_for_log("PENSTOCK_PROXY_TOKEN").await;
    }
}

#[tokio::test]
async fn envoy_gateway_serves_without_limits_if_it_cannot_fetch_the_module() {
    let mut server = Server::start().await;
    assert!(server.process.terminate().await.success());
    let address = format!("--server={}", server.address());
    let policies = resources(&["--format=envoy-gateway", "--trusted-hops=1", &address]);
    let mut envoy = envoy_gateway(&policies, &server).start().await;
    envoy.process.wait_for_log("Retry limit exceeded for fetching data").await;
    assert_eq!(envoy.get("/").status().await, 200);
}
