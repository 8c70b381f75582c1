//! What `penstock envoy-config` writes, and the copies in `envoy/`, on real Envoy.

use std::{fs, process::Command};

use penstock_tests::*;
use tempfile::TempDir;

const THREE_AN_HOUR: &str = "rules: [{name: few, key: ip, limit: 3/hour}]";
const THREE_FOR_THE_FLEET: &str = "rules: [{name: few, limit: 3/hour, scope: fleet}]";

/// An Envoy run on a file's own text, with only its ports changed, as the manual says to.
struct Shipped {
    _process: Process,
    _files: TempDir,
    _upstream: Upstream,
    listener: Port,
    admin: Port,
}

impl Shipped {
    async fn start(config: &str, ports: &[(u16, u16)]) -> Self {
        let (listener, admin, upstream) = (Port::reserve(), Port::reserve(), Upstream::start());
        let usual =
            [(10000, listener.number()), (9901, admin.number()), (8080, upstream.address().port())];
        let config = usual.iter().chain(ports).fold(config.to_owned(), |config, (from, to)| {
            config.replace(&format!("port_value: {from}\n"), &format!("port_value: {to}\n"))
        });
        let files = TempDir::new().unwrap();
        fs::write(files.path().join("envoy.yaml"), config).unwrap();
        output_of(penstock().arg("filter").current_dir(&files));
        let mut process = Process::spawn(
            Command::new(envoy_program())
                .args(["-c", "envoy.yaml", "--concurrency", "2", "--disable-hot-restart"])
                .env("PENSTOCK_PROXY_TOKEN", PROXY_TOKEN)
                .current_dir(&files),
        );
        let is_listening =
            async |_: &Process| std::net::TcpStream::connect(listener.address()).is_ok();
        process.wait_until_ready(is_listening).await;
        assert!(!process.log().to_lowercase().contains("deprecated"));
        Self { _process: process, _files: files, _upstream: upstream, listener, admin }
    }

    async fn send(&self, count: usize) -> Tally {
        let client = client();
        send_many(count, 4, |_| client.get(self.listener.url("/"))).await
    }

    async fn wait_for_a_refusal(&self) {
        wait_until("a refusal", async || self.send(1).await.of(429) == 1).await;
    }
}

fn generate(args: &[&str]) -> String {
    output_of(penstock().arg("envoy-config").args(args))
}

#[test]
fn the_copies_in_the_repository_are_current() {
    let fresh = TempDir::new().unwrap();
    let script = repository().join("scripts/write-configs");
    output_of(Command::new(script).arg(penstock_program()).arg(fresh.path()));
    let names = output_of(Command::new("find").args([".", "-type", "f"]).current_dir(&fresh));
    assert_eq!(names.lines().count(), 6);
    for name in names.lines() {
        let expected = fs::read_to_string(fresh.path().join(name)).unwrap();
        assert!(shipped(name) == expected, "envoy/{name} is out of date: run `make configs`");
    }
}

