//! `make soak`: two Envoys and a server under churning keys, an edit each second and clients that
//! abort. `SOAK_MINUTES` sets its length.

use std::{
    env,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use penstock_protocol::api::TopKeys;
use penstock_tests::*;
use serde_json::{Value, json};
use tokio::time::{MissedTickBehavior, interval};

const MAX_KEYS: usize = 500;
const SLOTS: u64 = 50;

/// Each is a rule, and the path that it matches. Their clients read every reply.
const WATCHED: [&str; 8] =
    ["bucket", "window", "log", "slots", "line", "login", "fleet", "fleet-slots"];

/// Envoy never frees a statistic, so the rules that come and go take their names from a few.
const PASSING_NAMES: u64 = 20;

/// How much more a process may hold in the second half than in the first.
const GROWTH: f64 = 1.02;

/// What an open dashboard asks for.
const CHARTS: [&str; 4] = ["/series", "/activity", "/keys", "/keys?rule=bucket&order=peak"];

fn rules(edition: u64) -> String {
    let rule = |name: &str, mut fields: Value| {
        fields["name"] = json!(name);
        fields["match"] = json!({"paths": format!("/{name}/**")});
        fields
    };
    let (key, count) = ("header:x-api-key", 20 + edition % 7);
    let keyed = |algorithm, period| json!({"key": key, "algorithm": algorithm, "limit": format!("{count}/{period}")});
    let slots = |scope| json!({"algorithm": "concurrency", "limit": SLOTS, "scope": scope});
    let line = json!({"limit": format!("{count}/s"), "burst": 1, "max_delay": "200ms"});
    let mut login = keyed("token_bucket", "min");
    (login["count"], login["ban"]) = (json!({"status": [200]}), json!("5s"));
    let mut rules = vec![
        rule("bucket", keyed("token_bucket", "hour")),
        rule("window", keyed("sliding_window", "10s")),
        rule("log", keyed("sliding_log", "min")),
        rule("slots", slots("proxy")),
        rule("line", line.clone()),
        rule("login", login),
        rule(
            "fleet",
            json!({"key": key, "limit": format!("{}/min", count * 10), "scope": "fleet"}),
        ),
        rule("fleet-slots", slots("fleet")),
        rule("left-line", line),
        rule("left-slots", slots("proxy")),
        rule("left-fleet", slots("fleet")),
    ];
    let passing = format!("passing{}", edition % PASSING_NAMES);
    rules.push(json!({"name": passing, "key": [key, "path"], "limit": "5/min", "mode": "shadow"}));
    fastrand::shuffle(&mut rules);
    json!({"rules": rules}).to_string()
}

#[tokio::test(flavor = "multi_thread")]
async fn memory_is_flat_and_counters_are_exact() {
    let minutes: f64 = env::var("SOAK_MINUTES").map_or(20.0, |text| text.parse().unwrap());
    let server = Server::start().await;
    server.save_rules(&rules(0)).await;
    let config = format!("max_keys: {MAX_KEYS}");
    let start = || Envoy::with(&config).workers(2).server(&server).start();
    let envoys = [start().await, start().await];
    for envoy in &envoys {
        wait_until("the rules to be in force", async || {
            let probe = |_| envoy.get("/left-slots").header("connection", "close").reply();
            let replies = join_all((0..4).map(probe)).await;
            replies.iter().all(|reply| reply.header("ratelimit").is_some())
        })
        .await;
    }

    let (began, length) = (Instant::now(), Duration::from_secs_f64(minutes * 60.0));
    let until = began + length;
    let pids = [envoys[0].process.pid(), envoys[1].process.pid(), server.process.pid()];
    let edit = every(Duration::from_secs(1), until, async |n| server.save_rules(&rules(n)).await);
    let view = every(Duration::from_secs(3), until, async |_| {
        for chart in CHARTS {
            server.get::<Value>(chart).await;
        }
    });
    let mut memory = Vec::new();
    let sample = every(length / 40, until, async |_| {
        let megabytes = pids.map(|pid| usage::memory(pid) as f64 / 1e6);
        println!("{:5} s: {megabytes:.2?} MB (Envoy, Envoy, server)", began.elapsed().as_secs());
        memory.push(megabytes);
    });
    let (edits, _, _, aborts, tallies) = tokio::join!(
        edit,
        view,
        sample,
        join_all(["left-line", "left-slots", "left-fleet"].map(|rule| abort(&envoys, rule, until))),
        join_all(WATCHED.map(|rule| watch(&envoys, rule, until))),
    );
    println!("{edits} edits, and {} aborted requests", aborts.iter().sum::<u64>());

    let top: TopKeys = server.get("/keys?rule=bucket&range_ms=86400000&limit=3").await;
    let regulars: u64 = top.keys.iter().map(|key| key.requests).sum();
    let sent = (tallies[0].of(200) + tallies[0].of(429)) as f64;
    println!("the three regular clients are shown with {regulars} of {sent} requests");
    assert!((0.45..0.55).contains(&(regulars as f64 / sent)), "the history of keys has holes");

    for (rule, tally) in WATCHED.into_iter().zip(tallies) {
        println!("{rule}: {tally:?}");
        assert!(tally.0.keys().all(|status| [200, 429].contains(status)));
        let counted = async |outcome| {
            let labels = [("rule", rule), ("outcome", outcome)];
            server.metric("penstock_decisions_total", &labels).await as usize
        };
        wait_until_equal((tally.of(200), tally.of(429)), async || {
            (counted("allowed").await + counted("delayed").await, counted("denied").await)
        })
        .await;
    }
    for (envoy, rule) in
        envoys.iter().flat_map(|envoy| [(envoy, "left-slots"), (envoy, "left-fleet")])
    {
        wait_until(&format!("every slot of {rule} to be free"), async || {
            let reply = envoy.get(&format!("/{rule}")).reply().await;
            let all_but_this = format!("\"{rule}\";r={}", SLOTS - 1);
            reply.header("ratelimit").is_some_and(|state| state.contains(&all_but_this))
        })
        .await;
    }
    let forgotten = server.metric("penstock_forgotten_keys_total", &[]).await;
    println!("{forgotten} keys forgotten");
    assert!(forgotten > 0.0, "the tables never filled, so their ceiling went untested");
    let (first_half, second_half) = memory.split_at(memory.len() / 2);
    let peak =
        |half: &[[f64; 3]], index: usize| half.iter().map(|all| all[index]).fold(0.0, f64::max);
    for (index, process) in ["an Envoy", "an Envoy", "the server"].into_iter().enumerate() {
        let (early, late) = (peak(first_half, index), peak(second_half, index));
        assert!(late <= early * GROWTH, "{process} grew from {early:.2} to {late:.2} MB");
    }
}

/// Half of the requests have a key never seen before, and the rest one of a few.
async fn watch(envoys: &[Envoy; 2], rule: &str, until: Instant) -> Tally {
    let client = async |_| {
        let mut tally = Tally::default();
        every(Duration::from_millis(80), until, async |_| {
            let key = if fastrand::bool() { fastrand::u64(..) } else { fastrand::u64(..3) };
            let request = envoys[fastrand::usize(..2)].get(&format!("/{rule}/{}", key % 1_000));
            tally += request.header("x-api-key", format!("client-{key}")).status().await;
        })
        .await;
        tally
    };
    join_all((0..3).map(client)).await.into_iter().fold(Tally::default(), |mut all, tally| {
        all += tally;
        all
    })
}

/// Leaves at a random moment: before the decision, during a wait, or while the upstream works.
async fn abort(envoys: &[Envoy; 2], rule: &str, until: Instant) -> u64 {
    let client = |_| {
        every(Duration::from_millis(150), until, async |_| {
            let request = envoys[fastrand::usize(..2)].post(&format!("/{rule}")).body("a body");
            let patience = Duration::from_micros(fastrand::u64(..100_000) >> fastrand::u8(..8));
            // Any outcome will do. What matters is what it leaves behind.
            _ = request.header("x-delay-ms", 500).timeout(patience).send().await;
        })
    };
    join_all((0..3).map(client)).await.into_iter().sum()
}

/// Returns how many times it ran `step`.
async fn every(period: Duration, until: Instant, mut step: impl AsyncFnMut(u64)) -> u64 {
    let (mut timer, mut count) = (interval(period), 0);
    timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
    while timer.tick().await.into_std() < until {
        count += 1;
        step(count).await;
    }
    count
}
