//! SQLite. Every call here blocks, so async code reaches it through [`crate::server::blocking`].

pub mod access;
pub mod audit;
mod backup;
pub mod bans;
pub mod keys;
pub mod rules;
pub mod traffic;

use std::{
    path::{Path, PathBuf},
    str::FromStr,
    sync::atomic::{AtomicU64, Ordering},
};

use anyhow::{Context, bail, ensure};
use parking_lot::Mutex;
use penstock_protocol::Fingerprint;
use rusqlite::{Connection, ErrorCode, Row, Transaction, TransactionBehavior, types::Type};
use serde::{Serialize, de::DeserializeOwned};

use crate::{access::random_hex, server::private_file};

/// Applied in order; `user_version` counts those done. A released one never changes.
const MIGRATIONS: &[&str] = &[include_str!("migrations/1.sql"), include_str!("migrations/2.sql")];

/// "Pnsk", to tell our files from other programs'.
const APPLICATION_ID: i32 = 0x506e_736b;

pub const READERS: usize = 3;

pub struct Db {
    path: PathBuf,
    writer: Mutex<Connection>,
    /// Several, so that a long query does not hold up short ones.
    readers: Vec<Mutex<Connection>>,
    last_error: Mutex<Option<String>>,
    failed_writes: AtomicU64,
    pub id: String,
    pub secret: Fingerprint,
}

#[derive(Debug, thiserror::Error)]
#[error("{}", explain(.0))]
pub struct DbError(rusqlite::Error);

impl Db {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let open = || -> anyhow::Result<Self> {
            private_file().create(true).open(path)?;
            let mut writer = Connection::open(path).map_err(DbError)?;
            prepare(&mut writer).map_err(|error| match error.downcast() {
                Ok(error) => DbError(error).into(),
                Err(other) => other,
            })?;
            let id = meta(&writer, "database", &random_hex::<8>()).map_err(DbError)?;
            let secret = meta(&writer, "secret", &random_hex::<16>()).map_err(DbError)?.parse()?;
            let readers = (0..READERS).map(|_| reader(path).map(Mutex::new));
            Ok(Self {
                path: path.to_owned(),
                writer: Mutex::new(writer),
                readers: readers.collect::<Result<_, _>>().map_err(DbError)?,
                last_error: Mutex::default(),
                failed_writes: AtomicU64::new(0),
                id,
                secret,
            })
        };
        open().with_context(|| format!("cannot open {}", path.display()))
    }

    /// Sees one consistent state, and does not wait for a write.
    pub fn read<T>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, DbError> {
        let free = self.readers.iter().find_map(Mutex::try_lock);
        let mut reader = free.unwrap_or_else(|| self.readers[fastrand::usize(..READERS)].lock());
        reader.transaction().and_then(|snapshot| query(&snapshot)).map_err(DbError)
    }

    /// All or nothing, and on disk when it returns.
    pub fn write<T>(
        &self,
        change: impl FnOnce(&Transaction) -> rusqlite::Result<T>,
    ) -> Result<T, DbError> {
        let mut writer = self.writer.lock();
        let result = writer
            .transaction_with_behavior(TransactionBehavior::Immediate)
            .and_then(|transaction| {
                let value = change(&transaction)?;
                transaction.commit().map(|()| value)
            })
            .map_err(DbError);
        let error = result.as_ref().err().map(ToString::to_string);
        if error.is_some() {
            self.failed_writes.fetch_add(1, Ordering::Relaxed);
        }
        let mut last_error = self.last_error.lock();
        match &error {
            _ if error == *last_error => {}
            Some(error) => tracing::error!(%error, "a write failed"),
            None => tracing::info!("the database can be written again"),
        }
        *last_error = error;
        result
    }

    /// Why the newest write failed, if it did.
    pub fn last_error(&self) -> Option<String> {
        self.last_error.lock().clone()
    }

    pub fn failed_writes(&self) -> u64 {
        self.failed_writes.load(Ordering::Relaxed)
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("."))
    }
}

/// Every write empties a reader's cache, so a large one would be of little use.
fn reader(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(path)?;
    connection.pragma_update(None, "cache_size", 64)?;
    Ok(connection)
}