#[tokio::test]
async fn standalone_limits_and_labels_its_stats() {
    let config = shipped("standalone.yaml").replace("limit: 100/s", "limit: 3/hour");
    let envoy = Shipped::start(&config, &[]).await;
    let client = client();
    let forged =
        |n| client.get(envoy.listener.url("/")).header("x-forwarded-for", format!("10.0.0.{n}"));
    assert_eq!(send_many(8, 4, forged).await, Tally([(200, 3), (429, 5)].into()));
    wait_until("labelled counters", async || {
        let page =
            client.get(envoy.admin.url("/stats/prometheus?filter=penstock")).reply().await.body;
        let has =
            |parts: &[&str]| page.lines().any(|line| parts.iter().all(|part| line.contains(part)));
        has(&[r#"penstock_requests{outcome="allowed"} 3"#])
            && has(&["penstock_rule{", r#"rule="per-client""#, r#"outcome="denied""#, "} 5"])
    })
    .await;
}

#[tokio::test]
async fn managed_takes_its_rules_from_the_server() {
    let server = Server::start().await;
    server.save_rules(THREE_AN_HOUR).await;
    let envoy = Shipped::start(&shipped("managed.yaml"), &[(8070, server.address().port())]).await;
    envoy.wait_for_a_refusal().await;
}

#[tokio::test]
async fn fleet_counts_on_the_quota_replicas() {
    let (server, replica) = (Server::start().await, Server::start().await);
    server.save_rules(THREE_FOR_THE_FLEET).await;
    let ports = [(8070, server.address().port()), (8071, replica.address().port())];
    let envoy = Shipped::start(&shipped("fleet.yaml"), &ports).await;
    envoy.wait_for_a_refusal().await;
    wait_until("a call to the replicas' cluster", async || {
        let stat = envoy.admin.url("/stats?filter=^cluster.penstock-quota.upstream_rq_200$");
        !client().get(stat).reply().await.body.is_empty()
    })
    .await;
}

#[tokio::test]
async fn envoy_fetches_the_module_from_the_server_over_tls() {
    let certificate = Certificate::localhost();
    let (certificate_path, port) = (certificate.path(), Port::reserve());
    let data = TempDir::new().unwrap();
    let rules = data.path().join("rules.yaml");
    fs::write(&rules, THREE_AN_HOUR).unwrap();
    let mut server = Process::spawn(
        penstock()
            .args(["serve", "--listen", &port.address().to_string(), "--data"])
            .args([data.path(), "--rules".as_ref(), &rules])
            .args([
                "--tls-cert".as_ref(),
                &*certificate_path,
                "--tls-key".as_ref(),
                &certificate.key_path(),
            ])
            .env("PENSTOCK_PROXY_TOKEN", PROXY_TOKEN),
    );
    server.wait_for_log("Dashboard:").await;
    let config = generate(&[
        &format!("--server=localhost:{port}"),
        &format!("--server-ca={}", certificate_path.display()),
        &format!("--filter=https://{}/filter.wasm", port.address()),
    ]);
    Shipped::start(&config, &[]).await.wait_for_a_refusal().await;
}

#[tokio::test]
async fn the_snippet_works_among_the_filters_of_another_configuration() {
    let server = Server::start().await;
    let rules = "rules:
      - {name: few, key: 'header:x-user', limit: 3/hour, response: {body: Long enough to be worth compressing}}";
    server.save_rules(rules).await;
    let snippet = shipped("snippet.yaml");
    // Pasted as text, under the comment that numbers each part.
    let part = |number: &str, indent: usize| -> String {
        let lines = snippet.split("\n\n").find(|part| part.starts_with(number)).unwrap().lines();
        let lines = lines.filter(|line| !["http_filters:", "clusters:"].contains(line));
        lines.map(|line| format!("{:indent$}{line}\n", "")).collect()
    };
    let config = include_str!("another-envoy.yaml")
        .replace("# FILTER\n", &part("# 1.", 16))
        .replace("# CLIENT ADDRESS\n", &part("# 2.", 16))
        .replace("# CLUSTER\n", &part("# 3.", 2));
    let envoy = Shipped::start(&config, &[(8070, server.address().port())]).await;
    envoy.wait_for_a_refusal().await;

    let client = client();
    let get = |path| client.get(envoy.listener.url(path)).header("x-login", "ann");
    for (path, status) in [("/closed", 403), ("/exempt", 200)] {
        assert_eq!(send_many(5, 1, |_| get(path)).await.of(status), 5, "{path}");
    }
    assert_eq!(send_many(5, 1, |_| get("/")).await, Tally([(200, 3), (429, 2)].into()));
    let refusal = get("/").header("accept-encoding", "gzip").reply().await;
    assert_eq!((refusal.status, refusal.header("content-encoding")), (429, Some("gzip")));
}

#[tokio::test]
async fn a_rule_file_and_trusted_hops_are_written_in() {
    let rules = tempfile::NamedTempFile::new().unwrap();
    let text = "\u{feff}rules:\r\n- name: few\r\n  description: \"a: 'b'\\n# {c}\"\r\n  key: ip\r\n  limit: 3 per hour\r\n";
    fs::write(&rules, text).unwrap();
    let file = format!("--rules={}", rules.path().display());
    let envoy =
        Shipped::start(&generate(&["--mode=standalone", "--trusted-hops=1", &file]), &[]).await;
    let client = client();
    let from_two_clients = |n: usize| {
        let addresses = format!("10.0.0.{n}, 192.0.2.{}", n % 2);
        client.get(envoy.listener.url("/")).header("x-forwarded-for", addresses)
    };
    assert_eq!(send_many(10, 4, from_two_clients).await.of(200), 6);
}

#[test]
fn flags_that_would_give_a_broken_configuration_are_refused() {
    let fleet_rules = tempfile::NamedTempFile::new().unwrap();
    fs::write(&fleet_rules, THREE_FOR_THE_FLEET).unwrap();
    let fleet_rules = format!("--mode=standalone --rules={}", fleet_rules.path().display());
    for (flags, cause) in [
        ("--upstream=http://api:80", "expected HOST:PORT"),
        ("--rules=absent.yaml", "absent.yaml"),
        (&fleet_rules, "admin"),
        ("--mode=standalone --quota-server=a:1", "--mode fleet"),
        ("--filter=https://example.com/p.wasm", "--server-ca"),
        ("--format=istio --server=penstock:8070", "full name"),
        ("--format=istio --mode=standalone", "--filter URL"),
        ("--format=envoy-gateway --filter=penstock.wasm", "not an http or https URL"),
        ("--format=envoy-gateway --server-ca=ca.pem", "--format envoy"),
    ] {
        let output = penstock().arg("envoy-config").args(flags.split(' ')).output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && output.stdout.is_empty(), "{flags}");
        assert!(error.contains(cause), "{flags}: {error}");
    }
}

#[tokio::test]
async fn the_load_scripts_report_what_the_limit_allows() {
    let rules = "rules: [{name: few, key: 'header:x-api-key', limit: 3/hour}]";
    let folder = repository().join("envoy/load");

    let mut envoy = Envoy::with(rules).start().await;
    let script = ["-t1", "-c2", "-d2s", "--timeout=60s", "-s", "verify.lua", &envoy.url("/")];
    let report = output_of(
        Command::new("wrk").args(script).args(["--", "x-api-key", "2"]).current_dir(&folder),
    );
    assert!(report.contains("status 200: 6 (") && report.contains("status 429: "), "{report}");

    envoy.restart().await;
    let mut locust = Process::spawn(
        Command::new("locust")
            .args(["--headless", "--only-summary", "--users=2", "--spawn-rate=2", "--rate=50"])
            .args(["--host", &envoy.url("")])
            .env("PYTHONDONTWRITEBYTECODE", "1")
            .current_dir(&folder),
    );
    let has_enough = async |_: &Process| {
        envoy.upstream().hits() == 12 && envoy.stat("http.ingress.downstream_rq_4xx").await > 20
    };
    locust.wait_until_ready(has_enough).await;
    assert!(locust.terminate().await.success());
    let report = locust.log().split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        report.contains("GET allowed 6 0(0.00%)") && report.contains("GET refused"),
        "{report}"
    );
}
