//! The harness does what other tests rely on it for.

use std::process::Command;

use penstock_tests::*;

const GENEROUS: &str = "rules: [{name: all, limit: 1000/s}]";

#[tokio::test]
async fn the_request_chooses_the_upstreams_answer() {
    let envoy = Envoy::with(GENEROUS).http2_upstream().workers(2).start().await;
    let request = envoy.post("/").header("x-status", 418).header("x-reply-header", "x-cost: 7");
    let reply = request.header("x-reply-trailer", "a: b").body("hello").reply().await;
    assert_eq!((reply.status, reply.header("x-cost"), &*reply.body), (418, Some("7"), "hello"));
    assert_eq!(envoy.get("/").header("x-reset", "yes").status().await, 503);
    assert_eq!(send_raw(envoy.address(), "/a/../b", b"x-status: 204\r\n").await, 204);

    let held = tokio::spawn(envoy.get("/").header("x-hold", "yes").status());
    envoy.upstream().wait_until_holding(1).await;
    envoy.upstream().release();
    assert_eq!(held.await.unwrap(), 200);
    assert_eq!(envoy.upstream().hits(), 4);
}

#[tokio::test]
async fn envoy_serves_across_a_reload_and_a_hot_restart() {
    let mut envoy = Envoy::with(GENEROUS).reloadable().hot_restartable().start().await;
    assert!(envoy.reconfigure(0, "rules: []").await);
    envoy.hot_restart().await;
    assert_eq!(envoy.get("/").status().await, 200);
}

#[tokio::test]
async fn a_tls_listener_requires_the_clients_certificate() {
    let (server, peer) = (Certificate::localhost(), Certificate::new("web", "URI:spiffe://a/web"));
    let envoy = Envoy::with(GENEROUS).tls(&server, &[&peer]).start().await;
    let url = format!("https://{}/", envoy.address());
    let trusting = || client_builder().tls_certs_only([server.root()]);
    assert_eq!(trusting().identity(peer.identity()).build().unwrap().get(&url).status().await, 200);
    assert!(trusting().build().unwrap().get(&url).send().await.is_err());
}

#[tokio::test]
async fn dropping_a_process_stops_its_children_too() {
    let mut shell = Process::spawn(Command::new("sh").args(["-c", "sleep 600 & echo $! up; wait"]));
    shell.wait_for_log("up").await;
    let child = shell.log().split(' ').next().unwrap().to_owned();
    drop(shell);
    wait_until("the child to stop", async || {
        let state = Command::new("ps").args(["-o", "state=", "-p", &child]).output().unwrap();
        matches!(state.stdout.first(), None | Some(b'Z'))
    })
    .await;
}
