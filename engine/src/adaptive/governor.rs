//! One adaptive rule's state on one proxy, and the step that moves it. Workers share it as one
//! record: whichever of them finds a step due takes it.

use penstock_protocol::sync::{AdaptiveStatus, Circuit, Load, Signals};
use serde::{Deserialize, Serialize};

use super::{
    reason::Reason,
    signal::{Evidence, Gauge, Reading, Streak, worst_over},
    steering::{Moment, Steering},
    tuning::{STEPS_PER_WINDOW, Tuning},
    wheel::{ENOUGH_SAMPLES, Tally, Wheel},
};

/// Samples are stale after this long, or after two windows if that is longer.
const SAMPLE_LIFE: u64 = 30_000_000;
/// How many answers close a probing circuit, or open it again.
const PROBES: f64 = 5.0;

/// What workers enforce. It leads the record, so that an idle worker decodes nothing else.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    /// None: the rule's own.
    pub limit: Option<f64>,
    /// The upstream is overloaded now, so saved-up bursts must not be spent.
    pub overloaded: bool,
    /// The circuit is open until this time, and probing after it.
    pub open_until: Option<u64>,
    /// The unloaded latency in seconds, where the controller has learned it.
    pub unloaded: Option<f64>,
}

impl Setting {
    pub fn limit(&self, tuning: &Tuning) -> f64 {
        self.limit.unwrap_or(tuning.ceiling).max(tuning.floor).min(tuning.ceiling)
    }

