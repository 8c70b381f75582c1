//! `pid`: steers the tightest signal to its target.
//!
//! It works in velocity form: each step gives a relative change of the limit. The limit is then the
//! only integrator, and since that is clamped, nothing can wind up.

use serde::{Deserialize, Serialize};

use super::{Controller, LARGEST_FALL, Step};
use crate::adaptive::signal::{Reading, Signal};

/// Small corrections serve up to this multiple of the target, and a spike counts as no more.
const NEAR: f64 = 1.5;
/// A backlog is drained over about this many steps.
const DRAIN_STEPS: f64 = 3.0;
/// Once it has gone, the limit goes straight back to this share of capacity.
const RESUME: f64 = 0.8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pid {
    previous: Option<(Signal, f64)>,
    previous_trend: f64,
}

impl Controller for Pid {
    fn next_limit(&mut self, step: &Step) -> f64 {
        let Some(&tightest) = step.tightest() else {
            return step.limit * (1.0 + step.rise(0.0));
        };
        let queues = step.queues(&tightest);
        let far_off = tightest.pressure() > NEAR || step.served < step.limit / NEAR;
        if step.overload.is_some() && far_off {
            *self = Self::default();
            return relieve(step, &tightest, queues);
        }

        let reading = Reading { value: tightest.value.min(NEAR * tightest.threshold), ..tightest };
        let error = step.room(&reading);
        let trend = match self.previous.replace((reading.signal, reading.value)) {
            Some((signal, _)) if signal != reading.signal => 0.0,
            // A queue sums up any excess rate, so it needs far more damping than other signals.
            Some((_, value)) if queues => 0.5 * (value - reading.value) / step.lag(),
            Some((_, value)) => 0.25 * (error - step.room(&Reading { value, ..reading })),
            None => 0.0,
        };
        let bend = trend - std::mem::replace(&mut self.previous_trend, trend);

        let gains = step.tuning.block.gains.unwrap_or_default();
        let change = gains.p.unwrap_or(1.0) * trend
            + gains.i.unwrap_or(1.0) * step.rise(error)
            + gains.d.unwrap_or(0.0) * bend;
        let next = step.limit * (1.0 + change.clamp(LARGEST_FALL, step.largest_rise()));
        if queues && !step.has_queue(&tightest) { next.max(RESUME * step.capacity) } else { next }
    }
}

/// What an overloaded upstream gets through is its capacity, so there is no need to search for it.
fn relieve(step: &Step, cause: &Reading, queues: bool) -> f64 {
    if queues {
        let drain =
            (cause.threshold - cause.value) / (DRAIN_STEPS * (step.elapsed + cause.threshold));
        step.served * (1.0 + drain.max(LARGEST_FALL))
    } else if step.cooling {
        step.limit
    } else if cause.signal == Signal::ErrorRate {
        step.served.min(step.limit * (1.0 + step.room(cause)))
    } else {
        step.effective_limit() * (1.0 / cause.pressure()).max(0.25)
    }
}
