//! How much of its limit a rule is using, and how much of that the upstream gets through.

use super::{signal::Reading, tuning::Tuning, wheel::Tally};

/// Recent traffic, in the units of the limit.
pub struct Usage {
    pub admitted: f64,
    pub served: f64,
}

impl Usage {
    pub fn of(tuning: &Tuning, recent: &Tally, limit: f64) -> Self {
        if tuning.concurrency {
            let in_use = f64::from(recent.peak_in_use);
            let in_use = if in_use > 0.0 && recent.refused == 0 { in_use } else { limit };
            return Self { admitted: in_use, served: in_use };
        }
        let succeeded = recent.answered.saturating_sub(recent.failed);
        // An upstream that stalls for a moment has not lost all of its capacity.
        let share = (f64::from(succeeded) / f64::from(recent.admitted.max(1))).clamp(0.25, 4.0);
        let total = tuning.cost.map(|cost| cost * recent.per_second(recent.admitted));
        let admitted = match total {
            Some(total) if tuning.one_bucket => total,
            // No key uses more than all of them together.
            Some(total) => total.min(limit),
            None => limit,
        };
        Self { admitted, served: admitted * share }
    }

    /// A guess at the limit that enforcing would have settled on.
    pub fn bearable(&self, tuning: &Tuning, cause: &Reading) -> f64 {
        if tuning.concurrency || cause.signal.is_load() {
            self.served / cause.pressure()
        } else {
            0.9 * self.served
        }
    }
}
