//! A backup is a copy of the database that also encloses the embedded quota store's file, so that
//! one file restores everything.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::Path,
};

use anyhow::Context;
use rusqlite::Connection;

use super::{Db, DbError};
use crate::server::write_whole;

const PIECE_BYTES: u64 = 1 << 20;

impl Db {
    /// Writes a consistent copy while the server runs. The copy has no id, because its revisions
    /// will part ways with ours, and no sessions.
    pub fn back_up(&self, target: &Path, quota: Option<&File>) -> anyhow::Result<()> {
        let copy = || {
            Connection::open(&self.path)?.execute("VACUUM INTO ?", [target.to_string_lossy()])?;
            let copy = Connection::open(target)?;
            // The file is of no use until it is whole, so it needs no journal.
            copy.execute_batch(
                "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
                 DELETE FROM meta WHERE name = 'database'; DELETE FROM sessions;",
            )?;
            Ok(copy)
        };
        let copy = copy().map_err(DbError)?;
        let (Some(quota), mut piece) = (quota, Vec::new()) else { return Ok(()) };
        while quota.take(PIECE_BYTES).read_to_end(&mut piece)? > 0 {
            copy.execute("INSERT INTO enclosed_quota (bytes) VALUES (?)", [&piece])
                .map_err(DbError)?;
            piece.clear();
        }
        Ok(())
    }

    /// Completes a restore. Counts that are at `path` already have outlived the backup, and stay.
    pub fn unpack_quota(&self, path: &Path) -> anyhow::Result<()> {
        let sql = "SELECT bytes FROM enclosed_quota ORDER BY position";
        let pieces: Vec<Vec<u8>> = self.read(|db| super::rows(db, sql, [], |row| row.get(0)))?;
        if pieces.is_empty() {
            return Ok(());
        }
        if path.exists() {
            tracing::warn!(path = %path.display(), "kept these fleet counts, not the backup's");
        } else {
            // SQLite would apply a log that an earlier file has left behind.
            match fs::remove_file(format!("{}-wal", path.display())) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
                _ => write_whole(path, |file| pieces.iter().try_for_each(|it| file.write_all(it))),
            }
            .with_context(|| format!("cannot restore the fleet counts to {}", path.display()))?;
            tracing::info!("restored the backup's fleet counts");
        }
        Ok(self.write(|db| db.execute_batch("DELETE FROM enclosed_quota"))?)
    }
}
