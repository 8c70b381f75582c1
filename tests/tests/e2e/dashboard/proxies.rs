use std::{fs, process::Command};

use penstock_protocol::{
    api::Session,
    sync::{self, Rejection, Report},
};
use penstock_tests::*;
use serde_json::json;

use super::*;

#[tokio::test]
async fn the_snippet_is_what_envoy_config_writes_and_the_commands_connect_an_envoy() {
    let server = Server::start().await;
    let browser = signed_in(&server.url("/"), ADMIN_TOKEN).await;
    browser.click("Proxies").await;
    browser.sees("Waiting for the first report").await;
    let snippets = "return [...document.querySelectorAll('pre')]
        .map(pre => [...pre.children].map(line => line.textContent + '\\n').join(''))";
    let [commands, snippet]: [String; 2] = browser.run(snippets).await;
    assert_eq!(snippet, output_of(penstock().args(["envoy-config", "--format", "snippet"])));

    let (folder, listener, admin) =
        (tempfile::tempdir().unwrap(), Port::reserve(), Port::reserve());
    let commands = commands.replace("127.0.0.1:8070", &server.address().to_string());
    let words = |line| commands.lines().nth(line).unwrap().split(' ').skip(1);
    output_of(penstock().args(words(0)).current_dir(&folder));
    let ports =
        [format!("--listen={}", listener.address()), format!("--envoy-admin={}", admin.address())];
    let written = output_of(penstock().args(words(1).take_while(|word| *word != ">")).args(ports));
    fs::write(folder.path().join("envoy.yaml"), written).unwrap();
    let _envoy = Process::spawn(
        Command::new(envoy_program())
            .args(words(2).skip(1))
            .args(["--concurrency", "1", "--disable-hot-restart"])
            .env("PENSTOCK_PROXY_TOKEN", PROXY_TOKEN)
            .current_dir(&folder),
    );
    browser.sees("Healthy").await;
}

#[tokio::test]
async fn each_kind_of_trouble_has_its_banner_and_an_adaptive_rule_its_charts() {
    let server = Server::start().await;
    let rules = "rules:
      - {name: flood, key: 'query:n', limit: 5/hour}
      - {name: balanced, key: ip, limit: 100000/s}
      - {name: shared, limit: 100000/s, scope: fleet, on_outage: allow}
      - {name: shed, limit: 5000/s, adaptive: {target: {latency_p95: 2ms}, min: 100/s}}";
    server.save_rules(rules).await;
    let nowhere = Port::reserve();
    let envoy = Envoy::with("{max_keys: 100}").server(&server);
    let envoy = envoy.cluster(cluster("quota", nowhere.address()));
    let envoy = envoy.admin(json!({"quota_cluster": "quota"})).start().await;
    let browser = signed_in(&server.url("/"), ADMIN_TOKEN).await;
    let (http, url) = (client(), envoy.url("/"));
    let load = Load::start(4, move |n| http.get(format!("{url}?n={n}")).header("x-delay-ms", "10"));

    browser.sees("1 proxy cannot reach the quota service").await;
    browser.sees("1 proxy had to forget live keys").await;
    browser.sees("of balanced comes from the private address 127.0.0.1").await;
    assert_sound(&browser).await;

    browser.go("#/rules/shed?range=1m").await;
    browser.sees_element("[aria-label^='Limit on each proxy'] .layer.teal polyline").await;
    browser.sees_element("[aria-label^=Latency] .layer.blue polyline").await;
    browser.sees_element("[aria-label^=Latency] .layer.dashed polyline").await;
    let limit =
        "return document.querySelector('[aria-label=\"Limits in force\"] td.number')?.innerText";
    let is_cut = async || browser.run::<Option<String>>(limit).await.is_some_and(|it| it != "5k/s");
    browser.until("the limit to fall", is_cut).await;
    load.stop().await;
    assert_sound(&browser).await;

    // Only an older filter refuses what the server accepts, so its reports are made up.
    let Session { revision, .. } = server.get("/session").await;
    let rejected = Some(Rejection { revision, reason: "unknown field `adaptive`".to_owned() });
    let [boot, node, group] = ["1", "old", "default"].map(str::to_owned);
    let report = Report { boot, node, group, rejected, ..Report::default() };
    let (http, url) = (client(), server.url(sync::PATH));
    let reports = Load::start(1, move |n| {
        let report = Report { sequence: n as u64 + 1, ..report.clone() };
        http.post(&url).bearer_auth(PROXY_TOKEN).json(&report)
    });
    browser.click("Proxies").await;
    browser.sees("1 proxy refused the newest rules").await;
    browser.sees("Refused revision 1: unknown field adaptive").await;
    assert_sound(&browser).await;
    reports.stop().await;
}
