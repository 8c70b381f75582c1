//! Replies that are well formed but absurd, or damaged, neither trap the worker nor strand a request.

use std::{cell::Cell, rc::Rc};

use penstock_engine::{
    testing::{Memory, TestHost, get},
    time::MILLISECOND,
    worker::{CallKind, CallResult, Decision, Effect, Worker},
};
use penstock_protocol::quota::Call;
use proptest::{collection::vec, prelude::*, sample::select};

use crate::seeded;

const CONFIG: &str = "admin: {cluster: penstock, token: t}
rules:
  - {name: a, limit: 1000/s, scope: fleet, max_delay: 50ms}
  - {name: b, limit: 1000/s, scope: fleet, algorithm: sliding_window, count: {status: 401}}
  - {name: c, limit: 5, scope: fleet, algorithm: concurrency}";

/// Each `#` becomes a number.
const SYNC: &str = r#"{"run": 1, "secret": "00000000000000000000000000000001", "bans_version": #,
    "bans": [{"target": {"rule": "a", "key": "00000000000000000000000000000002"}, "remaining_ms": #}],
    "last_reset": #, "resets": [{"rule": "b", "key": "00000000000000000000000000000003"}],
    "lookups": [{"id": #, "target": {"rule": "c", "key": "00000000000000000000000000000004"}}],
    "proxies": 4294967295, "key_budget": 4294967295}"#;
const ANSWER: &str =
    r#"{"verdict": "?", "wait": #, "remaining": #, "reset": #, "mark": #, "leased": #}"#;
const NUMBERS: &[u64] = &[0, 1, 500, 1 << 32, 1 << 53, 1 << 63, u64::MAX];
const VERDICTS: &[&str] = &["granted", "granted", "granted", "not_yet", "banned", "never"];

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn every_request_is_decided(
        numbers in vec(select(NUMBERS), 31),
        verdicts in vec(select(VERDICTS), 7),
        damage in vec(proptest::option::weighted(0.1, any::<(usize, u8)>()), 11),
    ) {
        let (mut numbers, mut verdicts, mut damage) = (numbers.iter().cycle(), verdicts.iter().cycle(), damage.iter().cycle());
        let clock = Rc::new(Cell::new(MILLISECOND));
        let host = TestHost::new(Rc::new(Memory::new(0)), Rc::clone(&clock), 1, 0);
        let mut worker = Worker::configure(host, CONFIG.as_bytes(), None).unwrap();
        let mut paused = 0;
        for stream in 0..60 {
            clock.update(|now| now + 10 * MILLISECOND);
            if stream < 30 {
                paused += i32::from(worker.on_request(stream, &get("/")) == Decision::Pause);
            }
            worker.on_tick();
            while let Some(effect) = worker.poll_effect() {
                match effect {
                    Effect::Resume { stream, .. } => {
                        paused -= 1;
                        worker.on_response_headers(stream, &|_| Some(b"200".into()), true, |_, _, _| {});
                        worker.on_stream_end(stream);
                    }
                    Effect::Refuse { .. } => paused -= 1,
                    Effect::Call(call) => {
                        let template = match call.kind {
                            CallKind::Sync => SYNC.to_owned(),
                            CallKind::Quota => {
                                let asks = serde_json::from_slice::<Call>(&call.body).unwrap().asks;
                                let answers = asks.iter().map(|_| ANSWER.replace('?', verdicts.next().unwrap()));
                                format!(r#"{{"answers": [{}]}}"#, answers.collect::<Vec<_>>().join(","))
                            }
                        };
                        let fill = |piece: &str| piece.replace('#', &numbers.next().unwrap().to_string());
                        let mut body = template.split_inclusive('#').map(fill).collect::<String>().into_bytes();
                        if let Some((place, byte)) = damage.next().unwrap() {
                            let place = place % body.len();
                            body[place] = *byte;
                        }
                        worker.on_call_result(call.kind, CallResult::Reply { status: 200, body });
                    }
                    _ => {}
                }
            }
        }
        prop_assert_eq!(paused, 0);
    }
}
