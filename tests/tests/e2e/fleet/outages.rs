//! Fleet rules while the quota service or its store is away, and when it is back.

use std::{
    cell::Cell,
    sync::Arc,
    time::{Duration, Instant},
};

use penstock_tests::{
    Envoy, Fetch, Load, Port, Server, Valkey, cluster, send_many, wait_until, wait_until_equal,
};
use serde_json::json;
use tokio::{io::AsyncWriteExt, net::TcpStream};

use super::{Fleet, Store, serve, spend};

const RULES: &str = "
    {name: share, match: {paths: /share}, key: 'header:x-key', limit: 10/hour, scope: fleet},
    {name: allow, match: {paths: /allow}, key: 'header:x-key', limit: 1/hour, scope: fleet, on_outage: allow},
    {name: deny, match: {paths: /deny}, limit: 1000000/s, scope: fleet, on_outage: deny, exact: true},
    {name: load, match: {paths: /load}, limit: 1000000/s, scope: fleet},
";

const TIMEOUT: Duration = Duration::from_millis(500);

fn impatient(envoy: penstock_tests::EnvoySetup) -> penstock_tests::EnvoySetup {
    envoy.admin(json!({"quota_timeout": format!("{TIMEOUT:?}")}))
}

async fn wait_for_the_fleet_count(envoys: &[Envoy]) {
    for envoy in envoys {
        wait_until("the fleet's count", async || envoy.get("/deny").status().await == 200).await;
    }
}

/// Keeps requests flowing while `disturbance` runs. Each must pass.
async fn under_load(envoys: &[Envoy], disturbance: impl Future<Output = ()>) {
    let requests: Arc<[_]> = envoys.iter().map(|envoy| envoy.get("/load")).collect();
    let load = Load::start(4, move |turn| requests[turn % requests.len()].try_clone().unwrap());
    disturbance.await;
    let tally = load.stop().await;
    assert!(tally.0.keys().eq([&200]), "{tally:?}");
}

/// Checks each `on_outage` policy on two proxies, with keys that start with `round`.
async fn assert_outage_policies(envoys: &[Envoy], round: &str) {
    for envoy in envoys {
        wait_until("refusals that do not wait for the timeout", async || {
            let started = Instant::now();
            envoy.get("/deny").status().await == 429 && started.elapsed() < TIMEOUT
        })
        .await;
        let passed = async |path, count| {
            let tally = send_many(count, 4, |_| envoy.get(path).header("x-key", round)).await;
            assert_eq!(tally.of(200) + tally.of(429), count, "{tally:?}");
            tally.of(200)
        };
        assert_eq!(passed("/allow", 20).await, 20);
        // A server that has just restarted may not have heard from both proxies yet.
        let shares: &[usize] = if round == "killed again" { &[5, 10] } else { &[5] };
        assert!(shares.contains(&passed("/share", 20).await), "{round}");
    }
}

async fn assert_limits_resume(envoys: &[Envoy], round: &str) {
    let mut attempt = 0;
    wait_until("one count again", async || {
        attempt += 1;
        let request = |turn: usize| {
            envoys[turn % 2].get("/allow").header("x-key", format!("{round} {attempt}"))
        };
        send_many(4, 1, request).await.of(200) == 1
    })
    .await;
    wait_for_the_fleet_count(envoys).await;
}

async fn wait_until_proxies_know_of_each_other(fleet: &Fleet) {
    // A proxy learns the count from the same replies that bring it rules.
    let proxies = async || fleet.server.metric("penstock_proxies", &[("state", "current")]).await;
    wait_until_equal(2.0, proxies).await;
}

#[tokio::test]
async fn a_frozen_or_killed_redis_fails_no_request_and_limits_resume() {
    let mut fleet = Fleet::of(2, Store::Redis, RULES, impatient).await;
    wait_until_proxies_know_of_each_other(&fleet).await;
    fleet.edit(RULES).await;
    let (envoys, server, valkey) = (&fleet.envoys, &fleet.server, fleet.valkey.as_mut().unwrap());
    let open_breakers = async || server.metric("penstock_open_breakers", &[]).await;
    under_load(envoys, async {
        valkey.process.freeze();
        assert_outage_policies(envoys, "frozen").await;
        wait_until_equal(2.0, open_breakers).await;
        valkey.process.thaw();
        assert_limits_resume(envoys, "thawed").await;
        wait_until_equal(0.0, open_breakers).await;

        valkey.process.kill();
        assert_outage_policies(envoys, "killed").await;
        valkey.restart().await;
        assert_limits_resume(envoys, "restarted").await;
    })
    .await;
}

