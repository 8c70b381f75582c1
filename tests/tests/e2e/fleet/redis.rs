//! The quota service on each kind of Redis deployment, through the call that filters make.

use penstock_protocol::{
    Fingerprint,
    quota::{Answer, Ask, Call, Quota, Reply, Step, Take},
};
use penstock_tests::{Certificate, Fetch, Server, Valkey, penstock, wait_for, wait_until};
use reqwest::Method;

const HOUR: u64 = 3_600_000_000;

async fn replica(args: &[&str]) -> Server {
    super::serve(&[&["--quota-only"], args].concat()).await
}

/// Applies a step to each key's bucket of 100 a week.
async fn call(server: &Server, keys: u128, step: Step) -> Reply {
    let quota = Quota { count: 100, capacity: 100, period: 168 * HOUR, ..Quota::default() };
    let asks = (0..keys).map(|key| Ask(0, Fingerprint(key), step)).collect();
    let request = server.api(Method::POST, "/quota");
    let call = Call { quotas: vec![quota], asks };
    request.json(&call).reply().await.success().json()
}

async fn apply(server: &Server, keys: u128, step: Step) -> Vec<Option<Answer>> {
    call(server, keys, step).await.answers
}

/// What each key has left after one more is taken, or None if the store failed.
async fn take(server: &Server, keys: u128) -> Vec<Option<u64>> {
    let answers = apply(server, keys, Step::Take(Take { cost: 1, ..Take::default() })).await;
    answers.into_iter().map(|answer| Some(answer?.remaining)).collect()
}

async fn wait_until_served(server: &Server, keys: u128) {
    wait_until("every key to be served", async || {
        apply(server, keys, Step::Peek(1)).await.iter().all(Option::is_some)
    })
    .await;
}

async fn readiness(server: &Server) -> (u16, String) {
    let reply = penstock_tests::client().get(server.url("/readyz")).reply().await;
    (reply.status, reply.body)
}

async fn wait_until_unready_because(server: &Server, reason: &str) {
    wait_until(reason, async || {
        readiness(server).await.0 == 503 && server.process.log().contains(reason)
    })
    .await;
}

#[tokio::test]
async fn it_starts_without_redis_and_outlives_a_script_flush_and_a_restart() {
    let mut valkey = Valkey::start().await;
    valkey.process.kill();
    let server = replica(&["--redis", &valkey.url()]).await;
    assert_eq!(take(&server, 1).await, [None]);
    wait_until_unready_because(&server, "refused").await;

    valkey.restart().await;
    wait_until_served(&server, 1).await;
    assert_eq!(readiness(&server).await.0, 200);
    assert_eq!(take(&server, 1).await, [Some(99)]);
    valkey.run(&["SCRIPT", "FLUSH"]);
    assert_eq!(take(&server, 1).await, [Some(98)]);

    valkey.restart().await;
    wait_until_served(&server, 1).await;
    assert_eq!(take(&server, 1).await, [Some(99)]);
}

#[tokio::test]
async fn a_charge_that_timed_out_is_not_sent_again() {
    let valkey = Valkey::start().await;
    let server = replica(&["--redis", &valkey.url(), "--redis-timeout", "1s"]).await;
    wait_until_served(&server, 1).await;
    valkey.process.freeze();
    for _ in 0..20 {
        assert_eq!(take(&server, 1).await, [None]);
    }
    valkey.process.thaw();
    let answer = wait_for("Redis", async || apply(&server, 1, Step::Peek(1)).await[0]).await;
    assert!(answer.remaining >= 99, "only the first call is sent: {answer:?}");
}

#[tokio::test]
async fn a_demoted_or_full_redis_is_an_outage_and_then_recovers() {
    let (valkey, other) = (Valkey::start().await, Valkey::start().await);
    let server = replica(&["--redis", &valkey.url()]).await;
    wait_until_served(&server, 1).await;

    valkey.run(&["CONFIG", "SET", "maxmemory", "1"]);
    assert_eq!(take(&server, 2).await, [None, None]);
    assert!(server.process.log().contains("OOM"));
    valkey.run(&["CONFIG", "SET", "maxmemory", "0"]);

    valkey.run(&["REPLICAOF", "127.0.0.1", &other.port.to_string()]);
    assert_eq!(take(&server, 1).await, [None]);
    wait_until_unready_because(&server, "it is a replica").await;
    valkey.run(&["REPLICAOF", "NO", "ONE"]);
    wait_until_served(&server, 1).await;
    assert_eq!(take(&server, 2).await, [Some(99); 2]);
}

