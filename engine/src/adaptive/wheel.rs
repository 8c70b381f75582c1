//! The time wheel: what all workers saw of one rule's traffic, in slots of recent time.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{histogram::Histogram, seconds, tuning::STEPS_PER_WINDOW};

/// Fewer responses than this say nothing certain about a percentile or an error rate.
pub const ENOUGH_SAMPLES: f64 = 20.0;

/// What happened between two times.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub start: u64,
    pub end: u64,
    pub admitted: u32,
    pub refused: u32,
    pub answered: u32,
    pub failed: u32,
    pub latencies: Histogram,
    /// Requests that became overdue or were given up late, less overdue ones since answered.
    pub overdue: i32,
    /// `concurrency`: the most slots that one key had in use, as if under the rule's own limit.
    pub peak_in_use: f32,
    pub cpu: Mean,
    pub memory: Mean,
}

impl Tally {
    pub fn is_empty(&self) -> bool {
        *self == Self { start: self.start, end: self.end, ..Self::default() }
    }

    pub fn merge(&mut self, other: &Self) {
        self.start = if self.is_empty() { other.start } else { self.start.min(other.start) };
        self.end = self.end.max(other.end);
        self.admitted = self.admitted.saturating_add(other.admitted);
        self.refused = self.refused.saturating_add(other.refused);
        self.answered = self.answered.saturating_add(other.answered);
        self.failed = self.failed.saturating_add(other.failed);
        self.latencies.merge(&other.latencies);
        self.overdue = self.overdue.saturating_add(other.overdue);
        self.peak_in_use = self.peak_in_use.max(other.peak_in_use);
        self.cpu.merge(other.cpu);
        self.memory.merge(other.memory);
    }

    pub fn samples(&self) -> f64 {
        f64::from(self.answered) + f64::from(self.unanswered())
    }

    /// Unanswered requests count as having taken `patience`, so that an upstream which
    /// answers nothing does not look healthy.
    pub fn latencies_with_overdue(&self, patience: u64) -> Histogram {
        let mut latencies = self.latencies.clone();
        latencies.add(patience, self.unanswered());
        latencies
    }

    pub fn per_second(&self, count: u32) -> f64 {
        f64::from(count) / seconds(self.end.saturating_sub(self.start).max(1_000))
    }

    /// They count only as a majority: any client can stall its own requests, by not sending a body.
    fn unanswered(&self) -> u32 {
        u32::try_from(self.overdue).ok().filter(|&overdue| overdue > self.answered).unwrap_or(0)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mean {
    sum: f64,
    count: u32,
}

impl Mean {
    pub fn add(&mut self, value: Option<f64>) {
        if let Some(sum) = value {
            self.merge(Self { sum, count: 1 });
        }
    }

    pub fn value(self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / f64::from(self.count))
    }

    fn merge(&mut self, other: Self) {
        self.sum += other.sum;
        self.count = self.count.saturating_add(other.count);
    }
}

/// A slot lasts one step of the controller, or longer until it has enough samples.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Wheel {
    pub open: Tally,
    /// The part of the open slot that no step has seen yet.
    pub unseen: Tally,
    /// Newest first.
    closed: VecDeque<Tally>,
}

impl Wheel {
    pub fn add(&mut self, tally: &Tally) {
        let previous_end = self.closed.front().map_or(0, |slot| slot.end);
        self.open.merge(tally);
        self.unseen.merge(tally);
        self.open.start = self.open.start.max(previous_end);
    }

    pub fn turn(&mut self) {
        self.unseen = Tally::default();
        self.closed.push_front(std::mem::take(&mut self.open));
        self.closed.truncate(STEPS_PER_WINDOW as usize);
    }

    /// The sum of the slots that ended after `time`.
    pub fn since(&self, time: u64) -> Tally {
        let mut sum = Tally::default();
        for slot in self.closed.iter().chain([&self.open]).filter(|slot| slot.end > time) {
            sum.merge(slot);
        }
        sum
    }

    /// When the newest slot with enough samples ended.
    pub fn last_full(&self) -> Option<u64> {
        self.closed.iter().find(|slot| slot.samples() >= ENOUGH_SAMPLES).map(|slot| slot.end)
    }
}
