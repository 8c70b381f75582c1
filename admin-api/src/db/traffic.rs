use std::collections::HashMap;

use rusqlite::{Connection, Result, params};

use super::{json_column, rows, to_json};
use crate::traffic::{Checkpoint, SavedChunk, SavedProxy, SavedTotals};

pub fn load(db: &Connection) -> Result<Checkpoint> {
    let proxies = rows(db, "SELECT sequence, status, decisions FROM proxies", [], |row| {
        let decisions: HashMap<String, _> = json_column(row, 2)?;
        Ok(SavedProxy {
            sequence: row.get::<_, i64>(0)?.cast_unsigned(),
            status: json_column(row, 1)?,
            decisions: decisions.into_iter().map(|(rule, counts)| (rule.into(), counts)).collect(),
        })
    })?;
    let totals = rows(db, "SELECT proxy_group, rule, last_ms, counters FROM totals", [], |row| {
        Ok(SavedTotals {
            group: row.get(0)?,
            rule: row.get(1)?,
            last_ms: row.get(2)?,
            counters: json_column(row, 3)?,
        })
    })?;
    let sql = "SELECT step_ms, start_ms, proxy_group, rule, kind, points FROM chunks";
    let chunks = rows(db, sql, [], |row| {
        Ok(SavedChunk {
            step_ms: row.get(0)?,
            start_ms: row.get(1)?,
            group: row.get(2)?,
            rule: row.get(3)?,
            kind: row.get(4)?,
            points: row.get_ref(5)?.as_blob()?.into(),
        })
    })?;
    Ok(Checkpoint { proxies, totals, chunks, ..Checkpoint::default() })
}

pub fn save(db: &Connection, checkpoint: &Checkpoint) -> Result<()> {
    if checkpoint.whole {
        db.execute_batch("DELETE FROM proxies; DELETE FROM totals; DELETE FROM chunks;")?;
    }
    for id in &checkpoint.dropped_proxies {
        let sql = "DELETE FROM proxies WHERE proxy_group = ? AND boot = ?";
        db.prepare_cached(sql)?.execute([&id.group, &id.boot])?;
    }
    for (group, rule) in &checkpoint.dropped_totals {
        db.execute("DELETE FROM totals WHERE proxy_group = ? AND rule = ?", [group, rule])?;
    }
    for (step_ms, before_ms) in &checkpoint.expired_chunks {
        db.execute("DELETE FROM chunks WHERE step_ms = ? AND start_ms < ?", [step_ms, before_ms])?;
    }

    let mut put = db.prepare_cached("REPLACE INTO proxies VALUES (?, ?, ?, ?, ?)")?;
    for SavedProxy { sequence, status, decisions } in &checkpoint.proxies {
        let decisions: HashMap<_, _> = decisions.iter().map(|(rule, n)| (&**rule, n)).collect();
        let (json, decisions) = (to_json(status)?, to_json(&decisions)?);
        put.execute(params![status.group, status.id, sequence.cast_signed(), json, decisions])?;
    }
    let mut put = db.prepare_cached("REPLACE INTO totals VALUES (?, ?, ?, ?)")?;
    for SavedTotals { group, rule, last_ms, counters } in &checkpoint.totals {
        put.execute(params![group, rule, last_ms, to_json(counters)?])?;
    }
    let mut put = db.prepare_cached("REPLACE INTO chunks VALUES (?, ?, ?, ?, ?, ?)")?;
    for SavedChunk { step_ms, start_ms, group, rule, kind, points } in &checkpoint.chunks {
        put.execute(params![step_ms, start_ms, group, rule, kind, points.as_ref()])?;
    }
    Ok(())
}
