//! The embedded store's clock. While the server runs it is monotonic, so a step of the wall clock
//! neither refills a bucket nor locks one. Only the time spent stopped comes from the wall clock.

use std::time::Instant;

use jiff::Timestamp;

use super::file::Reading;

pub struct Clock {
    started: Instant,
    at_start: u64,
}

impl Clock {
    pub fn resume(saved: Option<Reading>) -> Self {
        Self { started: Instant::now(), at_start: resumed_time(saved, wall_time()) }
    }

    pub fn read(&self) -> Reading {
        let elapsed = u64::try_from(self.started.elapsed().as_micros()).unwrap_or(u64::MAX);
        Reading { store: self.at_start.saturating_add(elapsed), wall: wall_time() }
    }
}

fn wall_time() -> i64 {
    Timestamp::now().as_microsecond()
}

fn resumed_time(saved: Option<Reading>, wall: i64) -> u64 {
    let saved = saved.unwrap_or(Reading { store: 0, wall: 0 });
    saved.store.saturating_add(wall.saturating_sub(saved.wall).max(0).cast_unsigned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_spent_stopped_counts_but_never_backwards() {
        let saved = Some(Reading { store: 1_000, wall: 50_000 });
        assert_eq!(resumed_time(saved, 50_700), 1_700);
        assert_eq!(resumed_time(saved, 20_000), 1_000);
        assert_eq!(resumed_time(None, 50_700), 50_700);
    }
}
