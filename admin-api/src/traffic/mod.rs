//! What proxies report: counters, time series, heavy keys and their own state. It is all served
//! from memory, and written to the database in checkpoints.

mod account;
mod checkpoint;
mod counters;
mod ledger;
mod roster;
mod sketch;
#[cfg(test)]
mod tests;
mod track;
mod views;
mod window;

use std::sync::Arc;

pub use checkpoint::{Checkpoint, SavedChunk, SavedProxy, SavedTotals};
pub use ledger::{Full, Ledger, ProxyId, Receipt};
use penstock_protocol::sync::Report;
pub use roster::Summary;
use tokio::sync::Mutex;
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
    db: Arc<Db>,
}

impl Traffic {
    pub fn load(db: Arc<Db>) -> Result<Self, DbError> {
        let ledger = Ledger::restore(db.read(db::traffic::load)?, now_ms());
        Ok(Self { ledger: Arc::new(Mutex::new(ledger)), behind: Arc::default(), db })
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

    /// A report on time takes microseconds, less than handing it to another thread while the whole
    /// fleet waits for the ledger. A late one is spread over many steps.
    pub async fn record(&self, report: Report) -> Result<Receipt, Full> {
        if report.span_ms > 10 * SECOND {
            return self.with(|ledger, now_ms| ledger.record(report, now_ms)).await;
        }
        self.ledger.lock().await.record(report, now_ms())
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
                *behind = db.write(|db| db::traffic::save(db, &checkpoint)).is_err();
            }
            seen
        })
        .await
    }
}
