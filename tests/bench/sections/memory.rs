//! Memory for each live key, and the longest that any request waits while the keys pile up.

use std::time::Duration;

use anyhow::Result;

use serde_json::json;

use crate::{
    Options,
    limiter::Limiter,
    load::Traffic,
    report::{Report, Target},
    rules::Rules,
    stage::{Fate, Scene, Stage},
    stats::figure,
    usage,
};

const KEYS: u64 = 1_000_000;
const FLOOD_KEYS: u64 = 10_000_000;
const BUCKETS: &str = "Penstock, token buckets";

/// Of one stretch of traffic.
struct Fill {
    longest_millis: f64,
    resident: f64,
}

pub async fn run(options: &Options, report: &mut Report) -> Result<()> {
    let window = json!({"algorithm": "sliding_window", "limit": "100/24h"});
    let rows: [(_, Limiter); _] = [
        ("Bare Envoy", Limiter::None),
        ("local_ratelimit", Limiter::Native { path_rules: 0, max_keys: KEYS }),
        (BUCKETS, Rules::one(json!({"limit": "10/hour"})).into()),
        ("Penstock, sliding windows", Rules::one(window).into()),
    ];
    let mut lines = Vec::new();
    let (mut most_bytes, mut longest_millis, mut growth) = (None, 0.0_f64, None);
    for (name, limiter) in rows.into_iter().filter(|(name, _)| options.wants(name)) {
        let scene = Scene { fate: Fate::Answered, ..Scene::new("", Traffic::with_keys(KEYS)) };
        let mut stage = Stage::start(1, vec![scene.row(name, limiter)], options).await?;
        stage.send(0, Duration::from_millis(250))?;
        let empty = usage::memory(stage.envoy.process.pid()) as f64;
        let line = |keys: u64, fill: &Fill| {
            let added = fill.resident - empty;
            let figures = [keys as f64, added / 1e6, added / keys as f64, fill.longest_millis];
            [name.to_owned()].into_iter().chain(figures.map(figure)).collect()
        };

        let full = fill(&mut stage, KEYS)?;
        lines.push(line(KEYS, &full));
        if stage.stands[1].is_penstock {
            most_bytes =
                Some(((full.resident - empty) / KEYS as f64).max(most_bytes.unwrap_or(0.0)));
            longest_millis = longest_millis.max(full.longest_millis);
        }
        if name == BUCKETS {
            // A request with four values is charged under each, which makes the flood shorter.
            let traffic = &mut stage.stands[1].traffic;
            traffic.keys = 1 << 40;
            traffic.headers = (0..4).map(|index| format!("x-api-key: flood-{index}-#")).collect();
            let overfull = fill(&mut stage, KEYS * 2 / 4)?;
            let flooded = fill(&mut stage, (FLOOD_KEYS - KEYS * 3) / 4)?;
            lines.extend([line(KEYS * 3, &overfull), line(FLOOD_KEYS, &flooded)]);
            growth = Some((flooded.resident - empty) / (overfull.resident - empty));
        }
        stage.verify().await?;
    }
    report
        .table(&["", "Keys sent", "Added memory, MB", "Bytes a key", "Slowest request, ms"], lines);

    if let Some(bytes) = most_bytes {
        let work = |what| format!("1,000,000 live buckets or windows: {what}");
        report.target(Target::at_most(work("memory"), bytes, 48.0, "bytes a key"));
        report.target(Target::at_most(work("slowest request"), longest_millis, 10.0, "ms"));
    }
    if let Some(growth) = growth {
        let work = "Flat memory up to 10,000,000 keys";
        report.target(Target::at_most(work, growth, 1.05, "× that at 3,000,000"));
    }
    Ok(())
}

fn fill(stage: &mut Stage, requests: u64) -> Result<Fill> {
    let (mut sent, mut longest_millis) = (0, 0.0_f64);
    while sent < requests {
        let round = stage.send(1, Duration::from_millis(450))?;
        sent += round.requests;
        longest_millis = longest_millis.max(round.longest_micros / 1e3);
    }
    Ok(Fill { longest_millis, resident: usage::memory(stage.envoy.process.pid()) as f64 })
}
