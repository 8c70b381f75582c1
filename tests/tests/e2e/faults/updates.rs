//! Envoy's own configuration changes while traffic flows.

use std::{fs, path::Path};

use penstock_tests::*;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    all_passed, allowance, background, rule_file, tripwire, wait_until_blocked, wait_until_counted,
};

/// A WebAssembly section that means nothing, and makes Envoy take the module for another build.
const CUSTOM_SECTION: &[u8] = b"\x00\x05\x04note";

fn edition(number: usize) -> String {
    rule_file(&[tripwire(&format!("edition{number}")), allowance("limited", 100)])
}

#[tokio::test]
async fn listener_updates_keep_counts_while_old_and_new_roots_overlap() {
    let server = Server::start().await;
    let mut envoy = Envoy::with(&edition(0)).workers(2).server(&server).reloadable().start().await;
    let load = background(&envoy);
    let held = tokio::spawn(envoy.get("/free").header("x-hold", "yes").status());
    envoy.upstream().wait_until_holding(1).await;
    // Its connections are made now, so they stay with the first root.
    let (old, url) = (client(), envoy.url("/limited"));
    let mut limited = send_many(20, 4, |_| old.get(&url)).await;

    let mut seen = Tally::default();
    for number in 1..=3 {
        assert!(envoy.reconfigure(0, &edition(number)).await);
        wait_until_blocked(&envoy.url(&format!("/edition{number}")), &mut seen).await;
        let through_new = send_many(20, 4, |_| envoy.get("/limited"));
        let (by_old, by_new) = tokio::join!(send_many(20, 4, |_| old.get(&url)), through_new);
        limited += by_old;
        limited += by_new;
    }
    assert_eq!((limited.of(200), limited.of(429)), (100, 40));

    envoy.upstream().release();
    assert_eq!(held.await.unwrap(), 200);
    seen += 200;
    seen += limited;
    seen += all_passed(load).await;
    wait_until_counted(&server, &seen).await;
}

#[tokio::test]
async fn a_listener_update_with_bad_rules_changes_nothing() {
    let mut envoy = Envoy::with(&edition(0)).reloadable().start().await;
    let load = background(&envoy);
    assert_eq!(send_many(60, 4, |_| envoy.get("/limited")).await.of(200), 60);

    assert!(!envoy.reconfigure(0, "rules: [{name: limited, limit: plenty}]").await);

    assert!(envoy.process.log().contains("plenty"), "the log should name the mistake");
    assert_eq!(send_many(60, 4, |_| envoy.get("/limited")).await.of(200), 40);
    all_passed(load).await;
}

/// This is how Istio delivers the filter, and a new version of it.
#[tokio::test]
async fn filter_config_and_module_updates_keep_counts() {
    let (server, folder, port) = (Server::start().await, TempDir::new().unwrap(), Port::reserve());
    let newer_module = folder.path().join("newer.wasm");
    fs::write(&newer_module, [&fs::read(filter_module()).unwrap()[..], CUSTOM_SECTION].concat())
        .unwrap();
    let source = folder.path().join("filter.json");
    let (listener, filter) = discovering_listener(&port, &source);
    let publish = |module: &Path, number| {
        let admin = format!("admin: {{cluster: penstock, token: {PROXY_TOKEN}}}");
        let mut filter = filter.clone();
        filter["@type"] = json!("type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig");
        let plugin = &mut filter["typed_config"]["config"];
        plugin["configuration"]["value"] = json!(format!("{admin}\n{}", edition(number)));
        plugin["vm_config"]["code"]["local"]["filename"] = json!(module);
        let draft = source.with_extension("draft");
        fs::write(&draft, json!({"resources": [filter]}).to_string()).unwrap();
        fs::rename(draft, &source).unwrap();
    };
    publish(filter_module(), 0);
    let upstream = Upstream::start();
    let clusters = [cluster("penstock", server.address()), cluster("upstream", upstream.address())];
    let _envoy = Envoy::with_bootstrap(json!({
        "node": {"id": "envoy", "cluster": "default"},
        "static_resources": {"listeners": [listener], "clusters": clusters},
    }))
    .workers(2)
    .start()
    .await;
    let (client, free) = (client(), port.url("/free"));
    let load = Load::start(4, {
        let client = client.clone();
        move |_| client.get(&free)
    });

    let (mut seen, mut limited) = (Tally::default(), Tally::default());
    for (number, module) in [(1, filter_module()), (2, &newer_module), (3, filter_module())] {
        let requests = send_many(40, 2, |_| client.get(port.url("/limited")));
        limited += tokio::join!(requests, async { publish(module, number) }).0;
        wait_until_blocked(&port.url(&format!("/edition{number}")), &mut seen).await;
    }
    limited += send_many(20, 2, |_| client.get(port.url("/limited"))).await;
    assert_eq!((limited.of(200), limited.of(429)), (100, 40));

    seen += limited;
    seen += all_passed(load).await;
    wait_until_counted(&server, &seen).await;
}

