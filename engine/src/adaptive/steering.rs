//! Asks the controller for the next limit, and holds its answer to the safeguards that all
//! controllers share.

use serde::{Deserialize, Serialize};

use super::{
    controller::{Controllers, Step},
    governor::Setting,
    micros,
    reason::Reason,
    seconds,
    signal::{Evidence, LOAD_LAG, Reading, Streak, worst_over},
    tuning::{STEPS_PER_WINDOW, Tuning},
    usage::Usage,
    wheel::{ENOUGH_SAMPLES, Tally},
};
use crate::time::Micros;

/// A limit grows only while it refuses requests, or this share of it is in use.
const WELL_USED: f64 = 0.7;
/// A cut with a signal past this share of its target shows where capacity is.
const STRAINED: f64 = 0.7;
/// In each step, the calmest latency moves this share of the way up to the reading.
const CALM_DRIFT: f64 = 0.015;
/// Easing a queue takes the limit well under capacity for a moment, so the estimate follows slowly.
const CAPACITY_DECAY: f64 = 0.998;

pub struct Moment<'a> {
    pub evidence: Evidence<'a>,
    /// The newest two slots, over which rates are steadier than over one.
    pub recent: Tally,
    /// When the last step was taken.
    pub since: Micros,
    pub wall: Micros,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Steering {
    pub over_target: Streak,
    cooling_until: Micros,
    capacity: f64,
    mean_latency: f64,
    calmest: Option<f64>,
    controllers: Controllers,
}

impl Steering {
    /// Takes one step. Returns the reason, if the limit changed.
    pub fn steer(
        &mut self,
        tuning: &Tuning,
        moment: &Moment,
        setting: &mut Setting,
    ) -> Option<Reason> {
        let Moment { evidence, .. } = moment;
        let (now, limit) = (evidence.now, setting.limit(tuning));
        let step_length = tuning.step(setting.unloaded);
        let readings = self.controllers.chosen(tuning).read(tuning, evidence);
        self.over_target.update(&readings, moment.since);

        let refusing = evidence.slot.refused > 0;
        let throttling =
            refusing && limit < tuning.ceiling && readings.iter().any(|read| read.sure);
        // Starting to refuse requests takes a whole window of proof; adjusting takes two steps.
        let proof = if throttling { 0 } else { step_length.saturating_mul(STEPS_PER_WINDOW) };
        let overload = worst_over(&readings).filter(|_| self.over_target.has_lasted(proof, now));
        let usage = Usage::of(tuning, &moment.recent, limit);
        let elapsed = seconds(now.saturating_sub(moment.since).max(1));
        let is_sparse = tuning.needs_samples() && evidence.slot.samples() < ENOUGH_SAMPLES;
        let mean_latency = evidence.latencies.mean().0;
        let step = Step {
            tuning,
            evidence,
            readings: &readings,
            wall: moment.wall,
            elapsed,
            strides: if is_sparse { STEPS_PER_WINDOW as f64 } else { 1.0 },
            climb: (mean_latency - std::mem::replace(&mut self.mean_latency, mean_latency))
                / elapsed,
            limit,
            served: usage.served,
            capacity: self.capacity.max(tuning.floor),
            calmest: self.follow_calmest(&readings),
            throttling,
            overload,
            cooling: now < self.cooling_until,
        };
        let was_measuring = self.controllers.gradient.is_measuring();
        let wanted = self.controllers.chosen(tuning).next_limit(&step);
        let measuring = was_measuring || self.controllers.gradient.is_measuring();

        let in_demand = refusing || was_measuring || usage.admitted >= WELL_USED * limit;
        let most = if in_demand { tuning.ceiling } else { limit };
        let held = wanted.is_nan() || step.cooling && tuning.block.cooldown.is_some() && !measuring;
        let next = if held { limit } else { wanted.max(least(&step, &usage)).min(most) };

        let was_overloaded = setting.overloaded;
        *setting = Setting {
            limit: (next < tuning.ceiling).then_some(next),
            overloaded: overload.is_some(),
            unloaded: self.controllers.gradient.unloaded,
            ..*setting
        };
        if measuring {
            return Some(if next > limit { Reason::Raised } else { Reason::Measuring });
        }
        self.capacity = self.estimate_capacity(&step, next, was_overloaded);
        if let Some(cause) = overload.filter(|_| next < limit) {
            self.cooling_until = now.saturating_add(cooldown(&step, &cause, step_length));
        }
        reason(&step, next)
    }

    fn follow_calmest(&mut self, readings: &[Reading]) -> f64 {
        let latencies = readings.iter().filter(|reading| reading.signal.is_latency());
        if let Some(pressure) = latencies.map(Reading::pressure).reduce(f64::max) {
            let known = self.calmest.unwrap_or(1.0);
            self.calmest = Some(pressure.min(known + CALM_DRIFT * (pressure.min(1.0) - known)));
        }
        self.calmest.unwrap_or(1.0)
    }

    fn estimate_capacity(&self, step: &Step, next: f64, was_overloaded: bool) -> f64 {
        let strain = step.tightest().filter(|it| next < step.limit && it.pressure() > STRAINED);
        match (step.overload, strain) {
            (Some(cause), _) if cause.signal.is_load() || step.tuning.concurrency => next,
            // The last of a backlog no longer keeps the upstream busy, so its best step counts.
            (Some(_), _) if was_overloaded && step.served >= step.limit => {
                step.served.max(self.capacity)
            }
            (Some(_), _) => step.served,
            (None, Some(cause)) if step.queues(cause) => next.max(CAPACITY_DECAY * self.capacity),
            (None, Some(_)) => next,
            (None, None) => self.capacity,
        }
    }
}

/// The lowest limit that the evidence allows.
fn least(step: &Step, usage: &Usage) -> f64 {
    let least = match step.overload {
        // A shadow cut relieves nothing, so cuts would follow each other down to the floor.
        Some(cause) if step.tuning.shadow => usage.bearable(step.tuning, &cause).min(step.limit),
        Some(_) => 0.0,
        None if step.throttling => 0.0,
        None => step.limit,
    };
    least.max(step.tuning.floor)
}

/// By default, until requests admitted after the cut have shown its effect.
fn cooldown(step: &Step, cause: &Reading, step_length: Micros) -> Micros {
    let two_steps = step_length.saturating_mul(2);
    let latency = micros(step.evidence.slot.latencies.mean().0);
    match step.tuning.block.cooldown {
        Some(stated) => stated.as_micros(),
        None if cause.signal.is_load() => LOAD_LAG,
        None if step.tuning.concurrency => two_steps.saturating_add(latency),
        // Under a rate, a long queue drains only if the cuts go on meanwhile.
        None => two_steps.saturating_add(latency.min(two_steps)),
    }
}

fn reason(step: &Step, next: f64) -> Option<Reason> {
    let cause = step.overload.or(step.tightest().copied());
    match cause {
        _ if next == step.limit => None,
        _ if next >= step.tuning.ceiling => Some(Reason::Restored),
        None => Some(Reason::RaisedBlind),
        Some(cause) if cause.is_over() && (next < step.limit || step.overload.is_some()) => {
            Some(Reason::Cut(cause))
        }
        Some(cause) if next < step.limit => Some(Reason::Eased(cause)),
        Some(_) => Some(Reason::Raised),
    }
}
