//! `load`: the limit follows a weighted score of CPU and memory.

use serde::{Deserialize, Serialize};

use super::{Controller, LARGEST_FALL, Step};
use crate::adaptive::signal::Signal;

const DEFAULT_CPU_WEIGHT: f64 = 0.6;
const DEFAULT_MEMORY_WEIGHT: f64 = 0.4;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Load;

impl Controller for Load {
    fn next_limit(&mut self, step: &Step) -> f64 {
        let weights = step.tuning.block.weights.unwrap_or_default();
        let least = step.tightest().map_or(0.0, |tightest| step.room(tightest));
        let (mut score, mut total_weight) = (0.0, 0.0);
        for reading in step.readings {
            let weight = match reading.signal {
                Signal::Memory => weights.memory.unwrap_or(DEFAULT_MEMORY_WEIGHT),
                _ => weights.cpu.unwrap_or(DEFAULT_CPU_WEIGHT),
            };
            // Spare memory must not make up for a lack of CPU, nor the reverse.
            score += weight * step.room(reading).min(least.max(0.0));
            total_weight += weight;
        }
        let score = if total_weight > 0.0 { score / total_weight } else { 0.0 };
        match step.overload {
            Some(_) if score < 0.0 => step.effective_limit() * (1.0 + score.max(LARGEST_FALL)),
            _ => step.limit * (1.0 + step.rise(score).clamp(0.0, step.largest_rise())),
        }
    }
}
