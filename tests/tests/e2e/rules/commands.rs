//! `penstock check` and `penstock explain`.

use std::{fs, process::Command};

use penstock_tests::*;
use serde_json::{Value, json};

const RULES: &str = "rules:
  - name: login
    match: {methods: POST, paths: /login}
    key: ip
    limit: 5/min
  - name: plans
    key: header:x-api-key
    limit: 60/min
    overrides: {match: {jwt: {plan: pro}}, limit: 600/min}
";

/// Runs a command beside a file `rules.yaml`, and gives its exit code and all that it printed.
fn run(mut command: Command, file: impl AsRef<[u8]>, args: &[&str]) -> (i32, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("rules.yaml"), file).unwrap();
    let output = command.args(args).current_dir(&folder).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

fn check(file: impl AsRef<[u8]>, options: &[&str]) -> (i32, String) {
    run(penstock(), file, &[&["check", "rules.yaml"], options].concat())
}

#[test]
fn check_says_what_a_valid_file_does() {
    let (code, text) = check(RULES, &[]);
    assert_eq!(code, 0);
    assert!(text.starts_with("rules.yaml is valid: 2 rules, 2 enforced."), "{text}");
    assert!(text.contains("5 per minute per IP on POST /login"), "{text}");
    assert_eq!(check(RULES, &["--quiet"]), (0, String::new()));

    let utf16: Vec<u8> =
        format!("\u{feff}{RULES}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(check(utf16, &[]), (0, text.clone()));
    assert_eq!(check(format!("group: edge\n{RULES}"), &[]), (0, text));
}

#[test]
fn check_points_at_each_problem() {
    let broken = RULES.replace("5/min", "5/M").replace("key: header", "kee: header");
    let expected = "\
rules.yaml:5:5: rules[0].limit: `M` could be minutes or months: write `min`, or `month` in a limit
rules.yaml:7:5: rules[1].kee: unknown field: did you mean `key`?
";
    assert_eq!(check(&broken, &[]), (3, expected.to_owned()));
    let (code, text) = check(&broken, &["--json"]);
    let report: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(
        (code, &report[0]["valid"], &report[0]["problems"][1]["line"]),
        (3, &json!(false), &json!(7))
    );

    let (code, text) = check(b"rules: []\n# caf\xe9", &[]);
    assert!(code == 3 && text.contains("rules.yaml:2: this is not UTF-8"), "{text}");
    let (code, text) = check(RULES, &["absent.yaml"]);
    assert!(code == 1 && text.contains("cannot read absent.yaml"), "{text}");
}

#[test]
fn explain_shows_each_rules_verdict_from_a_file() {
    let request = ["https://api.test/x/../login", "-H", "X-Api-Key: abc", "--jwt", "plan=pro"];
    let (code, text) =
        run(penstock(), RULES, &[&["explain", "-f", "rules.yaml"], &request[..]].concat());
    assert_eq!(code, 0, "{text}");
    for expected in [
        "GET /login at api.test from 192.0.2.1",
        "plans applies",
        "abc",
        "limit 600/min (overrides[0]), cost 1",
        "Over the limit, it gets 429",
        "login does not apply",
    ] {
        assert!(text.contains(expected), "{expected}: {text}");
    }
    assert_eq!(run(penstock(), RULES, &["explain", "-f", "rules.yaml", "login"]).0, 2);
    assert_eq!(run(penstock(), "rules:", &["explain", "-f", "rules.yaml", "/"]).0, 3);
}

#[tokio::test]
async fn explain_predicts_what_envoy_answers() {
    let server = Server::start().await;
    server.save_rules(RULES).await;
    let (code, text) = run(server.cli(), "", &["explain", "post", "/login", "--json"]);
    assert_eq!(code, 0, "{text}");
    let explanation: Value = serde_json::from_str(&text).unwrap();
    assert!(explanation["rules"][0]["keys"][0]["fingerprint"].is_string(), "{text}");

    let real = Envoy::with(RULES).start().await.post("/login").reply().await;
    let predicted = explanation["reply"]["headers"].as_array().unwrap();
    assert!(!predicted.is_empty());
    for header in predicted {
        assert_eq!(real.header(header["name"].as_str().unwrap()), header["value"].as_str());
    }
}
