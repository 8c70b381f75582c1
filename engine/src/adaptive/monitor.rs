//! One worker's side of one adaptive rule. Only its ticks touch shared data.

use penstock_protocol::{
    quota::Quota,
    rules::Algorithm,
    sync::{AdaptiveStatus, Circuit, Load},
};

use super::{
    governor::{Governor, Setting},
    pending::Pending,
    response::Response,
    seconds,
    tuning::Tuning,
    wheel::Tally,
};
use crate::{
    shared::{self, Key, Kind, Namespace, SharedData},
    time::Micros,
};

/// A worker goes to shared data about this many times in each step of the controller.
const EXCHANGES_PER_STEP: u64 = 5;
const LONGEST_SILENCE: Micros = 100_000;
/// Requests are whole, and limits are not. The limit is rounded up for the right share of turns of
/// this length.
const ROUNDING_TURN: Micros = 50_000;

/// Names and values, for Envoy's own stats.
type Gauges = [(&'static str, u64); 2];

#[derive(Debug)]
pub struct Monitor {
    tuning: Tuning,
    reads_orca: bool,
    key: Key,
    setting: Setting,
    /// The limit in force, as a share of the rule's own.
    share: f64,
    rounding: f64,
    tally: Tally,
    pending: Pending,
    /// Requests admitted before the circuit last began to probe say nothing about the present.
    counts_from: Micros,
    next_probe: Micros,
    next_exchange: Micros,
    gauges: Option<Gauges>,
}

impl Monitor {
    /// The shared state follows the rule's name, so it outlives edits and reloads.
    pub fn new(rule: &str, group: &str, tuning: Tuning) -> Self {
        let identity = [group, rule, if tuning.concurrency { "slots" } else { "rate" }];
        Self {
            key: Namespace::new(&identity.join("\0")).key(Kind::Adaptive, 0),
            reads_orca: tuning.reads_orca(),
            tuning,
            setting: Setting::default(),
            share: 1.0,
            rounding: 0.0,
            tally: Tally::default(),
            pending: Pending::default(),
            counts_from: 0,
            next_probe: 0,
            next_exchange: 0,
            gauges: None,
        }
    }

    /// Names the shared state.
    pub fn key(&self) -> Key {
        self.key
    }

    /// Takes on an edit of the rule, and keeps its requests in flight.
    pub fn retune(&mut self, edited: Self) {
        (self.tuning, self.reads_orca) = (edited.tuning, edited.reads_orca);
        self.share = self.setting.limit(&self.tuning) / self.tuning.ceiling;
    }

    /// Whose pushed load the rule follows.
    pub fn source(&self) -> Option<&str> {
        self.tuning.block.source.as_deref()
    }

    /// While the circuit bars a request, how long until one may pass. A probing circuit lets one
    /// through in each step.
    pub fn barred_for(&self, now: Micros) -> Option<Micros> {
        let until = self.setting.open_until.filter(|_| self.tuning.block.trip.is_some())?;
        until.max(self.next_probe).checked_sub(now).filter(|&wait| wait > 0)
    }

    pub fn is_tightened(&self) -> bool {
        self.share < 1.0
    }

    /// Scales one of the rule's quotas, its own or an override's, to the limit in force.
    pub fn tighten(&self, mut quota: Quota) -> Quota {
        if !self.is_tightened() || quota.count == 0 {
            return quota;
        }
        let scaled = |amount: u64| (amount as f64 * self.share + self.rounding) as u64;
        // A request that could never fit would never show that the upstream has recovered.
        let one_request = (self.tuning.cost.unwrap_or(1.0) as u64).max(1).min(quota.capacity);
        quota.count = scaled(quota.count).max(1);
        let mut capacity = scaled(quota.capacity).max(one_request);
        if matches!(quota.algorithm, Algorithm::TokenBucket | Algorithm::LeakyBucket) {
            if self.setting.overloaded && self.tuning.one_bucket && self.tuning.cost.is_some() {
                let half_step = seconds(self.step() / 2) * self.share * self.tuning.ceiling;
                capacity = capacity.min((half_step as u64).max(one_request.saturating_mul(3)));
            }
            quota.withheld = quota.capacity.saturating_sub(capacity);
        } else {
            quota.count = capacity;
            quota.capacity = capacity;
        }
        quota
    }

    /// The limit refused a request or made it wait, or would have in shadow mode.
    pub fn held_back(&mut self) {
        self.tally.refused = self.tally.refused.saturating_add(1);
    }

    /// `concurrency`: a request left its key with this share of its slots in use.
    pub fn slots_in_use(&mut self, share: f64) {
        let in_use = share * self.share * self.tuning.ceiling;
        self.tally.peak_in_use = self.tally.peak_in_use.max(in_use as f32);
    }

    /// A request goes on to the upstream, after any wait. Exactly one of [`Self::answered`] and
    /// [`Self::abandoned`] must follow, with this time.
    pub fn admitted(&mut self, now: Micros) {
        if self.setting.open_until.is_some() && self.barred_for(now).is_none() {
            self.next_probe = now.saturating_add(self.step());
        }
        if now >= self.counts_from {
            self.tally.admitted = self.tally.admitted.saturating_add(1);
            self.pending.add(now);
        }
    }

    /// Reads what this rule needs of a response's headers, `elapsed` after its admission.
    pub fn read(&self, header: &dyn Fn(&str) -> Option<Vec<u8>>, elapsed: Micros) -> Response {
        let looks_slow = elapsed > self.tuning.telling_wait(self.setting.unloaded);
        Response::read(header, self.reads_orca, looks_slow)
    }

    pub fn answered(&mut self, admitted: Micros, now: Micros, response: Response) {
        if self.finish(admitted) {
            let elapsed = now.saturating_sub(admitted);
            let latency = response.took_at_most.unwrap_or(elapsed).min(elapsed);
            // Quick failures would make an upstream that sheds load look fast.
            if !response.failed || latency > self.tuning.telling_wait(self.setting.unloaded) {
                self.tally.latencies.add(latency, 1);
            }
            self.tally.answered = self.tally.answered.saturating_add(1);
            self.tally.failed = self.tally.failed.saturating_add(response.failed.into());
            self.tally.cpu.add(response.load.cpu);
            self.tally.memory.add(response.load.memory);
        }
    }

    /// The client left first. That is no error, but after a long wait it counts as unanswered.
    pub fn abandoned(&mut self, admitted: Micros, now: Micros) {
        let waited = now.saturating_sub(admitted);
        if self.finish(admitted) && waited > self.tuning.telling_wait(self.setting.unloaded) {
            self.tally.overdue = self.tally.overdue.saturating_add(1);
        }
    }

    /// `wall` is the time since the Unix epoch.
    pub fn tick(&mut self, shared: &impl SharedData, now: Micros, wall: Micros) {
        if now < self.next_exchange {
            return;
        }
        self.next_exchange = now + (self.step() / EXCHANGES_PER_STEP).min(LONGEST_SILENCE);
        let patience = self.tuning.patience(self.setting.unloaded);
        let overdue = self.pending.expire(now.saturating_sub(patience));
        self.tally.overdue = self.tally.overdue.saturating_add_unsigned(overdue);

        let mut tally =
            std::mem::replace(&mut self.tally, Tally { start: now, ..Tally::default() });
        tally.end = now;
        // A worker may serve before its first tick.
        if tally.start == 0 {
            tally.start = now.saturating_sub(LONGEST_SILENCE);
        }
        let absorb = |governor: &mut Governor| {
            governor.absorb(&self.tuning, &tally, wall);
            governor.setting
        };
        let merged =
            if tally.is_empty() { None } else { shared::update(shared, &self.key, absorb) };
        self.setting = merged.unwrap_or_else(|| shared::read(shared, &self.key));
        self.share = self.setting.limit(&self.tuning) / self.tuning.ceiling;
        // Multiples of the golden ratio spread evenly between 0 and 1.
        self.rounding = ((now / ROUNDING_TURN) as f64 * std::f64::consts::GOLDEN_RATIO).fract();

        if self.setting.circuit(&self.tuning, now) == Circuit::Open {
            self.counts_from = self.setting.open_until.unwrap_or(now);
            self.pending = Pending::default();
        }
    }

    /// None if they are as at the last call.
    pub fn changed_gauges(&mut self, now: Micros) -> Option<Gauges> {
        let is_open = self.setting.circuit(&self.tuning, now) != Circuit::Closed;
        let limit = self.setting.limit(&self.tuning).ceil() as u64;
        let gauges = [("limit", limit), ("circuit_open", is_open.into())];
        (self.gauges.replace(gauges) != Some(gauges)).then_some(gauges)
    }

    /// Publishes a load that was pushed to the server for [`Self::source`].
    pub fn record_load(&self, shared: &impl SharedData, load: &Load, now: Micros) {
        shared::update(shared, &self.key, |governor: &mut Governor| {
            governor.record_load(load, now)
        });
    }

    pub fn status(&self, shared: &impl SharedData, now: Micros) -> AdaptiveStatus {
        shared::read::<Governor>(shared, &self.key).status(&self.tuning, now)
    }

    /// Says whether the request counts.
    fn finish(&mut self, admitted: Micros) -> bool {
        let counts = admitted >= self.counts_from;
        if counts && self.pending.remove(admitted) {
            self.tally.overdue = self.tally.overdue.saturating_sub(1);
        }
        counts
    }

    fn step(&self) -> Micros {
        self.tuning.step(self.setting.unloaded)
    }
}
