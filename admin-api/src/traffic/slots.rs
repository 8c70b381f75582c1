//! A day of heavy keys, in the database. Each ten seconds' sketches are stored, and later summed up
//! into longer and longer slots, so that any range is made of a few dozen.

use std::{ops::Range, sync::Arc};

use rusqlite::{Connection, Result};

use super::{
    sketch::{self, Sketch, Slot},
    track::{DAY, HOUR, MINUTE, SECOND, Tier},
};
use crate::db;

/// Shortest first. Each step is a multiple of the one before.
pub const LEVELS: [Tier; 4] = [
    Tier { step_ms: 10 * SECOND, keep_ms: 5 * MINUTE },
    Tier { step_ms: MINUTE, keep_ms: HOUR },
    Tier { step_ms: 10 * MINUTE, keep_ms: 6 * HOUR },
    Tier { step_ms: HOUR, keep_ms: DAY },
];
pub const SHORTEST: Tier = LEVELS[0];

/// A shorter range could hold next to nothing, just after a slot has begun.
const LEAST_RANGE_MS: u64 = 2 * SHORTEST.step_ms;

/// One rule's sketch in one group.
#[derive(Clone)]
pub struct SavedKeys {
    pub slot: Slot,
    pub rule: Arc<str>,
    pub group: String,
    pub packed: Arc<[u8]>,
}

/// Where the first slot that lies wholly within the range starts.
pub fn start_of(range_ms: u64, now_ms: u64) -> u64 {
    let range_ms = range_ms.clamp(LEAST_RANGE_MS, DAY);
    let level = LEVELS.iter().find(|level| level.keep_ms >= range_ms);
    now_ms.saturating_sub(range_ms).next_multiple_of(level.map_or(HOUR, |level| level.step_ms))
}

/// `closed` must hold every sketch that is not yet stored, of the slots that have ended by `now_ms`.
pub fn store(db: &Connection, closed: &[SavedKeys], now_ms: u64) -> Result<()> {
    closed.iter().try_for_each(|keys| db::keys::put(db, keys))?;
    for [short, long] in LEVELS.array_windows() {
        let ended = now_ms - now_ms % long.step_ms;
        let parts = db::keys::slots(db, short.step_ms, 0..ended)?;
        for parts in parts.chunk_by(|a, b| a.start_ms / long.step_ms == b.start_ms / long.step_ms) {
            let start_ms = parts[0].start_ms - parts[0].start_ms % long.step_ms;
            if db::keys::slots(db, long.step_ms, start_ms..start_ms + 1)?.is_empty() {
                sum_up(db, parts, Slot { step_ms: long.step_ms, start_ms })?;
            }
        }
    }
    LEVELS.iter().try_for_each(|&Tier { step_ms, keep_ms }| {
        db::keys::expire(db, step_ms, now_ms.saturating_sub(keep_ms + step_ms))
    })
}

/// The fewest stored slots that hold all of `time` and nothing twice, oldest first.
pub fn covering(db: &Connection, time: Range<u64>) -> Result<Vec<Slot>> {
    cover(db, &LEVELS, time)
}

fn cover(db: &Connection, levels: &[Tier], time: Range<u64>) -> Result<Vec<Slot>> {
    let (step_ms, shorter) = match levels {
        _ if time.is_empty() => return Ok(Vec::new()),
        [shorter @ .., long] if !shorter.is_empty() => (long.step_ms, shorter),
        _ => return db::keys::slots(db, SHORTEST.step_ms, time),
    };
    let (mut slots, mut from_ms) = (Vec::new(), time.start);
    for slot in db::keys::slots(db, step_ms, time.start..(time.end + 1).saturating_sub(step_ms))? {
        slots.extend(cover(db, shorter, from_ms..slot.start_ms)?);
        slots.push(slot);
        from_ms = slot.start_ms + step_ms;
    }
    slots.extend(cover(db, shorter, from_ms..time.end)?);
    Ok(slots)
}

/// One rule at a time, so that it takes little memory.
fn sum_up(db: &Connection, parts: &[Slot], slot: Slot) -> Result<()> {
    let owners = db::keys::owners(db, parts)?;
    let capacity = sketch::capacity(owners.len());
    for (rule, group) in owners {
        let mut sum = Sketch::default();
        db::keys::visit(db, parts, &rule, Some(&group), |part, packed| sum.merge(part, packed))?;
        sum.prune(capacity);
        db::keys::put(db, &SavedKeys { slot, rule: rule.into(), group, packed: sum.pack() })?;
    }
    Ok(())
}
