use std::{fs, os::unix::fs::PermissionsExt};

use super::*;

const RULES: &str = "rules: [{name: all, key: ip, limit: 5/min}]";

#[tokio::test]
async fn a_token_works_within_its_role_until_it_is_revoked() {
    let server = Server::start().await;
    server.save_rules(RULES).await;
    let viewer = token(&server, "grafana", "Viewer");
    cli_as(&server, &viewer).run("history").ok();
    cli_as(&server, &viewer).feed("apply -", RULES).fails(DENIED, "editor");
    server.cli().run("token create grafana --role admin").fails(CONFLICT, "grafana");
    server.cli().run("token create x --role root").fails(USAGE, "viewer");

    let issued = server.cli().run("token create edge --role proxy --group eu --json").json();
    let list = server.cli().run("token list").ok();
    assert!(has_row(&list, "grafana viewer -") && has_row(&list, "edge proxy eu"), "{list}");
    assert!(!list.contains(issued["secret"].as_str().unwrap()));

    server.cli().run("token revoke grafana").ok();
    cli_as(&server, &viewer).run("history").fails(DENIED, "PENSTOCK_TOKEN");
    server.cli().run("token revoke grafana").fails(NOT_FOUND, "grafana");
    server.cli().run("token revoke ../rules/all").fails(NOT_FOUND, "../rules/all");
}

#[tokio::test]
async fn a_backup_is_private_and_restores_rules_tokens_and_bans() {
    let server = Server::start().await;
    server.save_rules(RULES).await;
    let viewer = token(&server, "grafana", "viewer");
    server.cli().run("ban all 192.0.2.7").ok();

    let folder = tempfile::tempdir().unwrap();
    let backup = |line| server.cli().current_dir(&folder).run(line);
    backup("backup copy.db").ok();
    backup("backup copy.db").fails(CONFLICT, "--force");
    backup("backup copy.db --force").ok();
    backup("backup absent/copy.db").fails(1, "cannot write absent/copy.db");
    assert!(backup("backup -").ok().starts_with("SQLite format 3"));
    cli_as(&server, &viewer)
        .current_dir(&folder)
        .run("backup copy.db --force")
        .fails(DENIED, "admin");
    let copy = folder.path().join("copy.db");
    assert_eq!(fs::metadata(&copy).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);

    let setup = Server::setup();
    fs::copy(copy, setup.data().join("penstock.db")).unwrap();
    let restored = setup.start().await;
    assert_eq!(cli_as(&restored, &viewer).run("export --json").json()["rules"][0]["name"], "all");
    assert_eq!(restored.cli().run("bans --json").json(), server.cli().run("bans --json").json());
}
