//! Input past each stated limit is refused, by processes whose memory and CPU time are capped.

use std::{fs, process::Command};

use penstock_protocol::{Fingerprint, quota, sync};
use penstock_tests::*;
use reqwest::Method;
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::{rule_file, tripwire};

/// The kernel ends a process that takes more. Unlike a timer, this holds on a busy machine.
const CAPS: [&str; 2] = ["--data=500000000", "--cpu=30"];

/// Each file, with the words that its refusal must have.
fn files() -> Vec<(String, &'static str)> {
    let many = |count: usize, item: &dyn Fn(usize) -> String| {
        (0..count).map(item).collect::<Vec<_>>().join(",")
    };
    let rule = |fields: String| format!(r#"{{"rules":[{{"name":"a","limit":"1/s",{fields}}}]}}"#);
    let regex = |text: &str| rule(format!(r#""match":{{"headers":{{"a":{{"regex":"{text}"}}}}}}"#));
    let text = |length| "a".repeat(length);
    let regexes = |count, end: &str| {
        let patterns = many(count, &|index| format!(r#"{{"regex":"{index}{end}"}}"#));
        rule(format!(r#""match":{{"headers":{{"a":[{patterns}]}}}}"#))
    };
    let reply_headers = |count, length| {
        let headers = many(count, &|index| format!(r#""x-{index}":"{}""#, text(length)));
        rule(format!(r#""response":{{"headers":{{{headers}}}}}"#))
    };
    let aliases = (1..30).map(|level| {
        format!("a{level}: &a{level} [{}]\n", many(9, &|_| format!("*a{}", level - 1)))
    });
    let rules = many(10_001, &|index| format!(r#"{{"name":"r{index}","limit":"1/s"}}"#));
    vec![
        (format!("rules: []\n#{}", text(16 << 20)), "16 MiB"),
        (format!("a0: &a0 [x]\n{}", aliases.collect::<String>()), "aliases"),
        (format!("rules: {}", "[".repeat(100_000)), "recursion limit"),
        (format!("rules: {}{}", "[".repeat(17), "]".repeat(17)), "deep"),
        (format!(r#"{{"rules":{}"#, "[".repeat(100_000)), "recursion limit"),
        (rule(format!(r#""groups":[{}0]"#, "0,".repeat(2_000_000))), "2000000"),
        (format!(r#"{{"rules":[{rules}]}}"#), "10000 rules"),
        (rule(format!(r#""overrides":[{}{{}}]"#, "{},".repeat(200_000))), "200000 overrides"),
        (rule(format!(r#""description":"{}""#, text(1 << 20))), "4096 bytes"),
        (
            rule(format!(r#""key":[{}]"#, many(9, &|part| format!(r#""header:h{part}""#)))),
            "8 parts",
        ),
        (rule(format!(r#""match":{{"paths":"/{}"}}"#, text(100_000))), "2048 bytes"),
        (rule(format!(r#""match":{{"paths":"{}"}}"#, "/**/a".repeat(50))), "too many `**`"),
        (rule(format!(r#""response":{{"body":"{}"}}"#, text(1 << 20))), "64"),
        (rule(r#""burst":9007199254740993"#.to_owned()), "burst"),
        (reply_headers(33, 1), "32 headers"),
        (reply_headers(1, 1_025), "1024 bytes"),
        (regexes(10_001, ""), "10000 regexes"),
        (regexes(501, "a{400}"), "500 of them large"),
        (regex(&text(100_000)), "1024 bytes"),
        (regex("((a{1000}){1000}){1000}"), "size limit"),
    ]
}

fn assert_names_the_limit(message: &str, words: &str) {
    assert!(message.len() < 4_000, "a refusal of {} bytes echoes its input", message.len());
    assert!(message.contains(words), "no `{words}` in: {message}");
}

#[test]
fn the_command_line_refuses_rule_files_past_each_limit() {
    let path = NamedTempFile::new().unwrap();
    let check = |path| {
        let mut command = Command::new("prlimit");
        command.args(CAPS).arg(penstock_program()).arg("check").arg(path).output().unwrap()
    };
    let assert_refused = |path, words| {
        let output = check(path);
        let message = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(3), "{words}: {message}");
        assert_names_the_limit(&message, words);
    };
    for (file, words) in files() {
        fs::write(&path, file).unwrap();
        assert_refused(path.path(), words);
    }
    assert_refused("/dev/zero".as_ref(), "16 MiB");
}

#[tokio::test]
async fn the_server_refuses_rule_files_past_each_limit_and_keeps_its_rules() {
    let server = capped_server().await;
    server.save_rules(&rule_file(&[tripwire("kept")])).await;
    let before = server.api(Method::GET, "/rules").reply().await.body;

    // The first is too large to be read to its end, which `bodies_without_end_are_cut_off` covers.
    for (file, words) in files().into_iter().skip(1) {
        let put = server.api(Method::PUT, "/rules").header("if-match", "*");
        let reply = put.body(file).reply().await;
        assert!((400..500).contains(&reply.status), "{words}: {}", reply.status);
        assert_names_the_limit(&reply.body, words);
    }
    assert_eq!(server.api(Method::GET, "/rules").reply().await.body, before);
}

#[tokio::test]
async fn bodies_without_end_are_cut_off() {
    let server = capped_server().await;
    let chunk = format!("10000\r\n{}\r\n", " ".repeat(0x10000));
    for (method, path, token) in [
        ("PUT", "/api/v1/rules", ADMIN_TOKEN),
        ("PUT", "/api/v1/rules/one", ADMIN_TOKEN),
        ("POST", "/api/v1/session", ""),
        ("POST", sync::PATH, PROXY_TOKEN),
        ("POST", quota::PATH, PROXY_TOKEN),
    ] {
        let (mut reader, mut writer) =
            TcpStream::connect(server.address()).await.unwrap().into_split();
        let head = format!(
            "{method} {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {token}\r\n\
             {}: 1\r\ncontent-type: application/json\r\ntransfer-encoding: chunked\r\n\r\n",
            penstock_protocol::api::CSRF_HEADER,
        );
        writer.write_all(head.as_bytes()).await.unwrap();
        let send = async {
            while writer.write_all(chunk.as_bytes()).await.is_ok() {}
            std::future::pending().await
        };
        let mut status = *b"HTTP/1.1 000";
        tokio::select! {
            biased;
            read = reader.read_exact(&mut status) => drop(read.unwrap()),
            () = send => {}
        }
        assert_eq!(String::from_utf8_lossy(&status), "HTTP/1.1 413", "{path}");
    }
    server.save_rules("rules: []").await;
}

#[tokio::test]
async fn a_quota_call_with_too_many_asks_is_refused() {
    let server = capped_server().await;
    let limit = json!({"rule": "a", "counter": 1, "count": 5, "period": 1_000_000, "capacity": 5});
    let call = |asks| {
        let asks = vec![json!([0, Fingerprint::default(), {"peek": 1}]); asks];
        let post = client().post(server.url(quota::PATH)).bearer_auth(PROXY_TOKEN);
        post.json(&json!({"quotas": [limit], "asks": asks})).status()
    };
    assert_eq!(call(quota::MAX_ASKS + 1).await, 400);
    assert_eq!(call(quota::MAX_ASKS).await, 200);
}

#[tokio::test]
async fn envoy_refuses_inline_rules_past_each_limit_without_a_trap() {
    let mut envoy = Envoy::with(&rule_file(&[tripwire("kept")])).reloadable().start().await;
    for (file, words) in files().into_iter().filter(|(file, _)| file.len() < 1_000_000) {
        let logged = envoy.process.log().len();
        assert!(!envoy.reconfigure(0, &file).await, "{words}");
        assert_names_the_limit(&envoy.process.log()[logged..], words);
    }
    assert_eq!(envoy.get("/kept").status().await, 429);
}

async fn capped_server() -> Server {
    let server = Server::start().await;
    output_of(Command::new("prlimit").args(CAPS).arg(format!("--pid={}", server.process.pid())));
    server
}
