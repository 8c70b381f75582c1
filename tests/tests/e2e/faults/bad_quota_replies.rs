//! The quota service says something other than it should, while requests wait for it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use penstock_protocol::{
    Fingerprint,
    quota::{self, Ask, Call},
};
use penstock_tests::*;
use serde_json::{Value, json};

use super::{
    all_passed,
    mock::{self, HUGE, Response},
};

const WRONG_ANSWERS: [&str; 6] =
    ["one-too-few", "one-too-many", "far-too-many", "all-null", "wrong-types", "unknown-verdict"];

/// Three open the breaker, and the fourth answers its probe.
const BAD_REPLIES: usize = 4;

#[derive(Default)]
struct State {
    is_broken: bool,
    bad_replies: HashMap<String, usize>,
}

/// Each fault has a listener. A sound reply decides against `on_outage`, so a status shows which did.
#[tokio::test]
async fn a_bad_quota_reply_is_an_outage_and_no_more() {
    let faults = [mock::FAULTS.as_slice(), &WRONG_ANSWERS].concat();
    let state = Arc::<Mutex<State>>::default();
    let shared = state.clone();
    let address = mock::serve(move |path, body| match path {
        quota::PATH => answer(&serde_json::from_slice(body).unwrap(), &mut shared.lock().unwrap()),
        _ => Response::json(&json!({"run": 1, "secret": Fingerprint(1), "proxies": 1})),
    });
    let first = Envoy::with(&config(faults[0]));
    let setup = faults[1..].iter().fold(first, |setup, fault| setup.listener(&config(fault)));
    let setup = setup.server_at(address.await).admin(json!({"quota_timeout": "500ms"}));
    let envoy = setup.start().await;
    let statuses = async |listener| {
        let status = |path| envoy.get_on(listener, path).status();
        [status("/deny").await, status("/allow").await]
    };
    let wait_until_sound = async || {
        for listener in 0..faults.len() {
            wait_until_equal([200, 429], async || statuses(listener).await).await;
        }
    };
    wait_until_sound().await;
    let memory = usage::memory(envoy.process.pid());

    let requests: Arc<[_]> =
        (0..faults.len()).map(|number| envoy.get_on(number, "/share")).collect();
    let load = Load::start(3 * faults.len(), move |turn| {
        requests[turn % requests.len()].try_clone().unwrap()
    });
    load.wait_for_more(100).await;
    state.lock().unwrap().is_broken = true;
    for (listener, fault) in faults.iter().enumerate() {
        let bad_replies = || state.lock().unwrap().bad_replies.get(*fault).copied();
        wait_until(fault, async || bad_replies() >= Some(BAD_REPLIES)).await;
        assert_eq!(statuses(listener).await, [429, 200], "{fault}");
    }
    state.lock().unwrap().is_broken = false;
    wait_until_sound().await;
    all_passed(load).await;

    let log = envoy.process.log();
    for cause in ["is not Penstock's", "does not fit the call", "did not answer in time"] {
        assert!(log.contains(cause), "{cause}");
    }
    let growth = usage::memory(envoy.process.pid()).saturating_sub(memory);
    assert!(growth < 3 * HUGE as u64, "Envoy grew by {growth} bytes");
}

fn config(fault: &str) -> String {
    let rules = ["share", "allow", "deny"].map(|policy| {
        json!({
            "name": format!("{policy}-{fault}"), "match": {"paths": format!("/{policy}")},
            "limit": "1000000/s", "scope": "fleet", "on_outage": policy, "exact": policy != "share",
        })
    });
    format!("group: {fault}\nrules: {}", json!(rules))
}

fn answer(call: &Call, state: &mut State) -> Response {
    let rule = |Ask(quota, ..): &Ask| call.quotas[*quota as usize].rule.split_once('-').unwrap();
    // With no wait, the proxy does not remember a refusal.
    let verdict = |ask| if rule(ask).0 == "allow" { "not_yet" } else { "granted" };
    let mut answers: Vec<_> =
        call.asks.iter().map(|ask| json!({"verdict": verdict(ask)})).collect();
    if state.is_broken {
        let (_, fault) = rule(&call.asks[0]);
        *state.bad_replies.entry(fault.to_owned()).or_default() += 1;
        match fault {
            "one-too-few" => drop(answers.pop()),
            "one-too-many" => answers.push(json!({})),
            "far-too-many" => answers.resize(100_000, json!({})),
            "all-null" => answers.fill(Value::Null),
            "wrong-types" => answers.fill(json!({"remaining": -1, "wait": "soon"})),
            "unknown-verdict" => answers.fill(json!({"verdict": "perhaps"})),
            _ => return Response::spoilt(fault, &json!({"answers": answers})),
        }
    }
    Response::json(&json!({"answers": answers}))
}
