use std::fs;

use futures_util::future::join_all;
use penstock_protocol::{
    api::{HistoryDetail, HistoryEntry, Saved, Series},
    sync::Counts,
};

use super::*;

const TWO: &str = "rules: [{name: a, limit: 1/s}, {name: b, limit: 2/s}]";

fn put(server: &Server, path: &str, etag: &str, body: &str) -> RequestBuilder {
    server.api(Method::PUT, path).header("if-match", etag).body(body.to_owned())
}

async fn etag(server: &Server) -> String {
    session(server).await.revision.etag()
}

async fn rules(server: &Server) -> Value {
    server.get::<Value>("/rules").await["rules"].take()
}

#[tokio::test]
async fn of_editors_who_start_from_one_revision_only_one_saves() {
    let server = Server::start().await;
    server.save_rules(TWO).await;
    for (path, text) in [("/rules", "rules: [{name: a, limit: N/s}]"), ("/rules/a", "limit: N/min")]
    {
        let base = etag(&server).await;
        let edit = |n: u32| put(&server, path, &base, &text.replace('N', &n.to_string())).status();
        let mut statuses = join_all((10..18).map(edit)).await;
        statuses.sort_unstable();
        assert_eq!(statuses, [200, 412, 412, 412, 412, 412, 412, 412]);
        let blind = server.api(Method::PUT, path).body(text.replace('N', "99")).reply().await;
        assert!(failure(&blind, 428).detail.contains("If-Match"));
    }
    assert_eq!(session(&server).await.revision.number, 3);
}

