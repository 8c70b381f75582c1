//! `aimd`: cut by a factor when over target, and recover gradually.

use serde::{Deserialize, Serialize};

use super::{Controller, Step};
use crate::adaptive::signal::Reading;

const DEFAULT_DECREASE: f64 = 0.8;
const DEFAULT_INCREASE: f64 = 1.1;
/// Recovery takes full steps up to this share of the last known capacity, and small ones from
/// there: full steps across it would keep the limit swinging.
const CAREFUL_FROM: f64 = 0.95;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Aimd;

impl Controller for Aimd {
    fn next_limit(&mut self, step: &Step) -> f64 {
        let block = &step.tuning.block;
        let decrease = block.decrease.unwrap_or(DEFAULT_DECREASE);
        if step.overload.is_some() && !step.cooling {
            return step.effective_limit() * decrease;
        }
        if step.cooling || step.readings.iter().any(Reading::is_over) {
            return step.limit;
        }
        let room = step.tightest().map_or(0.0, |tightest| step.room(tightest));
        // A queue that is growing shows a rate over capacity, however low latency still is.
        let excess_rate = if step.tuning.concurrency { 0.0 } else { step.climb.max(0.0) };
        let careful = step.limit * (1.0 + (step.rise(room / 2.0) - excess_rate).max(0.0));
        let full =
            step.limit * (1.0 + step.strides * (block.increase.unwrap_or(DEFAULT_INCREASE) - 1.0));
        // Every cut but the first was to drain the backlog, which has gone.
        careful.max(CAREFUL_FROM * step.capacity).min(full).max(decrease * step.capacity)
    }
}
