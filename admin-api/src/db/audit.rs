use penstock_protocol::api::AuditEntry;
use rusqlite::{Connection, Result, params};

use super::{Page, rows};

const MAX_ENTRIES: i64 = 1_000_000;

/// Who acts, and when.
#[derive(Clone, Copy)]
pub struct Actor<'a> {
    pub name: &'a str,
    pub now_ms: u64,
}

pub fn record(db: &Connection, actor: Actor, action: &str, detail: &str) -> Result<()> {
    db.execute(
        "INSERT INTO audit (at_ms, actor, action, detail) VALUES (?, ?, ?, ?)",
        params![actor.now_ms, actor.name, action, detail],
    )?;
    db.execute("DELETE FROM audit WHERE id <= ?", [db.last_insert_rowid() - MAX_ENTRIES])?;
    Ok(())
}

pub fn list(db: &Connection, page: Page) -> Result<Vec<AuditEntry>> {
    let sql = "SELECT id, at_ms, actor, action, detail FROM audit
               WHERE id < ? ORDER BY id DESC LIMIT ?";
    rows(db, sql, params![page.before, page.limit], |row| {
        Ok(AuditEntry {
            id: row.get(0)?,
            at_ms: row.get(1)?,
            actor: row.get(2)?,
            action: row.get(3)?,
            detail: row.get(4)?,
        })
    })
}
