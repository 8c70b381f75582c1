//! Whatever answers at the server's address says something other than it should.

use std::{
    collections::HashMap,
    io,
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use penstock_protocol::{Fingerprint, sync};
use penstock_tests::*;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    time::sleep,
};

use super::wait_until_blocked;

const HUGE: usize = 80_000_000;

/// Each is the answer to one group's second report.
const FAULTS: [&str; 15] = [
    "closed",
    "not-http",
    "status-500",
    "status-401",
    "web-page",
    "not-utf8",
    "cut-short",
    "empty-object",
    "wrong-types",
    "deeply-nested",
    "bad-rules",
    "extreme-numbers",
    "huge",
    "silent",
    "dripping",
];

#[tokio::test]
async fn the_last_good_rules_outlast_any_reply() {
    let mock = Mock::start().await;
    let config = |fault: &str| format!("group: {fault}");
    let first = Envoy::with(&config(FAULTS[0]));
    let setup = FAULTS[1..].iter().fold(first, |setup, fault| setup.listener(&config(fault)));
    let envoy = setup.server_at(mock.address).start().await;
    let memory = usage::memory(envoy.process.pid());

    for (listener, fault) in FAULTS.iter().enumerate() {
        wait_until(&format!("a report after `{fault}`"), async || mock.reports(fault) > 2).await;
        assert_eq!(envoy.get_on(listener, "/revision1").status().await, 429, "after `{fault}`");
        assert_eq!(envoy.get_on(listener, "/free").status().await, 200, "after `{fault}`");
    }
    let growth = usage::memory(envoy.process.pid()).saturating_sub(memory);
    assert!(growth < 3 * HUGE as u64, "Envoy grew by {growth} bytes");

    mock.state.lock().unwrap().is_healed = true;
    for listener in 0..FAULTS.len() {
        wait_until_blocked(&envoy.port(listener).url("/revision3"), &mut Tally::default()).await;
    }
}

/// Answers each group's first report well and its second badly. Then it fails until it is healed,
/// so that nothing repairs any damage before the test has looked.
struct Mock {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    reports: HashMap<String, usize>,
    is_healed: bool,
}

impl Mock {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mock = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = mock.state.clone();
        tokio::spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                tokio::spawn(answer(BufReader::new(connection), state.clone()));
            }
        });
        mock
    }

    fn reports(&self, group: &str) -> usize {
        self.state.lock().unwrap().reports.get(group).copied().unwrap_or(0)
    }
}

async fn answer(mut connection: BufReader<TcpStream>, state: Arc<Mutex<State>>) -> io::Result<()> {
    let report: sync::Report = serde_json::from_slice(&read_body(&mut connection).await?)?;
    let (number, is_healed) = {
        let mut state = state.lock().unwrap();
        let number = state.reports.entry(report.group.clone()).or_default();
        *number += 1;
        (*number, state.is_healed)
    };
    let with = |fields: Value| {
        let mut reply = good_reply(1);
        reply.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        http(200, reply.to_string())
    };
    let bytes = match (number, report.group.as_str()) {
        _ if is_healed => http(200, good_reply(3).to_string()),
        (1, _) => with(json!({})),
        (3.., _) | (_, "status-500") => http(500, "{}"),
        (_, "closed") => Vec::new(),
        (_, "not-http") => b"-ERR unknown command\r\n".into(),
        (_, "status-401") => http(401, b"\xff\x1b[2J\n"),
        (_, "web-page") => http(200, "<html>Welcome</html>"),
        (_, "not-utf8") => b"HTTP/1.1 200 \xff\r\nx: \xfe\r\ncontent-length: 1\r\n\r\n\xfd".into(),
        (_, "cut-short") => with(json!({}))[..100].into(),
        (_, "empty-object") => http(200, "{}"),
        (_, "wrong-types") => with(json!({"run": "one", "revision": 7, "bans": {}})),
        (_, "deeply-nested") => http(200, format!("{{\"rules\":{}", "[".repeat(200_000))),
        (_, "bad-rules") => with(json!({
            "revision": {"database": "mock", "number": 2},
            "rules": {"rules": [{"name": "revision1", "limit": "-1/s"}]},
        })),
        (_, "extreme-numbers") => {
            let target = json!({"rule": "unknown", "key": Fingerprint::default()});
            with(json!({
                "proxies": 0, "key_budget": u32::MAX, "last_reset": u64::MAX, "resets": [target],
                "bans_version": u64::MAX, "bans": [{"target": target, "remaining_ms": u64::MAX}],
                "lookups": [{"id": u64::MAX, "target": target}],
                "loads": {"hosts": {"cpu": -1e308, "memory": 1e308, "age_ms": u64::MAX}},
            }))
        }
        (_, "huge") => http(200, vec![b'7'; HUGE]),
        (_, "silent") => return connection.read_to_end(&mut Vec::new()).await.map(drop),
        (_, "dripping") => {
            connection.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 9999999\r\n\r\n").await?;
            loop {
                connection.write_all(b" ").await?;
                sleep(Duration::from_millis(100)).await;
            }
        }
        (_, other) => panic!("no such fault: {other}"),
    };
    connection.write_all(&bytes).await
}

/// Its rules block the path `/revisionNUMBER`.
fn good_reply(number: u64) -> Value {
    let rule =
        json!({"name": "block", "match": {"paths": [format!("/revision{number}")]}, "limit": 0});
    let secret = Fingerprint::default();
    let revision = json!({"database": "mock", "number": number});
    json!({"run": 1, "secret": secret, "proxies": 1, "revision": revision, "rules": {"rules": [rule]}})
}

fn http(status: u16, body: impl AsRef<[u8]>) -> Vec<u8> {
    let (body, headers) = (body.as_ref(), "content-type: application/json\r\nconnection: close");
    let head =
        format!("HTTP/1.1 {status} X\r\n{headers}\r\ncontent-length: {}\r\n\r\n", body.len());
    [head.as_bytes(), body].concat()
}

async fn read_body(connection: &mut BufReader<TcpStream>) -> io::Result<Vec<u8>> {
    let (mut lines, mut length) = ((&mut *connection).lines(), 0);
    while let Some(line) = lines.next_line().await?.filter(|line| !line.is_empty()) {
        if let Some(value) = line.strip_prefix("content-length: ") {
            length = value.parse().unwrap();
        }
    }
    let mut body = vec![0; length];
    connection.read_exact(&mut body).await?;
    Ok(body)
}