#[tokio::test]
async fn a_hot_restart_drops_no_request_and_starts_counts_afresh() {
    let server = Server::start().await;
    server.save_rules(&edition(0)).await;
    let mut envoy = Envoy::with("{}").server(&server).hot_restartable().start().await;
    let mut seen = Tally::default();
    wait_until_blocked(&envoy.url("/edition0"), &mut seen).await;
    let load = background(&envoy);
    let before = send_many(110, 4, |_| envoy.get("/limited")).await;

    envoy.hot_restart().await;
    wait_until_equal(2.0, async || {
        server.metric("penstock_proxies", &[("state", "current")]).await
    })
    .await;
    wait_until("the old Envoy to stop accepting", async || {
        let status = envoy.get("/limited").header("connection", "close").status().await;
        seen += status;
        status == 200
    })
    .await;

    wait_until_blocked(&envoy.url("/edition0"), &mut seen).await;
    assert_eq!((before.of(200), before.of(429)), (100, 10));
    seen += before;
    seen += all_passed(load).await;
    wait_until_counted(&server, &seen).await;
}

#[tokio::test]
async fn listeners_of_one_group_share_counts_and_groups_do_not() {
    let server = Server::start().await;
    let only_edge = "{name: edge, groups: edge, match: {paths: /edge}, limit: 0}".to_owned();
    server.save_rules(&rule_file(&[tripwire("ready"), allowance("limited", 30), only_edge])).await;
    let listeners = Envoy::with("group: edge").listener("group: edge").listener("group: inner");
    let envoy = listeners.workers(2).server(&server).start().await;
    let mut seen = Tally::default();
    for listener in 0..3 {
        wait_until_blocked(&envoy.port(listener).url("/ready"), &mut seen).await;
    }

    let (edge, inner) = tokio::join!(
        send_many(80, 8, |number| envoy.get_on(number % 2, "/limited")),
        send_many(80, 8, |_| envoy.get_on(2, "/limited")),
    );
    let by_group = send_many(3, 1, |listener| envoy.get_on(listener, "/edge")).await;

    assert_eq!((edge.of(200), inner.of(200)), (30, 30));
    assert_eq!((by_group.of(429), by_group.of(200)), (2, 1));
    for tally in [edge, inner, by_group] {
        seen += tally;
    }
    wait_until_counted(&server, &seen).await;
}

#[tokio::test]
async fn listeners_without_a_server_each_apply_their_own_rules() {
    let file = |own| rule_file(&[tripwire(own), allowance("limited", 30)]);
    let envoy = Envoy::with(&file("first")).listener(&file("second")).workers(2).start().await;

    let shared = send_many(80, 8, |number| envoy.get_on(number % 2, "/limited")).await;
    envoy.wait_for_stat("wasmcustom.penstock.rule.limited.denied", 50).await;

    assert_eq!(shared.of(200), 30);
    for (listener, own, other) in [(0, "/first", "/second"), (1, "/second", "/first")] {
        assert_eq!(envoy.get_on(listener, own).status().await, 429);
        assert_eq!(envoy.get_on(listener, other).status().await, 200);
    }
}

/// The shipped listener, changed to read the filter from `source`; and the filter that it had.
fn discovering_listener(port: &Port, source: &Path) -> (Value, Value) {
    let shipped = output_of(penstock().args(["envoy-config", "--mode", "standalone"]));
    let shipped: Value = serde_saphyr::from_str(&shipped).unwrap();
    let mut listener = shipped["static_resources"]["listeners"][0].clone();
    listener["address"]["socket_address"]["port_value"] = json!(port.number());
    listener["connection_balance_config"] = json!({"exact_balance": {}});
    let filters = &mut listener["filter_chains"][0]["filters"][0]["typed_config"]["http_filters"];
    let mut filters = filters.as_array_mut().unwrap().iter_mut();
    let place = filters.find(|filter| filter["name"] == "penstock").unwrap();
    let filter = place.take();
    *place = json!({"name": "penstock", "config_discovery": {
        "config_source": {"path_config_source": {"path": source}},
        "type_urls": [filter["typed_config"]["@type"]],
    }});
    (listener, filter)
}
