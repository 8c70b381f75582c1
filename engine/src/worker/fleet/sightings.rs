//! Which keys this worker has seen lately. Most keys come once, and a record in shared data for each
//! of them would cost more than their quota call does.

use crate::time::{MILLISECOND, Micros};

/// A key that is pushed out by another only waits a little longer for its first lease.
const SLOTS: usize = 1 << 15;

/// For each slot, some more bits of its key, and when that was seen, in wrapping milliseconds.
#[derive(Default)]
pub struct Sightings(Vec<(u32, u32)>);

impl Sightings {
    /// Notes a key, and returns whether it was also seen `within` that long before.
    pub fn note(&mut self, key: u64, within: Micros, now: Micros) -> bool {
        self.0.resize(SLOTS, (0, 0));
        let (tag, at) = ((key >> 32) as u32, (now / MILLISECOND) as u32);
        self.0.get_mut(key as usize % SLOTS).is_some_and(|slot| {
            let (last_tag, last_at) = std::mem::replace(slot, (tag, at));
            last_tag == tag && u64::from(at.wrapping_sub(last_at)) * MILLISECOND <= within
        })
    }
}
