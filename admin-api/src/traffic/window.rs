//! The steps that answer a query for a range of time.

use std::ops::Range;

use super::track::{DAY, HOUR, MINUTE, SECOND, TIERS, Track, accumulate};

pub const MAX_RANGE_MS: u64 = 30 * DAY;

/// Every proxy that is well has reported on anything older than this.
const SETTLED_MS: u64 = 2 * SECOND;
/// How old the newest counts are on average.
const LAG_MS: u64 = 500;

#[rustfmt::skip]
const STEPS: [u64; 19] = [
    SECOND, 2 * SECOND, 5 * SECOND, 10 * SECOND, 15 * SECOND, 30 * SECOND,
    MINUTE, 2 * MINUTE, 3 * MINUTE, 5 * MINUTE, 10 * MINUTE, 15 * MINUTE, 30 * MINUTE,
    HOUR, 2 * HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    tier: usize,
    pub start_ms: u64,
    end_ms: u64,
    pub step_ms: u64,
    pub steps: usize,
    pub last_step_ms: u64,
}

impl Window {
    pub fn new(range_ms: u64, end_ms: Option<u64>, points: u32, now_ms: u64) -> Self {
        let settled = now_ms.saturating_sub(SETTLED_MS);
        let end_ms = (end_ms.map_or(settled, |end| end.min(settled)) / SECOND).max(1) * SECOND;
        let start_ms = end_ms.saturating_sub(range_ms.max(SECOND));

        let kept = TIERS.iter().find(|tier| now_ms.saturating_sub(tier.keep_ms) <= start_ms);
        let least = range_ms.div_ceil(points.max(1).into()).max(kept.map_or(HOUR, |t| t.step_ms));
        let step_ms = STEPS.into_iter().find(|&step| step >= least).unwrap_or(DAY);
        let tier = TIERS.iter().rposition(|tier| tier.step_ms <= step_ms).unwrap_or(0);

        let start_ms = start_ms - start_ms % step_ms;
        let steps = (end_ms - start_ms).div_ceil(step_ms);
        // A stored step cannot be split, so the last one holds all that has been reported on it.
        let counted_until = end_ms.next_multiple_of(TIERS[tier].step_ms);
        let counted_until = counted_until.min(now_ms.saturating_sub(LAG_MS).max(end_ms));
        let last_step_ms = counted_until - (start_ms + (steps - 1) * step_ms);
        Self { tier, start_ms, end_ms, step_ms, steps: steps as usize, last_step_ms }
    }

    /// From the first step's start to the last one's end.
    pub fn time(&self) -> Range<u64> {
        self.start_ms..self.start_ms + self.step_ms * self.steps as u64
    }

    /// The tracks added up, step by step.
    pub fn sum<'a, const N: usize>(
        &self,
        tracks: impl Iterator<Item = &'a Track<N>>,
    ) -> Vec<Option<[u64; N]>> {
        let mut sums = vec![None; self.steps];
        for track in tracks {
            track.visit(self.tier, self.start_ms..self.end_ms, |at_ms, amounts| {
                accumulate(&mut sums[((at_ms - self.start_ms) / self.step_ms) as usize], amounts);
            });
        }
        sums
    }
}
