use std::{fs, io};

use super::*;

#[tokio::test]
async fn each_way_of_failing_to_connect_names_its_fix() {
    let server = Server::start().await;
    let at = |url: String| server.cli().env("PENSTOCK_URL", url).run("history");
    at(server.url("/api/v1/")).ok();
    server.cli().env("PENSTOCK_CA", "").run("history").ok();
    at(server.address().to_string()).fails(USAGE, "http://");
    at(Port::reserve().url("")).fails(UNREACHABLE, "penstock serve");
    at(format!("https://{}", server.address())).fails(UNREACHABLE, "else http://");
    at(server.url("/elsewhere")).fails(UNREACHABLE, "path prefix");

    cli_as(&server, "").run("history").fails(DENIED, "no token");
    let wrong = cli_as(&server, "not-the-token").run("history");
    assert!(!wrong.stderr.contains("not-the-token"));
    wrong.fails(DENIED, "PENSTOCK_TOKEN");
    assert!(!server.cli().run("history --help").ok().contains(ADMIN_TOKEN));

    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, format!("\u{feff}{ADMIN_TOKEN}\r\n")).unwrap();
    cli_as(&server, "stale").args(["history", "--token-file"]).arg(file.path()).run("").ok();
    let nobody = Port::reserve();
    server.cli().env("http_proxy", nobody.url("")).env("no_proxy", "").run("history").ok();

    server.process.freeze();
    server.cli().run("history --timeout 100ms").fails(UNREACHABLE, "silent for 100ms");
}

#[tokio::test]
async fn commands_work_through_tls_and_a_path_prefix() {
    let (server, certificate) = (Server::start().await, Certificate::localhost());
    let gateway = Envoy::with("rules: []").upstream(server.address()).tls(&certificate, &[]);
    let gateway = gateway.edit_manager(|manager| {
        let route = &mut manager["route_config"]["virtual_hosts"][0]["routes"][0];
        route["match"] = serde_json::json!({ "prefix": "/tools/limits/" });
        route["route"]["prefix_rewrite"] = "/".into();
    });
    let gateway = gateway.start().await;
    let cli = || {
        let mut command = server.cli();
        command.env("PENSTOCK_URL", format!("https://{}/tools/limits", gateway.address()));
        command
    };
    cli().run("history").fails(UNREACHABLE, "PENSTOCK_CA");
    cli().env("PENSTOCK_CA", certificate.key_path()).run("history").fails(1, "PEM certificates");
    let rules = "rules: [{name: all, limit: 1/s}]";
    cli().env("PENSTOCK_CA", certificate.path()).feed("apply -", rules).ok();
    assert!(server.cli().run("export").ok().contains("name: all"));
}

#[tokio::test]
async fn a_closed_pipe_stops_no_work_and_hides_no_loss() {
    let server = Server::start().await;
    let closed = || {
        let mut command = server.cli();
        command.stdout(io::pipe().unwrap().1);
        command
    };
    closed().feed("apply -", "rules: [{name: all, limit: 1/s}]").ok();
    assert!(server.cli().run("export").ok().contains("name: all"));
    for line in ["export", "history --json", "top", "completions bash", "schema"] {
        let ran = closed().run(line);
        assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""), "{line}");
    }
    assert_eq!(closed().stderr(io::pipe().unwrap().1).run("status").code, Some(OUT_OF_STEP));
    closed().run("backup -").fails(1, "cannot write the backup");
    closed().run("token create lost --role viewer").fails(1, "revoke it");
}

#[test]
fn bash_completes_a_command() {
    let script = penstock().run("completions bash").ok();
    let complete = r#"COMP_WORDS=(penstock roll) COMP_CWORD=1
        _penstock penstock roll penstock; echo "${COMPREPLY[@]}""#;
    assert_eq!(Command::new("bash").feed("", &(script + complete)).ok(), "rollback\n");
}

#[tokio::test]
async fn the_printed_schema_is_the_one_that_the_server_offers() {
    let served: Value = Server::start().await.get("/rules.schema.json").await;
    assert_eq!(penstock().run("schema").json(), served);
}
