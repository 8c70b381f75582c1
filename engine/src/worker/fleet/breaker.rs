//! Stops calling a quota service that fails, so that an outage adds no wait to requests.

use crate::{
    time::{MILLISECOND, Micros},
    worker::passage::KeptBucket,
};

const FAILURES_TO_OPEN: u32 = 3;
const PROBE_EVERY: Micros = 500 * MILLISECOND;

#[derive(Default)]
pub struct Breaker {
    failures: u32,
    /// While open: when to look at which bucket, to learn whether its store is back.
    probe: Option<(Micros, KeptBucket)>,
}

impl Breaker {
    pub fn is_open(&self) -> bool {
        self.probe.is_some()
    }

    pub fn succeed(&mut self) {
        *self = Self::default();
    }

    pub fn fail(&mut self, bucket: &KeptBucket, now: Micros) {
        self.failures = self.failures.saturating_add(1);
        if self.failures >= FAILURES_TO_OPEN {
            self.probe = Some((now + PROBE_EVERY, bucket.clone()));
        }
    }

    pub fn due_probe(&self, now: Micros) -> Option<KeptBucket> {
        self.probe.as_ref().filter(|(at, _)| *at <= now).map(|(_, bucket)| bucket.clone())
    }
}