#[tokio::test]
async fn edits_to_different_rules_do_not_conflict() {
    let server = Server::start().await;
    server.save_rules(TWO).await;
    let base = etag(&server).await;
    put(&server, "/rules/a", &base, "name: first\nlimit: 10/s").reply().await.success();
    put(&server, "/rules/b", &format!("W/{base}"), r#"{"limit": "20/s", "mode": "shadow"}"#)
        .reply()
        .await
        .success();
    failure(&put(&server, "/rules/a", &base, "limit: 3/s").reply().await, 412);
    failure(&put(&server, "/rules/b", "*", "{name: first, limit: 3/s}").reply().await, 422);
    failure(&put(&server, "/rules/c", "*", "{name: d, limit: 3/s}").reply().await, 404);

    let patches = [json!({"mode": null}), json!({"burst": 40}), json!({"match": {"paths": "/x"}})];
    for reply in join_all(patches.map(|fields| patch(&server, "b", fields))).await {
        reply.success();
    }
    let b = json!({"name": "b", "limit": "20/s", "burst": 40, "match": {"paths": ["/x"]}});
    assert_eq!(rules(&server).await, json!([{"name": "first", "limit": "10/s"}, b]));
    server.api(Method::DELETE, "/rules/first").reply().await.success();
    assert_eq!(rules(&server).await, json!([b]));
}

#[tokio::test]
async fn a_patch_keeps_replaces_or_removes_overrides_and_they_are_checked_with_it() {
    let server = Server::start().await;
    let overrides = |address| json!([{"key": [address], "limit": "9/s"}]);
    let rule =
        json!({"name": "a", "limit": "1/s", "key": "ip", "overrides": overrides("10.0.0.1")});
    server.save_rules(&json!({"rules": [{"name": "first", "limit": 0}, rule]}).to_string()).await;
    let refused = failure(&patch(&server, "a", json!({"key": null})).await, 422);
    assert!(refused.field.as_ref().unwrap().starts_with("overrides[0]"), "{refused:?}");
    for (fields, expected) in [
        (json!({"limit": "2/s"}), overrides("10.0.0.1")),
        (json!({"overrides": overrides("10.0.0.2")}), overrides("10.0.0.2")),
        (json!({"overrides": null}), Value::Null),
    ] {
        patch(&server, "a", fields).await.success();
        assert_eq!(rules(&server).await[1]["overrides"], expected);
    }
}

#[tokio::test]
async fn bad_rules_give_line_and_field_and_change_nothing() {
    let server = Server::start().await;
    server.save_rules(TWO).await;
    let before = (etag(&server).await, rules(&server).await);
    let text = "rules:\n  - name: a\n    limit: 1/s\n  - name: b\n    limit: 5/fortnight\n";
    let refused = failure(&put(&server, "/rules", "*", text).reply().await, 422);
    assert_eq!(
        (refused.field.as_deref(), refused.problems[0].line),
        (Some("rules[1].limit"), Some(5))
    );
    let refused =
        failure(&put(&server, "/rules/a", "*", "limit: 1/s\nbrust: 3").reply().await, 422);
    assert_eq!(refused.problems[0].line, Some(2));
    assert_eq!(
        failure(&patch(&server, "a", json!({"limit": "x"})).await, 422).field.unwrap(),
        "limit"
    );
    failure(&put(&server, "/rules", "*", "").reply().await, 422);
    assert_eq!((etag(&server).await, rules(&server).await), before);
}

#[tokio::test]
async fn explain_follows_the_group_and_each_edit() {
    let server = Server::start().await;
    server.save_rules("rules: [{name: a, limit: 1/s, groups: edge}]").await;
    let applies = async |group| {
        let explained = post(&server, "/explain", json!({"group": group})).await.success();
        explained.json::<Value>()["rules"][0]["applies"] == true
    };
    assert_eq!([applies("edge").await, applies("inner").await], [true, false]);
    patch(&server, "a", json!({"groups": "inner"})).await.success();
    assert_eq!([applies("inner").await, applies("edge").await], [true, false]);
}

#[tokio::test]
async fn a_dry_run_names_the_counts_that_would_restart() {
    let server = Server::start().await;
    server.save_rules(TWO).await;
    let text = "rules: [{name: a, limit: 9/s}, {name: b, limit: 2/s, key: ip}]";
    let dry_run = server.api(Method::PUT, "/rules?dry_run=true").body(text);
    let saved: Saved = dry_run.reply().await.success().json();
    assert_eq!((saved.changed, saved.diff.restarted().collect::<Vec<_>>()), (true, vec!["b"]));

    let yaml = server.api(Method::GET, "/rules").header("accept", "application/yaml").reply().await;
    let same: Saved = put(&server, "/rules", "*", &yaml.body).reply().await.success().json();
    assert_eq!((same.changed, same.revision.number), (false, 1));
    let again = server.api(Method::GET, "/rules").header("if-none-match", same.revision.etag());
    assert_eq!(again.status().await, 304);
}

#[tokio::test]
async fn history_gives_back_every_revision_as_it_was() {
    let mut server = Server::start().await;
    let mut files = Vec::new();
    for text in [
        TWO,
        "rules: [{name: b, limit: 2/s}, {name: a, limit: 1/s}]",
        "{settings: {headers: none}, rules: [{name: b, limit: 3/s}]}",
        "rules: [{name: a, limit: 30000000000/month, scope: fleet}]",
        "rules: []",
    ] {
        server.save_rules(text).await;
        files.push(server.get::<Value>("/rules").await);
    }
    server.restart().await;
    for (number, file) in (1..).zip(&files) {
        assert_eq!(server.get::<Value>(&format!("/history/{number}")).await["file"], *file);
    }

    let editor = token(&server, "editor").await;
    call(&server, &editor, Method::POST, "/history/3/rollback?note=oops").reply().await.success();
    assert_eq!(server.get::<Value>("/rules").await, files[2]);
    let HistoryDetail { entry, diff, .. } = server.get("/history/6").await;
    assert_eq!((&*entry.author, &*entry.note), ("a-editor", "Back to revision 3: oops"));
    assert_eq!((&*entry.summary, diff.added.len()), ("added b; changed the settings", 1));

    let numbers =
        |entries: Vec<HistoryEntry>| entries.iter().map(|it| it.number).collect::<Vec<_>>();
    assert_eq!(numbers(server.get("/history?before=5&limit=2").await), [4, 3]);
    let marks =
        async || server.get::<Series<Counts>>("/series?rule=a&range_ms=86400000").await.marks;
    wait_until_equal(vec![1, 3, 4, 5], async || numbers(marks().await)).await;
}

#[tokio::test]
async fn edits_keep_counts_on_envoy() {
    const A: &str = "{name: a, limit: 10/hour, match: {paths: /}}";
    let server = Server::start().await;
    server.save_rules(&format!("rules: [{A}]")).await;
    let envoy = Envoy::with("rules: []").workers(1).server(&server).start().await;
    // A later rule that shows in replies proves that the worker has taken up the edit before it.
    let passed = async |count| {
        let name = format!("after-{}", session(&server).await.revision.number);
        let marker = format!("{{limit: 999/s, match: {{paths: /{name}}}}}");
        put(&server, &format!("/rules/{name}"), "*", &marker).reply().await.success();
        let shows =
            async || envoy.get(&format!("/{name}")).reply().await.header("ratelimit").is_some();
        wait_until("the edit to be in force", shows).await;
        send_many(count, 1, |_| envoy.get("/")).await.of(200)
    };
    assert_eq!(passed(12).await, 10);
    server
        .save_rules(&format!("rules: [{{name: first, limit: 0, match: {{paths: /x}}}}, {A}]"))
        .await;
    assert_eq!(passed(2).await, 0);
    patch(&server, "a", json!({"limit": "15/hour"})).await.success();
    assert_eq!(passed(10).await, 5);
    patch(&server, "a", json!({"key": "ip"})).await.success();
    assert_eq!(passed(20).await, 15);
}

#[tokio::test]
async fn a_watched_file_rules_and_a_broken_one_is_reported() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, TWO).unwrap();
    let mut server = Server::setup().args(["--rules".as_ref(), file.path()]).start().await;
    assert!(failure(&patch(&server, "a", json!({"burst": 5})).await, 409).detail.contains("file"));
    post(&server, "/keys/ban", json!({"rule": "a", "duration_ms": 5_000})).await.success();
    fs::write(&file, TWO.replace("1/s", "7/s")).unwrap();
    wait_until_equal(json!("7/s"), async || rules(&server).await[0]["limit"].take()).await;

    fs::write(&file, "rules: [{name: a, limit: lots}]").unwrap();
    wait_until_equal(1.0, async || server.metric("penstock_rule_file_error", &[]).await).await;
    server.restart().await;
    assert!(session(&server).await.rules_file.unwrap().error.unwrap().contains("rules[0].limit"));
    assert_eq!(rules(&server).await[0]["limit"], "7/s");
}
