use penstock_protocol::{
    api::{Ban, Key},
    sync::Target,
};
use rusqlite::{Connection, Result, params};

use super::{parsed_column, rows};

pub fn bans(db: &Connection) -> Result<Vec<Ban>> {
    let sql = "SELECT rule, fingerprint, label, created_ms, until_ms, author, reason FROM bans";
    rows(db, sql, [], |row| {
        Ok(Ban {
            key: Key { rule: row.get(0)?, fingerprint: parsed_column(row, 1)?, label: row.get(2)? },
            created_ms: row.get(3)?,
            until_ms: row.get(4)?,
            author: row.get(5)?,
            reason: row.get(6)?,
        })
    })
}

/// Also clears out the bans that have ended.
pub fn put_ban(db: &Connection, ban: &Ban) -> Result<()> {
    let Ban { key, created_ms, until_ms, author, reason } = ban;
    let fingerprint = key.fingerprint.to_string();
    db.execute("DELETE FROM bans WHERE until_ms <= ?", [created_ms])?;
    db.execute(
        "REPLACE INTO bans VALUES (?, ?, ?, ?, ?, ?, ?)",
        params![key.rule, fingerprint, key.label, created_ms, until_ms, author, reason],
    )
    .map(drop)
}

pub fn remove_ban(db: &Connection, key: &Key) -> Result<()> {
    let values = params![key.rule, key.fingerprint.to_string()];
    db.execute("DELETE FROM bans WHERE rule = ? AND fingerprint = ?", values).map(drop)
}

/// Oldest first.
pub fn resets(db: &Connection) -> Result<Vec<(u64, Target)>> {
    rows(db, "SELECT id, rule, fingerprint FROM resets ORDER BY id", [], |row| {
        Ok((row.get(0)?, Target { rule: row.get(1)?, key: parsed_column(row, 2)? }))
    })
}

/// Keeps the newest `keep`.
pub fn add_reset(db: &Connection, id: u64, key: &Key, keep: usize) -> Result<()> {
    let values = params![id, key.rule, key.fingerprint.to_string()];
    db.execute("INSERT INTO resets VALUES (?, ?, ?)", values)?;
    let sql = "DELETE FROM resets
               WHERE id <= (SELECT id FROM resets ORDER BY id DESC LIMIT 1 OFFSET ?)";
    db.execute(sql, [keep]).map(drop)
}
