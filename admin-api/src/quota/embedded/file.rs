//! The embedded store's SQLite file: for each shard, a snapshot followed by its later changes.
//!
//! Appending one row a shard costs far less than updating one row a key, and a shard's rows are
//! replaced by a new snapshot once they outgrow it. `docs/fleet.md` describes the format.

use std::{path::Path, time::Duration};

use anyhow::{Context, ensure};
use rusqlite::{Connection, OptionalExtension, params};

use crate::server::private_file;

const FORMAT: u32 = 1;

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS clock (
        id    INTEGER PRIMARY KEY CHECK (id = 1),
        store INTEGER NOT NULL,
        wall  INTEGER NOT NULL
    ) STRICT;
    CREATE TABLE IF NOT EXISTS chunks (
        id      INTEGER PRIMARY KEY,
        shard   INTEGER NOT NULL,
        records BLOB NOT NULL
    ) STRICT;
    CREATE INDEX IF NOT EXISTS chunks_by_shard ON chunks (shard);
";

/// The store's clock and the wall clock, read together, in microseconds.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub store: u64,
    pub wall: i64,
}

pub struct Chunk {
    pub shard: u8,
    /// Whether it holds the whole shard, and so replaces the shard's earlier chunks.
    pub snapshot: bool,
    pub records: Vec<u8>,
}

pub struct File(Connection);

impl File {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        private_file().create(true).open(path)?;
        let connection = Connection::open(path)?;
        connection.busy_timeout(Duration::ZERO)?;
        // Two servers on one file would each count alone and overwrite each other.
        connection.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
        connection.pragma_update(None, "journal_mode", "WAL")?;
        connection.pragma_update(None, "synchronous", "FULL")?;
        let format: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        ensure!(format <= FORMAT, "a newer Penstock wrote it (format {format}, not {FORMAT})");
        connection.execute_batch(SCHEMA)?;
        connection.pragma_update(None, "user_version", FORMAT)?;
        Ok(Self(connection))
    }

    /// The clocks at the last save.
    pub fn clocks(&self) -> anyhow::Result<Option<Reading>> {
        let reading = self.0.query_row("SELECT store, wall FROM clock", [], |row| {
            Ok(Reading { store: row.get::<_, i64>(0)?.cast_unsigned(), wall: row.get(1)? })
        });
        Ok(reading.optional()?)
    }

    /// Visits every chunk, oldest first.
    pub fn read(&self, mut visit: impl FnMut(u8, &[u8]) -> Option<()>) -> anyhow::Result<()> {
        let mut statement = self.0.prepare("SELECT shard, records FROM chunks ORDER BY id")?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            visit(row.get(0)?, row.get_ref(1)?.as_blob()?).context("a record is damaged")?;
        }
        Ok(())
    }

    /// Saves all of the chunks or none. The clocks are read last, so no record is ahead of them.
    pub fn save(
        &mut self,
        chunks: impl Iterator<Item = Chunk>,
        clocks: impl FnOnce() -> Reading,
    ) -> rusqlite::Result<()> {
        let mut chunks = chunks.peekable();
        if chunks.peek().is_none() {
            return Ok(());
        }
        let transaction = self.0.transaction()?;
        for Chunk { shard, snapshot, records } in chunks {
            if snapshot {
                transaction
                    .prepare_cached("DELETE FROM chunks WHERE shard = ?")?
                    .execute([shard])?;
            }
            if !records.is_empty() {
                transaction
                    .prepare_cached("INSERT INTO chunks (shard, records) VALUES (?, ?)")?
                    .execute(params![shard, records])?;
            }
        }
        let Reading { store, wall } = clocks();
        transaction.execute("REPLACE INTO clock VALUES (1, ?, ?)", [store.cast_signed(), wall])?;
        transaction.commit()
    }

    /// The file is locked, so only its own connection can copy it.
    pub fn copy_to(&self, target: &Path) -> rusqlite::Result<()> {
        self.0.execute("VACUUM INTO ?", [target.to_string_lossy()]).map(drop)
    }

    /// Stands in for a full disk.
    #[cfg(test)]
    pub fn limit_pages(&self, pages: u32) {
        self.0.pragma_update(None, "max_page_count", pages).unwrap();
    }
}
