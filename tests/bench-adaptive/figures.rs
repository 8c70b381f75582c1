//! What a run's answers add up to.

use crate::{
    load::Answer,
    scenario::{CPU_TARGET, Limiter, PHASES, Pace, Phase, Run},
};

const LEAST_DELIVERED: f64 = 0.9;
/// A settled run must meet its bounds over this long, as well as over the rest of the phase.
const SETTLED_SPAN: f64 = 3.0;

pub struct Figures {
    pub p95_ms: f64,
    /// As a share of the full capacity.
    pub delivered: f64,
}

impl Run {
    /// Over unscaled seconds.
    pub fn between(&self, from: f64, to: f64) -> Figures {
        let pace = self.scenario.pace;
        let index =
            |time: f64| self.answers.partition_point(|answer| answer.at < time * pace.scale);
        let answers = &self.answers[index(from)..index(to)];
        let rate = answers.len() as f64 / ((to - from) * pace.scale);
        Figures { p95_ms: p95(answers), delivered: rate / pace.capacity() }
    }
}

pub fn p95(answers: &[Answer]) -> f64 {
    let mut latencies: Vec<_> = answers.iter().map(|answer| answer.latency_ms).collect();
    latencies.sort_by(f64::total_cmp);
    latencies.get(latencies.len() * 95 / 100).copied().unwrap_or(f64::NAN)
}

pub fn heading(pace: Pace, unloaded_p95: f64) -> String {
    let phases = PHASES.map(|phase| phase.name).join(" | ");
    format!(
        "Capacity is {} a second, the unloaded p95 {unloaded_p95:.1} ms and the target {} ms.\n\n\
         | Limiter | Proxies | {phases} |\n|---|---|---|---|---|",
        pace.capacity(),
        pace.target_ms(),
    )
}

pub fn row(run: &Run, unloaded_p95: f64) -> String {
    let cells = PHASES.map(|phase| cell(run, &phase, unloaded_p95)).join(" | ");
    let note = match run.unsent {
        0 => String::new(),
        unsent => format!(" (the machine fell behind: {unsent} requests not sent)"),
    };
    format!("| {}{note} | {} | {cells} |", run.scenario.limiter.name(), run.scenario.proxies)
}

fn cell(run: &Run, phase: &Phase, unloaded_p95: f64) -> String {
    let pace = run.scenario.pace;
    let target_bound = 1.25 * pace.target_ms() as f64;
    // The servers' busy share is the upstream's CPU, so for `load` that is what is delivered.
    let (most_p95, share) = match run.scenario.limiter {
        Limiter::Gradient | Limiter::Envoy => (2.0 * unloaded_p95, LEAST_DELIVERED..f64::MAX),
        Limiter::Load => (target_bound, 0.8 * CPU_TARGET..CPU_TARGET),
        _ => (target_bound, LEAST_DELIVERED..f64::MAX),
    };
    let holds = |from: f64, to: f64| {
        let figures = run.between(from, to);
        figures.p95_ms <= most_p95 && share.contains(&(figures.delivered / phase.capacity_share))
    };
    let starts = (0..).map(|half| phase.start + f64::from(half) / 2.0);
    let settled = starts
        .take_while(|from| from + SETTLED_SPAN <= phase.end)
        .find(|&from| holds(from, from + SETTLED_SPAN) && holds(from, phase.end));

    let Figures { p95_ms, delivered } = run.between(phase.settled, phase.end);
    let text = format!(
        "{p95_ms:.*} ms, {:.0}%, {}",
        usize::from(p95_ms < 100.0),
        100.0 * delivered / phase.capacity_share,
        settled.map_or("never".to_owned(), |at| format!("{} s", (at - phase.start) * pace.scale)),
    );
    if holds(phase.settled, phase.end) { text } else { format!("**{text}**") }
}
