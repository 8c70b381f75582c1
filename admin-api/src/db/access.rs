use penstock_protocol::api::Token;
use rusqlite::{Connection, Result, params};

use super::{parsed_column, rows};
use crate::access::{Hash, Session};

pub fn tokens(db: &Connection) -> Result<Vec<(Hash, Token)>> {
    let sql = "SELECT hash, name, role, proxy_group, created_ms, created_by FROM tokens";
    rows(db, sql, [], |row| {
        let token = Token {
            name: row.get(1)?,
            role: parsed_column(row, 2)?,
            group: row.get(3)?,
            created_ms: row.get(4)?,
            created_by: row.get(5)?,
            built_in: false,
        };
        Ok((row.get(0)?, token))
    })
}

pub fn add_token(db: &Connection, hash: &Hash, token: &Token) -> Result<()> {
    let Token { name, role, group, created_ms, created_by, .. } = token;
    let values = params![name, hash, role.to_string(), group, created_ms, created_by];
    db.execute("INSERT INTO tokens VALUES (?, ?, ?, ?, ?, ?)", values).map(drop)
}

pub fn remove_token(db: &Connection, hash: &Hash) -> Result<()> {
    db.execute("DELETE FROM sessions WHERE token = ?", [hash])?;
    db.execute("DELETE FROM tokens WHERE hash = ?", [hash]).map(drop)
}

pub fn sessions(db: &Connection) -> Result<Vec<(Hash, Session)>> {
    rows(db, "SELECT hash, token, until_ms FROM sessions", [], |row| {
        Ok((row.get(0)?, Session { token: row.get(1)?, until_ms: row.get(2)? }))
    })
}

pub fn add_session(db: &Connection, hash: &Hash, session: &Session) -> Result<()> {
    let values = params![hash, session.token, session.until_ms];
    db.execute("INSERT INTO sessions VALUES (?, ?, ?)", values).map(drop)
}

pub fn remove_session(db: &Connection, hash: &Hash) -> Result<()> {
    db.execute("DELETE FROM sessions WHERE hash = ?", [hash]).map(drop)
}