fn prepare(connection: &mut Connection) -> anyhow::Result<()> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
    let (application, tables) = (pragma("application_id")?, pragma("schema_version")?);
    ensure!(application == APPLICATION_ID || tables == 0, "it is not a Penstock database");
    let done = usize::try_from(pragma("user_version")?)?;
    let Some(due) = MIGRATIONS.get(done..) else {
        bail!("a newer Penstock wrote it; upgrade, or restore a backup made by this version");
    };
    let verdict: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    ensure!(verdict == "ok", "{DAMAGED} ({})", verdict.replace('\n', " "));

    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;
         PRAGMA journal_size_limit = 67108864; PRAGMA temp_store = MEMORY;",
    )?;
    if !due.is_empty() {
        let transaction = connection.transaction()?;
        due.iter().try_for_each(|migration| transaction.execute_batch(migration))?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", MIGRATIONS.len())?;
        transaction.commit()?;
    }
    Ok(())
}

fn meta(connection: &Connection, name: &str, fresh: &str) -> rusqlite::Result<String> {
    connection.execute("INSERT OR IGNORE INTO meta VALUES (?, ?)", [name, fresh])?;
    connection.query_row("SELECT value FROM meta WHERE name = ?", [name], |row| row.get(0))
}

const DAMAGED: &str = "the database is damaged; stop the server and restore a backup";

fn explain(error: &rusqlite::Error) -> String {
    let advice = match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => "the disk is full; free some space in the data folder",
        Some(ErrorCode::SystemIoFailure) => "the disk failed or is full; check the data folder",
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => DAMAGED,
        Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
            "the database cannot be written; check the data folder's permissions"
        }
        Some(ErrorCode::DatabaseBusy) => "another program has locked the database",
        Some(_) => "the database failed",
        None => DAMAGED,
    };
    format!("{advice} ({error})")
}

fn to_json(value: &impl Serialize) -> rusqlite::Result<String> {
    serde_json::to_string(value).map_err(|e| rusqlite::Error::ToSqlConversionFailure(e.into()))
}

fn json_column<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str()?).map_err(|e| unreadable(column, e))
}

fn parsed_column<T>(row: &Row, column: usize) -> rusqlite::Result<T>
where
    T: FromStr<Err: std::error::Error + Send + Sync + 'static>,
{
    row.get_ref(column)?.as_str()?.parse().map_err(|error| unreadable(column, error))
}

fn unreadable(
    column: usize,
    error: impl std::error::Error + Send + Sync + 'static,
) -> rusqlite::Error {
    rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into())
}

fn rows<T>(
    connection: &Connection,
    sql: &str,
    params: impl rusqlite::Params,
    read: impl FnMut(&Row) -> rusqlite::Result<T>,
) -> rusqlite::Result<Vec<T>> {
    connection.prepare_cached(sql)?.query_map(params, read)?.collect()
}

/// A page of a list that runs newest first.
#[derive(Clone, Copy)]
pub struct Page {
    pub before: i64,
    pub limit: u32,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_database_of_the_first_format_opens_whole() {
        let folder = tempfile::TempDir::new().unwrap();
        let path = folder.path().join("penstock.db");
        let contents = format!(
            r#"{} PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = 1;
            INSERT INTO meta VALUES ('database', 'old');
            INSERT INTO revisions VALUES (1, 0, 'dana', '', 'added a');
            INSERT INTO outlines VALUES (1, '{{}}', '["a"]');
            INSERT INTO rule_versions VALUES ('a', 1, '{{"name": "a", "limit": "5/s"}}');"#,
            MIGRATIONS[0]
        );
        Connection::open(&path).unwrap().execute_batch(&contents).unwrap();

        let db = Db::open(&path).unwrap();
        let file = db.read(|db| rules::file_at(db, 1)).unwrap();
        assert_eq!((&*db.id, &*file.rules[0].limit.to_string()), ("old", "5/s"));
        assert_eq!(db.read(|db| keys::slots(db, 10_000, 0..1)).unwrap(), []);
    }
}
