//! The default store: buckets in this process's memory, saved to a SQLite file as they change.

mod buckets;
mod clock;
mod file;
mod shard;
#[cfg(test)]
mod tests;

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::Context;
use parking_lot::Mutex;
use penstock_protocol::quota::{Answer, Call};
use tokio::{
    task::{AbortHandle, spawn_blocking},
    time::sleep,
};

use self::{
    buckets::Buckets,
    clock::Clock,
    file::{Chunk, File},
};
use super::{metrics::Metrics, throttled_log::ThrottledLog};

pub const FILE_NAME: &str = "quota.db";

/// Leaves the save itself half a second, so that a kill loses at most one.
const SAVE_INTERVAL: Duration = Duration::from_millis(500);

/// Each save sweeps one shard in this many.
const SWEEP_ROUNDS: u8 = 16;

pub struct EmbeddedStore {
    state: Arc<State>,
    upkeep: AbortHandle,
}

struct State {
    buckets: Buckets,
    clock: Clock,
    file: Mutex<File>,
    metrics: Metrics,
    failures: ThrottledLog,
}

impl EmbeddedStore {
    pub fn open(folder: &Path, max_keys: usize, metrics: Metrics) -> anyhow::Result<Self> {
        let path = folder.join(FILE_NAME);
        let state = State::load(&path, max_keys, metrics).with_context(|| {
            format!(
                "cannot read the fleet counts in {}. If no other server is using that file, \
                 move it away to start with empty counts",
                path.display()
            )
        })?;
        let state = Arc::new(state);
        Ok(Self { upkeep: tokio::spawn(keep_up(state.clone())).abort_handle(), state })
    }

    pub fn apply(&self, call: &Call) -> Vec<Option<Answer>> {
        let State { buckets, clock, .. } = &*self.state;
        buckets.apply(call, clock.now(), &clock.wall())
    }

    pub fn back_up(&self, target: &Path) -> anyhow::Result<()> {
        self.state.save();
        Ok(self.state.file.lock().copy_to(target)?)
    }

    pub async fn shutdown(&self) {
        self.upkeep.abort();
        let state = self.state.clone();
        let _ = spawn_blocking(move || state.save()).await;
    }
}

impl Drop for EmbeddedStore {
    fn drop(&mut self) {
        self.upkeep.abort();
    }
}

async fn keep_up(state: Arc<State>) {
    for round in (0..SWEEP_ROUNDS).cycle() {
        sleep(SAVE_INTERVAL).await;
        let state = state.clone();
        let _ = spawn_blocking(move || {
            state.clock.follow_wall();
            state.sweep(round);
            state.save();
        })
        .await;
    }
}

impl State {
    fn load(path: &Path, max_keys: usize, metrics: Metrics) -> anyhow::Result<Self> {
        let file = File::open(path)?;
        let clock = Clock::resume(file.clocks()?);
        let buckets = Buckets::new(max_keys, metrics.forgotten_keys.clone());
        let now = clock.now();
        file.read(|number, records| buckets.with_shard(number, |shard| shard.load(records, now)))?;
        metrics.up.set(1);
        Ok(Self { buckets, clock, file: Mutex::new(file), metrics, failures: Default::default() })
    }

    fn sweep(&self, round: u8) {
        let now = self.clock.now();
        for number in (round..=u8::MAX).step_by(SWEEP_ROUNDS.into()) {
            self.buckets.with_shard(number, |shard| shard.sweep(now));
        }
        self.metrics.keys.set(self.buckets.weight() as i64);
    }

    /// A failure loses nothing: limits go on from memory, and the next save writes everything.
    fn save(&self) {
        let chunks = (0..=u8::MAX).filter_map(|number| {
            let (snapshot, records) =
                self.buckets.with_shard(number, |shard| shard.take_unsaved())?;
            Some(Chunk { shard: number, snapshot, records })
        });
        let mut file = self.file.lock();
        let saved = file.save(chunks, || self.clock.read());
        self.metrics.up.set(saved.is_ok().into());
        self.metrics.saves.inc_by(saved.is_ok().into());
        if let Err(error) = saved {
            self.failures.warn("cannot save fleet counts; a restart would lose the newest", &error);
            for number in 0..=u8::MAX {
                self.buckets.with_shard(number, |shard| shard.require_snapshot());
            }
        }
    }
}
