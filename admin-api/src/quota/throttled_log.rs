use std::{
    fmt::Display,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

const QUIET_TIME: Duration = Duration::from_secs(10);

/// Logs a failure that may repeat on every call, without flooding the log.
#[derive(Default)]
pub struct ThrottledLog(Mutex<Option<Instant>>);

impl ThrottledLog {
    pub fn warn(&self, message: &str, reason: &dyn Display) {
        let mut last = self.0.lock();
        if last.is_none_or(|last| last.elapsed() >= QUIET_TIME) {
            *last = Some(Instant::now());
            tracing::warn!(%reason, "{message}");
        }
    }
}
