use std::{
    fs,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use penstock_protocol::api::Proxy;

use super::{serving::refusal_to_serve, *};

#[tokio::test]
async fn kill_9_during_edits_loses_no_acknowledged_edit() {
    let mut server = Server::start().await;
    server.save_rules("rules: [{name: a, limit: 1/s}, {name: b, limit: 1/s}]").await;
    for _ in 0..20 {
        let editors = ["a", "b"].map(|rule| {
            let url = server.url(&format!("/api/v1/rules/{rule}"));
            let acknowledged = Arc::new(AtomicU64::new(0));
            (rule, acknowledged.clone(), tokio::spawn(raise_until_cut_off(url, acknowledged)))
        });
        let under_way =
            async || editors.iter().all(|(_, count, _)| count.load(Ordering::SeqCst) > 0);
        wait_until("edits to be under way", under_way).await;
        server.process.kill();
        let mut expected = Vec::new();
        for (rule, acknowledged, editor) in editors {
            editor.await.unwrap();
            expected.push((rule, acknowledged.load(Ordering::SeqCst)));
        }
        server.restart().await;
        for (rule, acknowledged) in expected {
            let burst =
                server.get::<Value>(&format!("/rules/{rule}")).await["burst"].as_u64().unwrap();
            // The edit in flight may have been saved too.
            assert!(
                [acknowledged, acknowledged + 1].contains(&burst),
                "{burst} for {acknowledged}"
            );
        }
    }
}

async fn raise_until_cut_off(url: String, acknowledged: Arc<AtomicU64>) {
    let client = client();
    for burst in fastrand::u64(2..1_000_000).. {
        let edit = client.patch(&url).bearer_auth(ADMIN_TOKEN).json(&json!({"burst": burst}));
        let Ok(reply) = edit.send().await else { return };
        assert_eq!(reply.status(), 200);
        acknowledged.store(burst, Ordering::SeqCst);
    }
}

#[tokio::test]
async fn a_disk_that_takes_no_more_gives_a_clear_error_and_proxies_keep_their_rules() {
    let mut server = Server::start().await;
    server.save_rules("rules: [{name: a, limit: 3/hour}]").await;
    // A limit on file size fails writes as a full disk does, and needs no privilege.
    let limit_files = |server: &Server, bytes| {
        let pid = server.process.pid().to_string();
        output_of(Command::new("prlimit").args(["--pid", &pid, &format!("--fsize={bytes}:")]));
    };
    limit_files(&server, "0");
    let refused = failure(&patch(&server, "a", json!({"limit": "9/hour"})).await, 503);
    assert!(refused.detail.starts_with("nothing was saved") && refused.detail.contains("full"));
    assert!(session(&server).await.storage_error.unwrap().contains("full"));
    post(&server, "/session", json!({"token": ADMIN_TOKEN})).await.success();

    let mut envoy = Envoy::with("rules: []").server(&server).start().await;
    in_force_on(&server, 1).await;
    assert_eq!(send_many(5, 1, |_| envoy.get("/")).await.of(200), 3);
    wait_until_equal(5.0, async || server.metric("penstock_requests_total", &[]).await).await;
    assert!(server.metric("penstock_storage_errors_total", &[]).await > 0.0);
    envoy.process.kill();

    limit_files(&server, "unlimited");
    patch(&server, "a", json!({"limit": "9/hour"})).await.success();
    assert_eq!(session(&server).await.storage_error, None);
    assert!(server.process.terminate().await.success());
    server.restart().await;
    assert_eq!(server.metric("penstock_requests_total", &[]).await, 5.0);
}

#[tokio::test]
async fn a_damaged_database_is_refused_and_a_backup_takes_its_place() {
    let mut server = Server::start().await;
    server.save_rules("rules: [{name: a, limit: 2/hour}]").await;
    let envoy = Envoy::with("rules: []").server(&server).start().await;
    let backup = server.api(Method::GET, "/backup").send().await.unwrap().bytes().await.unwrap();
    server.save_rules("rules: [{name: a, limit: 1/hour}]").await;
    in_force_on(&server, 1).await;
    let original = session(&server).await.revision;
    assert!(server.process.terminate().await.success());

    let database = server.data().join("penstock.db");
    let sound = fs::read(&database).unwrap();
    let changed =
        |at: usize, bytes: &[u8]| [&sound[..at], bytes, &sound[at + bytes.len()..]].concat();
    for (bytes, reason) in [
        (changed(0, b"not a database"), "damaged"),
        (changed(8_192, &[0xff; 8_192]), "damaged"),
        (sound[..sound.len() / 2].to_vec(), "damaged"),
        (changed(60, &99_u32.to_be_bytes()), "a newer Penstock"),
        (changed(68, b"else"), "not a Penstock database"),
    ] {
        fs::write(&database, &bytes).unwrap();
        let error = refusal_to_serve(server.data(), &[], &[]).await;
        assert!(error.contains("penstock.db") && error.contains(reason), "{error}");
        assert!(fs::read(&database).unwrap() == bytes, "it must be left as it is");
    }
    assert_eq!(send_many(3, 1, |_| envoy.get("/")).await.of(200), 1);

    // The restored database's second revision is not the one that the proxy has.
    fs::write(&database, backup).unwrap();
    envoy.process.freeze();
    server.restart().await;
    assert_eq!(server.get::<Value>("/rules/a").await["limit"], "2/hour");
    server.save_rules("rules: [{name: a, limit: 5/hour}]").await;
    let restored = session(&server).await.revision;
    assert!(restored.number == original.number && restored != original);
    envoy.process.thaw();
    let applied = async || server.get::<Vec<Proxy>>("/proxies").await.pop()?.revision;
    wait_until_equal(Some(restored), applied).await;
    in_force_on(&server, 1).await;
    assert_eq!(send_many(6, 1, |_| envoy.get("/")).await.of(200), 4);
}

#[tokio::test]
async fn a_backup_restores_fleet_counts_unless_newer_ones_have_survived() {
    async fn take(server: &Server, cost: u64) -> Value {
        let spent = post(server, "/rules/plan/take", json!({"cost": cost})).await.success();
        spent.json::<Value>()["remaining"].take()
    }
    let mut server = Server::start().await;
    server.save_rules("rules: [{name: plan, limit: 100/month, scope: fleet}]").await;
    assert_eq!(take(&server, 30).await, 70);
    let backup = server.api(Method::GET, "/backup").send().await.unwrap().bytes().await.unwrap();

    let setup = Server::setup();
    fs::write(setup.data().join("penstock.db"), &backup).unwrap();
    let mut restored = setup.start().await;
    assert_eq!(take(&restored, 1).await, 69);
    assert!(restored.process.terminate().await.success());
    restored.restart().await;
    assert_eq!(take(&restored, 1).await, 68);

    assert_eq!(take(&server, 50).await, 20);
    assert!(server.process.terminate().await.success());
    let setup = Server::setup();
    fs::write(setup.data().join("penstock.db"), &backup).unwrap();
    for name in
        ["quota.db", "quota.db-wal"].into_iter().filter(|it| server.data().join(it).exists())
    {
        fs::copy(server.data().join(name), setup.data().join(name)).unwrap();
    }
    assert_eq!(take(&setup.start().await, 1).await, 19);
}