    pub fn circuit(&self, tuning: &Tuning, now: u64) -> Circuit {
        match self.open_until.filter(|_| tuning.block.trip.is_some()) {
            None => Circuit::Closed,
            Some(until) if now < until => Circuit::Open,
            Some(_) => Circuit::Probing,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Governor {
    pub setting: Setting,
    reason: Reason,
    wheel: Wheel,
    cpu: Gauge,
    memory: Gauge,
    stepped_at: u64,
    over_trip: Streak,
    steering: Steering,
}

impl Governor {
    /// Takes in one worker's samples, and steps if it is time.
    pub fn absorb(&mut self, tuning: &Tuning, tally: &Tally, wall: u64) {
        let now = tally.end;
        if now.saturating_sub(self.wheel.open.start) > self.sample_life(tuning)
            && !self.wheel.open.is_empty()
        {
            self.wheel.turn();
        }
        if now.saturating_sub(self.wheel.last_full().unwrap_or(now)) > self.sample_life(tuning) {
            self.forget_streaks();
            self.wheel = Wheel::default();
        }
        if self.wheel.open.is_empty() {
            self.stepped_at = self.stepped_at.max(tally.start);
        }
        match self.setting.circuit(tuning, now) {
            Circuit::Open => {}
            Circuit::Probing => {
                self.wheel.add(tally);
                self.judge_probes(tuning, now);
            }
            Circuit::Closed => {
                self.setting.open_until = None;
                self.wheel.add(tally);
                self.step_if_due(tuning, now, wall);
            }
        }
    }

    pub fn record_load(&mut self, load: &Load, now: u64) {
        let taken = now.saturating_sub(load.age_ms.saturating_mul(1_000));
        self.cpu.record(load.cpu, taken);
        self.memory.record(load.memory, taken);
    }

    pub fn status(&self, tuning: &Tuning, now: u64) -> AdaptiveStatus {
        let window = self.step(tuning).saturating_mul(STEPS_PER_WINDOW);
        let traffic = self.wheel.since(now.saturating_sub(window.max(1_000_000)));
        let fresh = |&end: &u64| now.saturating_sub(end) <= self.sample_life(tuning);
        let newest = self.wheel.last_full().filter(fresh);
        let sampled = newest.map(|end| self.wheel.since(end.saturating_sub(window)));
        let patience = tuning.patience(self.setting.unloaded);
        let latencies = sampled.as_ref().map(|slots| slots.latencies_with_overdue(patience));
        let latencies = latencies.filter(|all| all.count() > 0.0);
        let percentile =
            |tail: f64| latencies.as_ref().map(|all| 1e3 * all.exceeded_by(tail * all.count()));
        AdaptiveStatus {
            limit: self.setting.limit(tuning),
            circuit: self.setting.circuit(tuning, now),
            reason: self.reason.to_string(),
            signals: Signals {
                rate: Some(traffic.per_second(traffic.admitted)),
                latency_mean_ms: latencies.as_ref().map(|all| 1e3 * all.mean().0),
                latency_p95_ms: percentile(0.05),
                latency_p99_ms: percentile(0.01),
                error_rate: sampled
                    .filter(|slots| slots.answered > 0)
                    .map(|slots| f64::from(slots.failed) / f64::from(slots.answered)),
                cpu: self.cpu.value(now),
                memory: self.memory.value(now),
            },
        }
    }

    fn step_if_due(&mut self, tuning: &Tuning, now: u64, wall: u64) {
        let (step, elapsed) = (self.step(tuning), now.saturating_sub(self.stepped_at));
        let window = step.saturating_mul(STEPS_PER_WINDOW);
        let full = self.wheel.open.samples() >= ENOUGH_SAMPLES;
        // A step on few samples can only loosen, so it is taken seldom. Ticks are never quite even.
        let wait = if full || !tuning.needs_samples() { step - step / 10 } else { window };
        if elapsed < wait {
            return;
        }
        // Samples from before a recovery must not hold the limit down while their slot fills.
        let unseen = self.take_unseen(now);
        let slot = if full { self.wheel.open.clone() } else { unseen };
        let evidence = self.evidence(tuning, &slot, now);
        let trips = tuning.block.trip.map(|trip| evidence.readings(&trip)).unwrap_or_default();
        self.over_trip.update(&trips, self.stepped_at);
        match worst_over(&trips).filter(|_| self.over_trip.has_lasted(window, now)) {
            Some(cause) => self.open(tuning, cause, now),
            None => {
                let recent = self.wheel.since(slot.start.saturating_sub(1));
                let moment = Moment { evidence, recent, since: self.stepped_at, wall };
                let changed = self.steering.steer(tuning, &moment, &mut self.setting);
                self.reason = changed.unwrap_or(self.reason);
            }
        }
        self.stepped_at = now;
        if full || !tuning.needs_samples() && elapsed >= window {
            self.wheel.turn();
        }
    }

    /// The mean of their ORCA reports, over all hosts that answered, is one reading.
    fn take_unseen(&mut self, now: u64) -> Tally {
        let unseen = std::mem::take(&mut self.wheel.unseen);
        self.cpu.record(unseen.cpu.value(), now);
        self.memory.record(unseen.memory.value(), now);
        unseen
    }

    fn open(&mut self, tuning: &Tuning, cause: Reading, now: u64) {
        self.setting.open_until = Some(now.saturating_add(tuning.open_for()));
        self.reason = Reason::Tripped(cause);
        self.wheel.turn();
        self.forget_streaks();
    }

    fn judge_probes(&mut self, tuning: &Tuning, now: u64) {
        let probes = self.wheel.open.clone();
        if probes.samples() < PROBES {
            return;
        }
        self.take_unseen(now);
        let trip = tuning.block.trip.unwrap_or_default();
        let readings = self.evidence(tuning, &probes, now).readings(&trip);
        if let Some(cause) = readings.into_iter().find(Reading::is_over) {
            return self.open(tuning, cause, now);
        }
        self.setting.open_until = None;
        self.reason = Reason::Closed;
        self.wheel = Wheel::default();
        self.stepped_at = now;
    }

    fn forget_streaks(&mut self) {
        self.over_trip = Streak::default();
        self.steering.over_target = Streak::default();
        self.setting.overloaded = false;
    }

    fn evidence<'a>(&self, tuning: &Tuning, slot: &'a Tally, now: u64) -> Evidence<'a> {
        let latencies = slot.latencies_with_overdue(tuning.patience(self.setting.unloaded));
        Evidence { now, slot, latencies, cpu: self.cpu, memory: self.memory }
    }

    fn step(&self, tuning: &Tuning) -> u64 {
        tuning.step(self.setting.unloaded)
    }

    fn sample_life(&self, tuning: &Tuning) -> u64 {
        self.step(tuning).saturating_mul(2 * STEPS_PER_WINDOW).max(SAMPLE_LIFE)
    }
}
