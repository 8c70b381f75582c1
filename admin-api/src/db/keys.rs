use std::{collections::BTreeSet, ops::Range};

use rusqlite::{Connection, OptionalExtension, Result, params};

use super::rows;
use crate::traffic::{SavedKeys, Slot};

/// When this database began to keep keys. The first call decides.
pub fn since(db: &Connection, now_ms: u64) -> Result<u64> {
    Ok(super::meta(db, "keys_since", &now_ms.to_string())?.parse().unwrap_or(now_ms))
}

pub fn put(db: &Connection, SavedKeys { slot, rule, group, packed }: &SavedKeys) -> Result<()> {
    let values = params![slot.step_ms, slot.start_ms, &**rule, group, &**packed];
    db.prepare_cached("REPLACE INTO sketches VALUES (?, ?, ?, ?, ?)")?.execute(values).map(drop)
}

pub fn expire(db: &Connection, step_ms: u64, before_ms: u64) -> Result<()> {
    let sql = "DELETE FROM sketches WHERE step_ms = ? AND start_ms < ?";
    db.prepare_cached(sql)?.execute([step_ms, before_ms]).map(drop)
}

/// The slots of this length that start within `time`, oldest first.
pub fn slots(db: &Connection, step_ms: u64, time: Range<u64>) -> Result<Vec<Slot>> {
    // DISTINCT would walk through every rule's row.
    let mut next = db.prepare_cached(
        "SELECT start_ms FROM sketches WHERE step_ms = ? AND start_ms >= ? AND start_ms < ?
         ORDER BY start_ms",
    )?;
    let (mut slots, mut from_ms) = (Vec::new(), time.start);
    while let Some(start_ms) =
        next.query_row([step_ms, from_ms, time.end], |row| row.get(0)).optional()?
    {
        slots.push(Slot { step_ms, start_ms });
        from_ms = start_ms + 1;
    }
    Ok(slots)
}

/// Each rule and group that has a sketch in one of the slots.
pub fn owners(db: &Connection, slots: &[Slot]) -> Result<BTreeSet<(String, String)>> {
    let sql = "SELECT rule, proxy_group FROM sketches WHERE step_ms = ? AND start_ms = ?";
    let mut owners = BTreeSet::new();
    for slot in slots {
        let values = [slot.step_ms, slot.start_ms];
        owners.extend(rows(db, sql, values, |row| Ok((row.get(0)?, row.get(1)?)))?);
    }
    Ok(owners)
}

/// Visits a rule's sketches, slot by slot. No `group`: those of every group.
pub fn visit(
    db: &Connection,
    slots: &[Slot],
    rule: &str,
    group: Option<&str>,
    mut visitor: impl FnMut(Slot, &[u8]),
) -> Result<()> {
    // Names are ASCII, so all lie within these bounds.
    let (first, last) = group.map_or(("", "\u{7f}"), |group| (group, group));
    let mut select = db.prepare_cached(
        "SELECT keys FROM sketches
         WHERE step_ms = ? AND start_ms = ? AND rule = ? AND proxy_group BETWEEN ? AND ?",
    )?;
    for &slot in slots {
        let mut found = select.query(params![slot.step_ms, slot.start_ms, rule, first, last])?;
        while let Some(row) = found.next()? {
            visitor(slot, row.get_ref(0)?.as_blob()?);
        }
    }
    Ok(())
}
