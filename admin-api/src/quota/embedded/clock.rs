//! The embedded store's clock. While the server runs it is monotonic, so a step of the wall clock
//! neither refills a bucket nor locks one. Only the time spent stopped comes from the wall clock.

use std::time::Instant;

use jiff::Timestamp;
use parking_lot::RwLock;
use penstock_engine::{
    algorithm::WallClock,
    time::{MILLISECOND, Micros},
};

use super::file::Reading;

pub struct Clock {
    started: Instant,
    at_start: Micros,
    /// Windows are aligned by this, and not by a fresh reading, which would move their ends about.
    wall: RwLock<WallClock>,
}

impl Clock {
    pub fn resume(saved: Option<Reading>) -> Self {
        let (started, wall) = (Instant::now(), wall_time());
        let at_start = resumed_time(saved, wall);
        Self { started, at_start, wall: WallClock::new(wall - at_start.cast_signed()).into() }
    }

    pub fn now(&self) -> Micros {
        let elapsed = u64::try_from(self.started.elapsed().as_micros()).unwrap_or(u64::MAX);
        self.at_start.saturating_add(elapsed)
    }

    pub fn wall(&self) -> WallClock {
        *self.wall.read()
    }

    pub fn read(&self) -> Reading {
        let store = self.now();
        Reading { store, wall: store.cast_signed() + self.wall().offset }
    }

    pub fn follow_wall(&self) {
        let (before, wall, now) = (self.now(), wall_time(), self.now());
        let (offset, was_held_up) = (wall - now.cast_signed(), now - before >= MILLISECOND);
        if !was_held_up && self.wall().has_stepped_to(offset) {
            self.wall.write().step_to(offset, now);
        }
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

    #[test]
    fn a_step_of_the_wall_clock_is_followed() {
        let clock = Clock::resume(None);
        *clock.wall.write() = WallClock::new(60_000_000);
        // A reading is dropped if the thread was held up in it.
        (0..10).for_each(|_| clock.follow_wall());
        assert!(clock.wall().offset.abs() < 30_000_000, "{:?}", clock.wall());
    }
}
