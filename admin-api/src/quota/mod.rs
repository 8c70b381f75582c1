//! The quota service: the one count behind every fleet rule.
//!
//! It holds no rules, because each call carries its limits. It checks a call and hands it to a
//! store, which applies the engine's algorithms atomically on its own clock.

mod check;
mod direct;
mod embedded;
mod metrics;
mod options;
mod redis;
#[cfg(test)]
mod tests;
mod throttled_log;

use std::{path::Path, sync::Arc, time::Instant};

use jiff::Timestamp;
use penstock_protocol::{
    quota::{Call, Reply},
    rules::Algorithm,
};
use prometheus_client::registry::Registry;

pub use self::{
    check::{BadCall, MAX_CALL_BYTES},
    direct::Unavailable,
    embedded::FILE_NAME,
    options::Options,
    throttled_log::ThrottledLog,
};
use self::{embedded::EmbeddedStore, metrics::Metrics, options::RedisOptions, redis::RedisStore};

#[derive(Clone)]
pub struct Service(Arc<Inner>);

struct Inner {
    store: Store,
    metrics: Metrics,
}

enum Store {
    Embedded(EmbeddedStore),
    Redis(RedisStore),
}

impl Service {
    /// With Redis, `data` is left alone, and Redis need not be up yet.
    pub async fn open(options: &Options, data: &Path) -> anyhow::Result<Self> {
        let metrics = Metrics::default();
        let store = if options.uses_redis() {
            Store::Redis(RedisStore::open(&options.redis, metrics.up.clone()).await?)
        } else {
            let max_keys = options.fleet_max_keys as usize;
            Store::Embedded(EmbeddedStore::open(data, max_keys, metrics.clone())?)
        };
        Ok(Self(Arc::new(Inner { store, metrics })))
    }

    /// [`Service::apply`], from JSON to JSON.
    pub async fn answer(&self, body: &[u8]) -> Result<Vec<u8>, BadCall> {
        let reply = self.apply(&serde_json::from_slice(body)?).await?;
        let mut json = Vec::with_capacity(16 + 96 * reply.answers.len());
        serde_json::to_writer(&mut json, &reply)?;
        Ok(json)
    }

    pub async fn apply(&self, call: &Call) -> Result<Reply, BadCall> {
        check::check(call)?;
        let Inner { store, metrics } = &*self.0;
        let started = Instant::now();
        let answers = match store {
            Store::Embedded(store) => store.apply(call),
            Store::Redis(store) => {
                store.apply(call, Timestamp::now().as_microsecond().unsigned_abs()).await
            }
        };
        metrics.call_duration.observe(started.elapsed().as_secs_f64());
        metrics.asks.inc_by(answers.len() as u64);
        let failed = answers.iter().filter(|answer| answer.is_none()).count();
        metrics.failed_asks.inc_by(failed as u64);
        let is_partly_down =
            failed > 0 && matches!(store, Store::Redis(store) if store.is_partly_down());
        Ok(Reply { answers, is_partly_down })
    }

    /// Fails, with the reason, while no key at all can be served.
    pub fn readiness(&self) -> Result<(), String> {
        match &self.0.store {
            Store::Embedded(_) => Ok(()),
            Store::Redis(store) => store.readiness(),
        }
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        self.0.metrics.register(registry);
    }

    /// Copies the embedded store to the empty file `target`, and blocks. False: the counts are in Redis.
    pub fn back_up(&self, target: &Path) -> anyhow::Result<bool> {
        let Store::Embedded(store) = &self.0.store else { return Ok(false) };
        store.back_up(target).map(|()| true)
    }

    /// Saves what is unsaved. Call it after the last call has been answered.
    pub async fn shutdown(&self) {
        if let Store::Embedded(store) = &self.0.store {
            store.shutdown().await;
        }
    }
}

/// An algorithm's number in both stores' records, and in the Lua script.
fn algorithm_code(algorithm: Algorithm) -> u8 {
    match algorithm {
        Algorithm::TokenBucket => 1,
        Algorithm::LeakyBucket => 2,
        Algorithm::FixedWindow => 3,
        Algorithm::SlidingWindow => 4,
        Algorithm::SlidingLog => 5,
        Algorithm::Concurrency => 6,
    }
}
