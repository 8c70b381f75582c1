//! The files in envoy/prometheus and envoy/grafana, on a real Prometheus.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    process::Command,
};

use penstock_tests::*;
use serde_json::{Value, json};
use tempfile::TempDir;

/// Between them, these give every panel something to show.
const RULES: &str = "rules:
  - {name: strict, match: {paths: /strict}, key: ip, limit: 1/hour}
  - {name: trial, match: {paths: /trial}, limit: 1/hour, mode: shadow}
  - {name: paced, match: {paths: /paced}, limit: 20/s, algorithm: leaky_bucket, max_delay: 30s}
  - {name: shared, match: {paths: /shared}, limit: 1000/s, scope: fleet}
  - name: careful
    match: {paths: /careful}
    limit: 10000/s
    adaptive: {target: {latency_p95: 30s, error_rate: 50%}, window: 30s}";

/// Every text under a field called `name`, at any depth.
fn texts_of(name: &str, value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(|item| texts_of(name, item)).collect(),
        Value::Object(fields) => {
            let own = fields.get(name).and_then(Value::as_str).map(str::to_owned);
            own.into_iter().chain(fields.values().flat_map(|field| texts_of(name, field))).collect()
        }
        _ => Vec::new(),
    }
}

/// What Grafana would ask for its panels, marks and variables.
fn dashboard_queries() -> Vec<String> {
    let dashboard = shipped("grafana/penstock.json").replace("$job", "penstock");
    let dashboard = dashboard.replace("$group", ".*").replace("$rule", ".*");
    let dashboard = serde_json::from_str(&dashboard.replace("$__rate_interval", "5m")).unwrap();
    let variables = texts_of("query", &dashboard).into_iter().filter_map(|query| {
        let (series, label) = query.strip_prefix("label_values(")?.rsplit_once(", ")?;
        let label = label.trim_end_matches(')');
        Some(format!(r#"{series} and on ({label}) {{{label}!=""}}"#))
    });
    texts_of("expr", &dashboard).into_iter().chain(variables).collect()
}

/// What each alert measures: its expression without the final threshold.
fn alert_queries() -> Vec<String> {
    let alerts = serde_saphyr::from_str(&shipped("prometheus/alerts.yml")).unwrap();
    let measure = |expression: String| {
        let threshold = expression.rfind(" > ").max(expression.rfind(" == ")).unwrap();
        // A few seconds of traffic come to less than a request a second over five minutes.
        expression[..threshold].replace("> 1)", "> 0)")
    };
    texts_of("expr", &alerts).into_iter().map(measure).collect()
}

struct Prometheus {
    _process: Process,
    _folder: TempDir,
    port: Port,
}

impl Prometheus {
    /// On the shipped configuration, with only the address and the interval changed.
    async fn scraping(server: &Server) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), Port::reserve());
        let config = shipped("prometheus/prometheus.yml").replace("15s", "500ms");
        let config = config.replace("127.0.0.1:8070", &server.address().to_string());
        let token =
            output_of(server.cli().args(["token", "create", "prometheus", "--role", "viewer"]));
        let alerts = shipped("prometheus/alerts.yml");
        for (name, text) in
            [("prometheus.yml", config), ("alerts.yml", alerts), ("penstock.token", token)]
        {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let mut process = Process::spawn(
            Command::new("prometheus")
                .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"])
                .arg(format!("--web.listen-address={}", port.address()))
                .current_dir(&folder),
        );
        process.wait_for_log("Server is ready").await;
        Self { _process: process, _folder: folder, port }
    }

    async fn has_data(&self, query: &str) -> bool {
        let request =
            client().get(self.port.url("/api/v1/query")).query(&json!({ "query": query }));
        let reply: Value = request.reply().await.success().json();
        reply["data"]["result"].as_array().unwrap().iter().any(|series| series["value"][1] != "NaN")
    }
}

#[test]
fn alerts_fire_on_trouble_and_only_then() {
    let folder = repository().join("envoy/prometheus");
    output_of(
        Command::new("promtool").args(["test", "rules", "alerts.test.yml"]).current_dir(folder),
    );
    let cases = shipped("prometheus/alerts.test.yml");
    for alert in
        texts_of("alert", &serde_saphyr::from_str(&shipped("prometheus/alerts.yml")).unwrap())
    {
        assert!(cases.contains(&format!("alertname=\"{alert}\"")), "{alert} has no case");
    }
}

#[tokio::test]
async fn every_query_finds_data_and_every_metric_is_well_formed_and_documented() {
    let server = Server::start().await;
    server.save_rules(RULES).await;
    let envoy = Envoy::with("rules: []").server(&server).start().await;
    let prometheus = Prometheus::scraping(&server).await;

    let mut without_data = [dashboard_queries(), alert_queries()].concat();
    assert!(without_data.len() > 40);
    let mut edits = 0;
    wait_until_equal(Vec::new(), async || {
        edits += 1;
        server
            .save_rules(&format!("{RULES}\n  - {{name: edited, limit: {edits}/s, mode: off}}"))
            .await;
        for (path, count) in
            [("/strict", 2), ("/trial", 2), ("/paced", 3), ("/shared", 5), ("/careful", 20)]
        {
            send_many(count, 3, |_| envoy.get(path)).await;
        }
        for query in std::mem::take(&mut without_data) {
            if !prometheus.has_data(&query).await {
                without_data.push(query);
            }
        }
        without_data.clone()
    })
    .await;

    let metrics = server.metrics().await;
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, &metrics).unwrap();
    output_of(
        Command::new("promtool").args(["check", "metrics"]).stdin(File::open(&file).unwrap()),
    );

    let manual = project_file("docs/monitoring.md");
    let names: BTreeSet<_> = metrics
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next())
        .collect();
    let undocumented: Vec<_> =
        names.iter().filter(|name| !manual.contains(&format!("`{name}"))).collect();
    assert!(undocumented.is_empty(), "{undocumented:?}");
}
