//! Starting, listening and stopping.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

use futures_util::future::join_all;
use tempfile::TempDir;

use super::*;

fn serve(data: &Path) -> Command {
    let mut command = penstock();
    command.args(["serve", "--data"]).arg(data).env("PENSTOCK_LISTEN", "127.0.0.1:0");
    command
}

/// What a server that must not start says.
pub async fn refusal_to_serve(data: &Path, args: &[&str], variables: &[(&str, &str)]) -> String {
    let mut process = Process::spawn(serve(data).args(args).envs(variables.iter().copied()));
    assert!(!process.wait().await.success());
    process.log()
}

/// The process, the address in its link, and the link's code.
async fn start(command: &mut Command) -> (Process, String, String) {
    let mut process = Process::spawn(command);
    process.wait_for_log("Proxy token").await;
    let log = process.log();
    let link = log.lines().find_map(|line| line.strip_prefix("Dashboard: ")).unwrap();
    let (url, code) = link.split_once("/#token=").unwrap();
    (process, url.to_owned(), code.to_owned())
}

#[tokio::test]
async fn a_first_start_makes_private_tokens_and_prints_a_link_without_them() {
    let folder = TempDir::new().unwrap();
    let data = folder.path().join("data");
    let (mut process, url, code) =
        start(serve(&data).args(["--log-format=json", "--log=debug"])).await;
    let sign_in = client().post(format!("{url}/api/v1/session")).json(&json!({"token": code}));
    assert_eq!(sign_in.reply().await.success().json::<Session>().name, "admin");
    assert_eq!(client().get(format!("{url}/metrics")).bearer_auth(&code).status().await, 401);
    let again = client().post(format!("{url}/api/v1/session")).json(&json!({"token": code}));
    assert_eq!(again.status().await, 401);
    for name in ["", "admin.token", "proxy.token", "penstock.db", "penstock.db-wal", "quota.db"] {
        assert_eq!(data.join(name).metadata().unwrap().permissions().mode() & 0o077, 0, "{name}");
    }
    assert!(process.terminate().await.success());

    let admin = fs::read_to_string(data.join("admin.token")).unwrap();
    let log = process.log();
    assert!(!log.contains(admin.trim()));
    let last: Value = serde_json::from_str(log.lines().last().unwrap()).unwrap();
    assert_eq!(last["message"], "stopped");
    let (_process, url, _) = start(&mut serve(&data)).await;
    assert_eq!(
        client().get(format!("{url}/metrics")).bearer_auth(admin.trim()).status().await,
        200
    );
}

#[tokio::test]
async fn a_start_that_cannot_work_says_why() {
    let server = Server::start().await;
    let (other, address) = (TempDir::new().unwrap(), server.address().to_string());
    let twins = [("PENSTOCK_ADMIN_TOKEN", "same"), ("PENSTOCK_PROXY_TOKEN", "same")];
    let tls = ["--tls-cert", "absent.pem", "--tls-key", "absent.key"];
    for (error, reason) in [
        (refusal_to_serve(server.data(), &[], &[]).await, "another server"),
        (refusal_to_serve(other.path(), &["--listen", &address], &[]).await, "--listen"),
        (refusal_to_serve(other.path(), &[], &twins).await, "must differ"),
        (refusal_to_serve(other.path(), &tls, &[]).await, "absent.pem"),
        (refusal_to_serve(other.path(), &["--rules", "absent.yaml"], &[]).await, "absent.yaml"),
        (refusal_to_serve(other.path(), &["--quota-only"], &[]).await, "--redis"),
    ] {
        assert!(error.contains(reason), "{error}");
    }
}

#[tokio::test]
async fn tls_serves_the_api_with_a_secure_cookie() {
    let (data, certificate) = (TempDir::new().unwrap(), Certificate::localhost());
    let mut command = serve(data.path());
    command.arg("--tls-cert").arg(certificate.path()).arg("--tls-key").arg(certificate.key_path());
    let (_process, url, code) = start(&mut command).await;
    let trusting = client_builder().tls_certs_only([certificate.root()]).build().unwrap();
    let sign_in = trusting.post(format!("{url}/api/v1/session")).json(&json!({"token": code}));
    assert!(sign_in.reply().await.success().header("set-cookie").unwrap().ends_with("; Secure"));
    assert!(client().get(url.replace("https:", "http:")).send().await.is_err());
}

#[tokio::test]
async fn a_renewed_certificate_is_taken_up_once_its_key_fits() {
    let (data, old, new) =
        (TempDir::new().unwrap(), Certificate::localhost(), Certificate::localhost());
    let roots = [old.root(), new.root()];
    let mut command = serve(data.path());
    command.arg("--tls-cert").arg(old.path()).arg("--tls-key").arg(old.key_path());
    let (mut process, url, _) = start(&mut command).await;
    let trusted = async || {
        let call = async |root| {
            let client = client_builder().tls_certs_only([root]).build().unwrap();
            client.get(format!("{url}/healthz")).send().await.is_ok()
        };
        join_all(roots.clone().map(call)).await
    };

    fs::copy(new.path(), old.path()).unwrap();
    process.wait_for_log("refused a TLS certificate").await;
    assert_eq!(trusted().await, [true, false]);
    fs::copy(new.key_path(), old.key_path()).unwrap();
    process.wait_for_log("took up a new TLS certificate").await;
    assert_eq!(trusted().await, [false, true]);
}

#[tokio::test]
async fn stopping_answers_held_calls_and_saves_the_counts() {
    let mut server = Server::start().await;
    let mut proxy = FakeProxy::new("default");
    proxy.sync(&server).await;
    proxy.report.requests.allowed = 7;
    let held = tokio::spawn(proxy.request(&server, PROXY_TOKEN).status());
    let reported = async || server.get::<Value>("/proxies").await[0]["requests"]["allowed"].take();
    wait_until_equal(json!(7), reported).await;
    assert!(server.process.terminate().await.success());
    assert_eq!(held.await.unwrap(), 200);
    server.restart().await;
    assert_eq!(server.metric("penstock_requests_total", &[]).await, 7.0);
}