#[tokio::test]
async fn a_frozen_or_killed_server_fails_no_request_and_keeps_its_counts() {
    let mut fleet = Fleet::of(2, Store::Embedded, RULES, impatient).await;
    wait_until_proxies_know_of_each_other(&fleet).await;
    fleet.edit(RULES).await;
    let (envoys, server) = (&fleet.envoys, &mut fleet.server);
    let step = |action, key| json!({"action": action, "key": [key]});
    under_load(envoys, async {
        server.process.freeze();
        assert_outage_policies(envoys, "frozen").await;
        server.process.thaw();
        assert_limits_resume(envoys, "thawed").await;

        assert_eq!(spend(server, "allow", step("take", "before the stop")).await, 0);
        assert!(server.process.terminate().await.success());
        server.restart().await;
        assert_limits_resume(envoys, "restarted").await;
        assert_eq!(spend(server, "allow", step("peek", "before the stop")).await, 0);

        assert_eq!(spend(server, "allow", step("take", "before the kill")).await, 0);
        wait_for_two_saves(server).await;
        server.process.kill();
        assert_outage_policies(envoys, "killed again").await;
        server.restart().await;
        assert_limits_resume(envoys, "revived").await;
        assert_eq!(spend(server, "allow", step("peek", "before the kill")).await, 0);
    })
    .await;
}

/// The first may have been under way already.
async fn wait_for_two_saves(server: &Server) {
    let saves = async || server.metric("penstock_quota_store_saves_total", &[]).await;
    let before = saves().await;
    wait_until("two saves", async || saves().await >= before + 2.0).await;
}

#[tokio::test]
async fn a_sentinel_failover_fails_no_request_and_keeps_the_counts() {
    let mut primary = Valkey::start().await;
    let standby = Valkey::replica_of(&primary).await;
    let sentinel = Valkey::sentinel("limits", &primary).await;
    let absent = Port::reserve();
    let sentinels = format!("redis://{},{}", absent.address(), sentinel.url());
    let server = serve(&["--redis", &sentinels, "--redis-primary", "limits"]).await;
    let fleet = Fleet::around(server, 2, RULES, |envoy| envoy).await;
    wait_for_the_fleet_count(&fleet.envoys).await;
    let request = |turn| fleet.get(turn, "/allow").header("x-key", "before").status();
    assert_eq!(request(0).await, 200);
    primary.run(&["SET", "last", "written"]);
    standby.wait_for_answer(&["GET", "last"], "written").await;

    under_load(&fleet.envoys, async {
        primary.process.kill();
        sentinel.run(&["SENTINEL", "SET", "limits", "down-after-milliseconds", "1000"]);
        assert_limits_resume(&fleet.envoys, "after").await;
    })
    .await;
    assert_eq!(request(1).await, 429);
}

#[tokio::test]
async fn replicas_share_one_count_and_need_no_admin_server() {
    let valkey = Valkey::start().await;
    let replica = async || serve(&["--quota-only", "--redis", &valkey.url()]).await;
    let replicas = [replica().await, replica().await];
    let next = Cell::new(0);
    let mut fleet = Fleet::around(serve(&["--redis", &valkey.url()]).await, 2, RULES, |envoy| {
        let own = &replicas[next.replace(next.get() + 1)];
        envoy.cluster(cluster("quota", own.address())).admin(json!({"quota_cluster": "quota"}))
    })
    .await;
    fleet.server.process.kill();
    assert_eq!(fleet.passed(4, "/allow", &[("x-key", "a")]).await, 1);
}

#[tokio::test]
async fn thousands_of_paused_requests_whose_clients_leave_cost_nothing() {
    // Room for two rounds' charges: a refusal would be remembered, and the next round not pause.
    let rules = "
        {name: rate, match: {paths: /}, limit: 1/24h, burst: 1000, scope: fleet, on_outage: deny},
        {name: slots, match: {paths: /}, algorithm: concurrency, limit: 10, scope: fleet, on_outage: deny},
    ";
    let patient = |envoy: penstock_tests::EnvoySetup| envoy.admin(json!({"quota_timeout": "10s"}));
    let fleet = Fleet::of(1, Store::Embedded, rules, patient).await;
    let envoy = &fleet.envoys[0];
    let active = async || envoy.admin("/stats?filter=downstream_rq_active").await;

    for _ in 0..4 {
        fleet.server.process.freeze();
        let mut clients = Vec::new();
        for _ in 0..500 {
            let mut client = TcpStream::connect(envoy.address()).await.unwrap();
            client.write_all(b"GET / HTTP/1.1\r\nhost: a\r\n\r\n").await.unwrap();
            clients.push(client);
        }
        wait_until("the requests to pause", async || active().await.contains(": 500\n")).await;
        drop(clients);
        wait_until("the clients to leave", async || {
            active().await.lines().all(|line| line.ends_with(": 0") || line.contains("admin"))
        })
        .await;
        fleet.server.process.thaw();
    }

    let mut passed = 0;
    wait_until("every token and slot to be back", async || {
        passed += send_many(200, 10, |_| envoy.get("/")).await.of(200);
        passed >= 1_000
    })
    .await;
    assert_eq!((passed, fleet.passed(3, "/", &[]).await), (1_000, 0));
}
