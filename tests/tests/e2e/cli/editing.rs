use std::fs;

use super::*;

const FIRST: &str = "rules:
  - {name: login, key: ip, limit: 5/min}
  - {name: search, limit: 100/s}
  - {name: old, limit: 1/s}";

const SECOND: &str = "rules:
  - {name: login, key: header:x-user, limit: 5/min}
  - {name: search, limit: 200/s}
  - {name: new, limit: 2/s}";

fn revision(server: &Server) -> Value {
    server.cli().run("history --json").json()[0]["number"].clone()
}

#[tokio::test]
async fn apply_shows_the_diff_and_a_dry_run_saves_nothing() {
    let server = Server::start().await;
    assert!(server.cli().feed("apply -", FIRST).ok().ends_with("Saved as revision 1.\n"));

    let preview = server.cli().feed("apply - --dry-run", SECOND).ok();
    for row in ["+ new:", "- old:", "~ login (counts restart)", "limit: 100/s -> 200/s"] {
        assert!(has_row(&preview, row), "{row} in {preview}");
    }
    assert!(preview.contains("~ search\n"), "a changed limit keeps its counts: {preview}");
    server.cli().feed("apply - --dry-run --exit-code", SECOND).fails(OUT_OF_STEP, "+ new");
    server.cli().feed("apply - --dry-run --exit-code", FIRST).ok();
    assert_eq!(revision(&server), 1);

    let saved = server.cli().feed("apply - --json", SECOND).json();
    assert_eq!(saved["revision"]["number"], 2);
    assert_eq!(saved["diff"]["removed"][0]["name"], "old");

    let folder = tempfile::tempdir().unwrap();
    let from_windows = format!("\u{feff}{}", SECOND.replace('\n', "\r\n"));
    fs::write(folder.path().join("rules.yaml"), from_windows).unwrap();
    let again = server.cli().current_dir(&folder).run("apply rules.yaml").ok();
    assert_eq!(again, "No change. Revision 2 stays in force.\n");
}

#[tokio::test]
async fn a_bad_empty_or_missing_file_changes_nothing() {
    let server = Server::start().await;
    server.save_rules(FIRST).await;
    let bad = "rules:\n  - name: login\n    limit: 5/fortnight";
    server.cli().feed("apply -", bad).fails(INVALID, "line 3: rules[0].limit");
    server.cli().feed("apply -", "").fails(INVALID, "rules");
    server.cli().run("apply absent.yaml").fails(1, "cannot read absent.yaml");
    assert_eq!(revision(&server), 1);
}

#[tokio::test]
async fn an_exported_file_cannot_undo_what_another_has_saved() {
    let server = Server::start().await;
    server.save_rules(FIRST).await;
    let exported = server.cli().run("export").ok();
    assert!(server.cli().feed("apply -", &exported).ok().starts_with("No change"));
    for limit in ["6/min", "7/min"] {
        server.cli().feed("apply -", &exported.replace("5/min", limit)).ok();
    }

    cli_as(&server, &token(&server, "oncall", "editor")).feed("apply -", SECOND).ok();
    let from_windows = format!("\u{feff}{}", exported.replace('\n', "\r\n"));
    for stale in [&exported, &from_windows] {
        server.cli().feed("apply -", stale).fails(CONFLICT, "oncall has saved revision 4");
    }
    server.cli().feed("apply - --if-revision 3", FIRST).fails(CONFLICT, "revision 4 is in force");
    assert_eq!(revision(&server), 4);
    server.cli().feed("apply - --force", &exported).ok();
    assert_eq!(server.cli().run("export --json").json()["rules"][2]["name"], "old");

    server.save_rules(SECOND).await;
    let exported_again = server.cli().run("export").ok();
    server.save_rules(FIRST).await;
    server.cli().feed("apply -", &exported_again).fails(CONFLICT, "admin has saved revision 7");

    let other = Server::start().await;
    other.save_rules(SECOND).await;
    other.cli().feed("apply -", &exported).ok();
}

#[tokio::test]
async fn history_tells_who_changed_what_and_rollback_undoes_it() {
    let server = Server::start().await;
    server.cli().run("rollback").fails(NOT_FOUND, "no earlier revision");
    server.save_rules(FIRST).await;
    let first = server.cli().run("export --json").json();
    cli_as(&server, &token(&server, "ci", "editor")).feed("apply - -m launch", SECOND).ok();

    let list = server.cli().run("history").ok();
    assert!(has_row(&list, "ci") && has_row(&list, "launch"), "{list}");
    assert_eq!(server.cli().run("history -n 1 --before 2 --json").json()[0]["number"], 1);
    assert!(has_row(&server.cli().run("history 2").ok(), "limit: 100/s -> 200/s"));
    assert_eq!(server.cli().run("export --revision 1 --json").json(), first);

    assert!(has_row(&server.cli().run("rollback --dry-run").ok(), "limit: 200/s -> 100/s"));
    assert!(server.cli().run("rollback").ok().ends_with("Saved as revision 3.\n"));
    assert_eq!(server.cli().run("export --json").json(), first);
    assert!(has_row(&server.cli().run("rollback 2").ok(), "+ new:"));
    server.cli().run("rollback 9").fails(NOT_FOUND, "9");
}

#[tokio::test]
async fn apply_waits_for_the_proxies_and_status_shows_them() {
    let server = Server::start().await;
    server.cli().feed("apply - --wait=0", FIRST).fails(OUT_OF_STEP, "is saved, but no proxy");
    server.cli().run("status").fails(OUT_OF_STEP, "No proxy is reporting");

    let _envoy = Envoy::with("rules: []").server(&server).start().await;
    let ran = server.cli().feed("apply - --wait=90s", SECOND);
    assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), "In force on 1 proxy.\n"));
    assert_eq!(server.cli().run("status --json").json()["proxies"][0]["revision"]["number"], 2);
    assert!(has_row(&server.cli().run("status").ok(), "2 0 of 1000000 ok"));
}

#[tokio::test]
async fn rules_from_a_watched_file_are_read_only_and_its_errors_show() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("rules.yaml");
    fs::write(&file, FIRST).unwrap();
    let server = Server::setup().args(["--rules".as_ref(), file.as_os_str()]).start().await;
    server.cli().feed("apply -", SECOND).fails(CONFLICT, "rules.yaml");

    fs::write(&file, FIRST.replace("100/s", "fast")).unwrap();
    let names_the_line = async || server.cli().run("status").stdout.contains("line 3: rules[1]");
    wait_until("status to show the error", names_the_line).await;
}