#[tokio::test]
async fn a_mistake_about_sentinel_is_named() {
    let sentinel = Valkey::with(&["--sentinel"]).await;
    let unnamed = replica(&["--redis", &sentinel.url()]).await;
    wait_until_unready_because(&unnamed, "--redis-primary").await;
    let misnamed = replica(&["--redis", &sentinel.url(), "--redis-primary", "limits"]).await;
    wait_until_unready_because(&misnamed, "knows no primary named").await;
}

#[tokio::test]
async fn on_a_cluster_it_follows_a_moving_slot_and_loses_only_a_dead_nodes_keys() {
    const KEYS: u128 = 60;
    let mut nodes = Valkey::cluster(3).await;
    let server = replica(&["--redis", &nodes[2].url()]).await;
    wait_until_served(&server, KEYS).await;
    assert_eq!(take(&server, KEYS).await, [Some(99); KEYS as usize]);

    let (from, to) = (&nodes[0], &nodes[1]);
    let (key, id) = (from.run(&["RANDOMKEY"]), |node: &Valkey| node.run(&["CLUSTER", "MYID"]));
    let slot = from.run(&["CLUSTER", "KEYSLOT", &key]);
    to.run(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &id(from)]);
    from.run(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &id(to)]);
    from.run(&["MIGRATE", "127.0.0.1", &to.port.to_string(), &key, "0", "60000"]);
    assert_eq!(take(&server, KEYS).await, [Some(98); KEYS as usize]);
    assert!(from.run(&["INFO", "errorstats"]).contains("errorstat_ASK"));
    for node in [to, from] {
        node.run(&["CLUSTER", "SETSLOT", &slot, "NODE", &id(to)]);
    }
    assert_eq!(take(&server, KEYS).await, [Some(97); KEYS as usize]);

    // The seed is the node that dies, so the map must come from the others.
    let lost: usize = nodes[2].run(&["DBSIZE"]).parse().unwrap();
    nodes[2].process.kill();
    let answers = take(&server, KEYS).await;
    assert_eq!(answers.iter().filter(|answer| answer.is_none()).count(), lost);
    assert!(lost > 0 && answers.iter().flatten().all(|&remaining| remaining == 96));
    assert_eq!(readiness(&server).await.0, 200);
    assert!(call(&server, KEYS, Step::Peek(1)).await.is_partly_down);
}

#[tokio::test]
async fn it_speaks_mutual_tls_as_a_user_with_few_rights_and_never_logs_the_password() {
    let (certificate, client) = (Certificate::localhost(), Certificate::new("penstock", "DNS:a"));
    let [cert, key, client_cert, client_key] =
        [certificate.path(), certificate.key_path(), client.path(), client.key_path()]
            .map(|path| path.display().to_string());
    let tls = ["--tls-port", "SPARE_PORT", "--tls-cert-file", &cert, "--tls-key-file", &key];
    let valkey = Valkey::with(&[&tls[..], &["--tls-ca-cert-file", &client_cert]].concat()).await;
    let user = "ACL SETUSER penstock on >se@cret ~penstock:* \
                +evalsha +eval +time +mget +set +del +select +cluster|slots +asking";
    valkey.run(&user.split(' ').collect::<Vec<_>>());

    let url =
        |password| format!("rediss://penstock:{password}@localhost:{}/2", valkey.spare_port());
    let identity = ["--redis-cert", &client_cert, "--redis-key", &client_key];
    let start = async |args: &[&str]| replica(&[args, &identity].concat()).await;

    let server = start(&["--redis", &url("se%40cret"), "--redis-ca", &cert]).await;
    wait_until_served(&server, 1).await;
    assert_eq!(take(&server, 1).await, [Some(99)]);
    assert!(valkey.run(&["INFO", "keyspace"]).contains("db2:keys=1,expires=1"));

    let apart = ["--redis", &url("x"), "--redis-password", "se@cret", "--redis-ca", &cert];
    wait_until_served(&start(&apart).await, 1).await;

    let wrong = start(&["--redis", &url("hunter2"), "--redis-ca", &cert]).await;
    wait_until_unready_because(&wrong, "WRONGPASS").await;
    assert!(![wrong.process.log(), readiness(&wrong).await.1].concat().contains("hunter2"));

    let distrustful = start(&["--redis", &url("se%40cret"), "--redis-ca", &client_cert]).await;
    wait_until_unready_because(&distrustful, "certificate").await;
}

#[test]
fn a_bad_url_is_refused_with_the_fix_and_without_its_password() {
    let data = tempfile::TempDir::new().unwrap();
    let mut serve = penstock();
    serve.args(["serve", "--listen", "127.0.0.1:0", "--redis", "http://:hunter2@127.0.0.1:1"]);
    let output = serve.arg("--data").arg(data.path()).output().unwrap();
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && error.contains("Write redis://"), "{error}");
    assert!(!error.contains("hunter2"));
}
