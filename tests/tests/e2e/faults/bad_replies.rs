//! Whatever answers at the server's address says something other than it should.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use penstock_protocol::{Fingerprint, sync};
use penstock_tests::*;
use serde_json::{Value, json};

use super::{
    mock::{self, HUGE, Response},
    wait_until_blocked,
};

const WRONG_FIELDS: [&str; 3] = ["wrong-types", "bad-rules", "extreme-numbers"];

#[derive(Default)]
struct State {
    reports: HashMap<String, usize>,
    is_healed: bool,
}

/// Each fault has a listener, whose group is named after it.
#[tokio::test]
async fn the_last_good_rules_outlast_any_reply() {
    let faults = [mock::FAULTS.as_slice(), &WRONG_FIELDS].concat();
    let state = Arc::<Mutex<State>>::default();
    let shared = state.clone();
    let address = mock::serve(move |_, body| {
        answer(&serde_json::from_slice(body).unwrap(), &mut shared.lock().unwrap())
    });
    let config = |fault: &str| format!("group: {fault}");
    let first = Envoy::with(&config(faults[0]));
    let setup = faults[1..].iter().fold(first, |setup, fault| setup.listener(&config(fault)));
    let envoy = setup.server_at(address.await).start().await;
    let memory = usage::memory(envoy.process.pid());

    for (listener, fault) in faults.iter().enumerate() {
        let reports = || state.lock().unwrap().reports.get(*fault).copied();
        wait_until(&format!("a report after `{fault}`"), async || reports() > Some(2)).await;
        assert_eq!(envoy.get_on(listener, "/revision1").status().await, 429, "after `{fault}`");
        assert_eq!(envoy.get_on(listener, "/free").status().await, 200, "after `{fault}`");
    }
    let growth = usage::memory(envoy.process.pid()).saturating_sub(memory);
    assert!(growth < 3 * HUGE as u64, "Envoy grew by {growth} bytes");

    state.lock().unwrap().is_healed = true;
    for listener in 0..faults.len() {
        wait_until_blocked(&envoy.port(listener).url("/revision3"), &mut Tally::default()).await;
    }
}

/// Answers each group's first report well and its second badly. Then it fails until it is healed,
/// so that nothing repairs any damage before the test has looked.
fn answer(report: &sync::Report, state: &mut State) -> Response {
    let number = state.reports.entry(report.group.clone()).or_default();
    *number += 1;
    let with = |fields: Value| {
        let mut reply = good_reply(1);
        reply.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        Response::json(&reply)
    };
    match (*number, report.group.as_str()) {
        _ if state.is_healed => Response::json(&good_reply(3)),
        (1, _) => Response::json(&good_reply(1)),
        (3.., _) => Response::spoilt("status-500", &json!({})),
        (_, "wrong-types") => with(json!({"run": "one", "revision": 7, "bans": {}})),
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
        (_, fault) => Response::spoilt(fault, &good_reply(2)),
    }
}

/// Its rules block the path `/revisionNUMBER`.
fn good_reply(number: u64) -> Value {
    let rule =
        json!({"name": "block", "match": {"paths": [format!("/revision{number}")]}, "limit": 0});
    let secret = Fingerprint::default();
    let revision = json!({"database": "mock", "number": number});
    json!({"run": 1, "secret": secret, "proxies": 1, "revision": revision, "rules": {"rules": [rule]}})
}
