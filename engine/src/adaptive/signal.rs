//! The signals, and how far each is from its threshold. Latencies are seconds; the rest are shares.

use std::fmt;

use penstock_protocol::rules::{Percent, Span, Thresholds};
use serde::{Deserialize, Serialize};

use super::{
    histogram::Histogram,
    seconds,
    wheel::{ENOUGH_SAMPLES, Tally},
};

/// A reading of CPU or memory older than this is stale.
const LOAD_LIFE: u64 = 30_000_000;
/// About how long a change of the limit takes to show in CPU or memory. A reading older than this
/// has had its effect, and tightens nothing further.
pub const LOAD_LAG: u64 = 3_000_000;
/// A pushed reading comes again with each sync. Within this much, it is the same one.
const SAME_READING: u64 = 200_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Signal {
    LatencyMean,
    LatencyP95,
    LatencyP99,
    ErrorRate,
    Cpu,
    Memory,
}

impl Signal {
    /// The thresholds that are set.
    pub fn each_in(thresholds: &Thresholds) -> impl Iterator<Item = (Self, f64)> + use<> {
        let time = |span: Option<Span>| span.map(|span| seconds(span.as_micros()));
        let share = |percent: Option<Percent>| percent.map(|percent| percent.0 / 100.0);
        [
            (Self::LatencyMean, time(thresholds.latency_mean)),
            (Self::LatencyP95, time(thresholds.latency_p95)),
            (Self::LatencyP99, time(thresholds.latency_p99)),
            (Self::ErrorRate, share(thresholds.error_rate)),
            (Self::Cpu, share(thresholds.cpu)),
            (Self::Memory, share(thresholds.memory)),
        ]
        .into_iter()
        .filter_map(|(signal, level)| Some((signal, level?)))
    }

    pub fn is_latency(self) -> bool {
        matches!(self, Self::LatencyMean | Self::LatencyP95 | Self::LatencyP99)
    }

    pub fn is_load(self) -> bool {
        matches!(self, Self::Cpu | Self::Memory)
    }

    /// As the rule file spells it.
    pub fn field(self) -> &'static str {
        match self {
            Self::LatencyMean => "latency_mean",
            Self::LatencyP95 => "latency_p95",
            Self::LatencyP99 => "latency_p99",
            Self::ErrorRate => "error_rate",
            Self::Cpu => "cpu",
            Self::Memory => "memory",
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::LatencyMean => "mean latency",
            Self::LatencyP95 => "p95 latency",
            Self::LatencyP99 => "p99 latency",
            Self::ErrorRate => "error rate",
            Self::Cpu => "CPU",
            Self::Memory => "memory",
        }
    }

    pub fn show(self, value: f64) -> impl fmt::Display {
        let (amount, unit) = if self.is_latency() { (1e3, " ms") } else { (1e2, "%") };
        let tenths = (value * amount * 10.0).round() as u64;
        fmt::from_fn(move |out| match tenths % 10 {
            tenth if tenth > 0 && tenths < 1_000 => write!(out, "{}.{tenth}{unit}", tenths / 10),
            _ => write!(out, "{}{unit}", tenths.saturating_add(5) / 10),
        })
    }
}

/// One signal beside its threshold.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub signal: Signal,
    pub value: f64,
    pub threshold: f64,
    /// Fresh, and from enough samples. Only a sure reading may tighten a limit.
    pub sure: bool,
}

impl Reading {
    pub fn pressure(&self) -> f64 {
        self.value / self.threshold
    }

    pub fn is_over(&self) -> bool {
        self.value > self.threshold
    }
}

/// The last two readings of CPU or of memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gauge {
    taken: Option<u64>,
    latest: f64,
    previous: f64,
}

impl Gauge {
    pub fn record(&mut self, value: Option<f64>, taken: u64) {
        let is_new = self.taken.is_none_or(|last| taken > last.saturating_add(SAME_READING));
        if let Some(latest) = value.filter(|value| is_new && value.is_finite()) {
            *self = Self { taken: Some(taken), latest, previous: self.value(taken).unwrap_or(0.0) };
        }
    }

    pub fn value(&self, now: u64) -> Option<f64> {
        (now.saturating_sub(self.taken?) <= LOAD_LIFE).then_some(self.latest)
    }

    fn read(&self, signal: Signal, threshold: f64, now: u64) -> Option<Reading> {
        let value = self.value(now)?;
        let lone_spike = value > threshold && self.previous <= threshold;
        let sure = !lone_spike && now.saturating_sub(self.taken?) <= LOAD_LAG;
        Some(Reading { signal, value, threshold, sure })
    }
}

/// What is known at one step.
pub struct Evidence<'a> {
    pub now: u64,
    pub slot: &'a Tally,
    pub latencies: Histogram,
    pub cpu: Gauge,
    pub memory: Gauge,
}

impl Evidence<'_> {
    pub fn readings(&self, thresholds: &Thresholds) -> Vec<Reading> {
        let each = Signal::each_in(thresholds);
        each.filter_map(|(signal, threshold)| self.read(signal, threshold)).collect()
    }

    /// A value from samples is the lowest that they support, so that chance alone does not put a
    /// healthy upstream over its threshold.
    pub fn read(&self, signal: Signal, threshold: f64) -> Option<Reading> {
        let timed = self.latencies.count();
        let percentile = |tail: f64| self.latencies.exceeded_by(timed * tail + luck(timed, tail));
        let (value, samples) = match signal {
            Signal::Cpu => return self.cpu.read(signal, threshold, self.now),
            Signal::Memory => return self.memory.read(signal, threshold, self.now),
            Signal::LatencyP95 => (percentile(0.05), timed),
            Signal::LatencyP99 => (percentile(0.01), timed),
            Signal::LatencyMean => {
                let (mean, error) = self.latencies.mean();
                (mean - error, timed)
            }
            Signal::ErrorRate => {
                let answered = f64::from(self.slot.answered);
                let failed = f64::from(self.slot.failed);
                let beyond_luck = if failed < answered { luck(answered, threshold) } else { 0.0 };
                ((failed - beyond_luck).max(0.0) / answered, answered)
            }
        };
        // In a full slot that is mostly quick failures, the few timed requests still tell.
        let sure = self.slot.samples() >= ENOUGH_SAMPLES && samples >= ENOUGH_SAMPLES / 4.0;
        (samples > 0.0).then_some(Reading { signal, value, threshold, sure })
    }
}

/// By how many the count of an event with this `chance` may exceed its expected value by luck.
fn luck(samples: f64, chance: f64) -> f64 {
    (1.5 * (samples * chance * (1.0 - chance)).max(0.0).sqrt()).max(1.0)
}

/// A run of steps at which some signal was surely over its threshold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Streak {
    steps: u32,
    since: u64,
}

impl Streak {
    /// Readings that are not sure neither lengthen the run nor end it.
    pub fn update(&mut self, readings: &[Reading], step_start: u64) {
        if worst_over(readings).is_some() {
            self.since = if self.steps == 0 { step_start } else { self.since };
            self.steps = self.steps.saturating_add(1);
        } else if readings.iter().all(|reading| reading.sure) {
            *self = Self::default();
        }
    }

    pub fn has_lasted(&self, span: u64, now: u64) -> bool {
        self.steps >= 2 && now.saturating_sub(self.since) >= span
    }
}

/// The sure reading that is furthest over its threshold.
pub fn worst_over(readings: &[Reading]) -> Option<Reading> {
    let over = readings.iter().filter(|reading| reading.sure && reading.is_over());
    over.max_by(|a, b| a.pressure().total_cmp(&b.pressure())).copied()
}
