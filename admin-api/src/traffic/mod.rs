//! What proxies report: counters, time series, heavy keys and their own state. It is written to the
//! database in checkpoints, and all but the history of keys is served from memory.

mod account;
mod checkpoint;
mod counters;
mod keys;
mod ledger;
mod roster;
mod sketch;
mod slots;
#[cfg(test)]
mod tests;
mod track;
mod views;
mod window;

use std::sync::Arc;

pub use checkpoint::{Checkpoint, SavedChunk, SavedProxy, SavedTotals};
pub use ledger::{Full, Ledger, ProxyId, Receipt};
use penstock_protocol::{
    Fingerprint,
    api::{KeyOrder, TopKeys},
    sync::Report,
};
pub use roster::Summary;
pub use sketch::Slot;
pub use slots::SavedKeys;
use tokio::sync::{Mutex, Semaphore};
pub use track::{DAY, HOUR, MINUTE, SECOND};
pub use views::Filter;
pub use window::{MAX_RANGE_MS, Window};

use crate::{
    db::{self, Db, DbError},
    server::{blocking, now_ms},
};

pub struct Traffic {
    ledger: Arc<Mutex<Ledger>>,
    /// Held during a save, so that checkpoints reach the disk in order. True after a failed one.
    behind: Arc<Mutex<bool>>,
    /// No keys are known from before this.
    keys_since_ms: u64,
    /// A query of keys can be long, and must leave a connection free for those that saves make.
    key_readers: Arc<Semaphore>,
    db: Arc<Db>,
}

impl Traffic {
    pub fn load(db: Arc<Db>) -> Result<Self, DbError> {
        let keys_since_ms = db.write(|db| db::keys::since(db, now_ms()))?;
        let ledger = Ledger::restore(db.read(db::traffic::load)?, now_ms());
        let ledger = Arc::new(Mutex::new(ledger));
        let key_readers = Arc::new(Semaphore::new(db::READERS - 1));
        Ok(Self { ledger, behind: Arc::default(), keys_since_ms, key_readers, db })
    }

    /// Runs `work` with the ledger and the time. A large query takes milliseconds, which quota
    /// calls must not wait for, so it runs off the async threads.
    pub async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Ledger, u64) -> T + Send + 'static,
    ) -> T {
        let mut ledger = self.ledger.clone().lock_owned().await;
        blocking(move || work(&mut ledger, now_ms())).await
    }

    /// A usual report takes microseconds, less than handing it to another thread while the whole
    /// fleet waits for the ledger. A late one is spread over many steps.
    pub async fn record(&self, report: Report) -> Result<Receipt, Full> {
        if report.span_ms > 10 * SECOND || report.decisions.len() > 500 {
            return self.with(|ledger, now_ms| ledger.record(report, now_ms)).await;
        }
        self.ledger.lock().await.record(report, now_ms())
    }

    /// `is_fleet` tells whether a rule's limit applies to the sum over proxies.
    pub async fn top_keys(
        &self,
        filter: Filter,
        range_ms: u64,
        ranking: (KeyOrder, usize),
        is_fleet: impl Fn(&str) -> bool + Send + 'static,
    ) -> Result<TopKeys, DbError> {
        let recent = self.with(move |ledger, now| ledger.recent_keys(&filter, range_ms, now)).await;
        let since_ms = recent.since_ms.max(self.keys_since_ms);
        let keys = self.read_keys(move |db| recent.top(db, ranking, is_fleet)).await?;
        Ok(TopKeys { since_ms, keys })
    }

    /// What proxies have called a key within the last day.
    pub async fn label(&self, rule: &str, key: Fingerprint) -> Result<Option<String>, DbError> {
        let filter = Filter { rule: Some(rule.to_owned()), group: None };
        let recent = self.with(move |ledger, now| ledger.recent_keys(&filter, DAY, now)).await;
        self.read_keys(move |db| recent.label(db, key)).await
    }

    async fn read_keys<T: Send + 'static>(
        &self,
        query: impl FnOnce(&rusqlite::Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, DbError> {
        let (turn, db) = (self.key_readers.clone().acquire_owned().await, self.db.clone());
        blocking(move || {
            // The query runs on if its caller leaves.
            let _turn = turn;
            db.read(query)
        })
        .await
    }

    /// The last checkpoint, which also takes the keys of the slot that is under way.
    pub async fn shut_down(&self) {
        self.save(|ledger, _| ledger.close_keys(u64::MAX)).await;
    }

    /// Writes a checkpoint, and returns what `read` saw in exactly the state that was written. If
    /// the write fails, the database reports it and the next checkpoint makes up for it.
    pub async fn save<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut Ledger, u64) -> T + Send + 'static,
    ) -> T {
        let mut behind = self.behind.clone().lock_owned().await;
        let (ledger, db) = (self.ledger.clone(), self.db.clone());
        blocking(move || {
            let (seen, checkpoint) = {
                let (mut ledger, now_ms) = (ledger.blocking_lock(), now_ms());
                (read(&mut ledger, now_ms), ledger.checkpoint(*behind, now_ms))
            };
            if !checkpoint.is_empty() {
                *behind = db.write(|db| checkpoint.store(db)).is_err();
                if !*behind {
                    ledger.blocking_lock().confirm_checkpoint();
                }
            }
            seen
        })
        .await
    }
}
