//! Cumulative counters, and their form in a [`Track`](super::track::Track).

use penstock_protocol::{
    api::{AdaptivePoint, Proxy},
    sync::{AdaptiveStatus, Circuit, Counts, QuotaHealth, Signals},
};
use serde::{Deserialize, Serialize};

pub type Lanes = [u64; 4];

pub fn lanes(counts: Counts) -> Lanes {
    [counts.allowed, counts.denied, counts.delayed, counts.shadow_denied]
}

pub fn counts([allowed, denied, delayed, shadow_denied]: Lanes) -> Counts {
    Counts { allowed, denied, delayed, shadow_denied }
}

/// What was counted between two readings. If one number fell, all have restarted from zero.
pub fn growth<const N: usize>(before: [u64; N], now: [u64; N]) -> [u64; N] {
    if now.iter().zip(before).any(|(&now, before)| now < before) {
        return now;
    }
    std::array::from_fn(|lane| now[lane] - before[lane])
}

/// Everything counted for a group. A rule uses only `outcomes`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    pub outcomes: Counts,
    pub forgotten: u64,
    pub quota: QuotaHealth,
}

impl Totals {
    /// Adds what a proxy counted between two of its reports, and returns the requests among that.
    pub fn advance(&mut self, before: &Proxy, now: &Proxy) -> Lanes {
        let add =
            |sum: &mut u64, before, now| *sum = sum.saturating_add(growth([before], [now])[0]);
        add(&mut self.forgotten, before.table.forgotten, now.table.forgotten);
        let (mut earlier, mut later) = (before.quota, now.quota);
        let readings = quota_counters(&mut earlier).zip(quota_counters(&mut later));
        for (sum, (before, now)) in quota_counters(&mut self.quota).zip(readings) {
            add(sum, *before, *now);
        }
        let requests = growth(lanes(before.requests), lanes(now.requests));
        self.outcomes += counts(requests);
        requests
    }
}

fn quota_counters(quota: &mut QuotaHealth) -> impl Iterator<Item = &mut u64> {
    let plain = [
        &mut quota.calls,
        &mut quota.failed_calls,
        &mut quota.latency_sum_micros,
        &mut quota.decided_locally,
        &mut quota.decided_by_call,
        &mut quota.decided_by_outage,
    ];
    plain.into_iter().chain(&mut quota.latency)
}

/// Nine readings, each as a sum of thousandths and a number of samples.
pub type Samples = [u64; 18];

pub fn sample(status: &AdaptiveStatus) -> Samples {
    let signals = status.signals;
    let readings = [
        Some(status.limit),
        Some(f64::from(status.circuit != Circuit::Closed)),
        signals.rate,
        signals.latency_mean_ms,
        signals.latency_p95_ms,
        signals.latency_p99_ms,
        signals.error_rate,
        signals.cpu,
        signals.memory,
    ];
    std::array::from_fn(|lane| match readings[lane / 2] {
        Some(reading) if lane % 2 == 0 => (reading * 1e3).round() as u64,
        reading => reading.is_some().into(),
    })
}

pub fn means(samples: Samples) -> AdaptivePoint {
    let [
        limit,
        open,
        rate,
        latency_mean_ms,
        latency_p95_ms,
        latency_p99_ms,
        error_rate,
        cpu,
        memory,
    ] = std::array::from_fn(|reading| {
        let (sum, count) = (samples[2 * reading], samples[2 * reading + 1]);
        (count > 0).then(|| (sum as f64 / count as f64).round() / 1e3)
    });
    AdaptivePoint {
        limit: limit.unwrap_or_default(),
        open: open.unwrap_or_default(),
        signals: Signals {
            rate,
            latency_mean_ms,
            latency_p95_ms,
            latency_p99_ms,
            error_rate,
            cpu,
            memory,
        },
    }
}
