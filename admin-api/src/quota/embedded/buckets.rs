//! The embedded store's memory: the engine's algorithms on a bounded map.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use penstock_engine::{
    algorithm::{self, Applied, Bucket, Change, WallClock},
    time::Micros,
};
use penstock_protocol::{
    quota::{Answer, Ask, Call, Quota},
    rules::Algorithm,
};
use prometheus_client::metrics::counter::Counter;

use super::shard::{EXHAUSTED, Key, Record, Shard};
use crate::quota::algorithm_code;

pub struct Buckets {
    /// One for each `u8`, so that sweeping or saving one holds its lock only briefly.
    shards: Vec<Mutex<Shard>>,
    weight: AtomicUsize,
    max_weight: usize,
    forgotten: Counter,
}

impl Buckets {
    pub fn new(max_keys: usize, forgotten: Counter) -> Self {
        let shards = (0..=u8::MAX).map(|_| Mutex::default()).collect();
        Self { shards, weight: AtomicUsize::new(0), max_weight: max_keys, forgotten }
    }

    pub fn weight(&self) -> usize {
        self.weight.load(Relaxed)
    }

    pub fn with_shard<R>(&self, number: u8, change: impl FnOnce(&mut Shard) -> R) -> R {
        let mut shard = self.shards[usize::from(number)].lock();
        let before = shard.weight();
        let result = change(&mut shard);
        if shard.weight() != before {
            self.weight.fetch_add(shard.weight().wrapping_sub(before), Relaxed);
        }
        result
    }

    pub fn apply(&self, call: &Call, now: Micros, wall: &WallClock) -> Vec<Option<Answer>> {
        let frames: Vec<_> = call.quotas.iter().map(|quota| wall.frame(quota, now).0).collect();
        let mut scratch = Vec::new();
        let answers = call.asks.iter().map(|&Ask(index, fingerprint, step)| {
            let (quota, frame) = (&call.quotas[index as usize], &frames[index as usize]);
            let key = Key::new(quota.counter, fingerprint);
            self.with_shard(key.shard(), |shard| {
                let stored = shard.get(&key).and_then(|record| decode(record, quota.algorithm));
                let Applied { answer, change } = algorithm::apply(stored, quota, frame, step);
                match change {
                    Change::None => {}
                    Change::Remove => shard.remove(key),
                    Change::Store(bucket) => {
                        self.store(shard, key, encode(&bucket, quota, &answer, &mut scratch), now);
                    }
                }
                Some(answer)
            })
        });
        answers.collect()
    }

    fn store(&self, shard: &mut Shard, key: Key, record: Record, now: Micros) {
        let before = shard.weight();
        let is_new = shard.put(key, record);
        if shard.weight() > before
            && self.weight() >= self.max_weight
            && let Some(victim) = shard.victim(&key, now).or(is_new.then_some(key))
        {
            if shard.get(&victim).is_some_and(|record| record.expires > now) {
                self.forgotten.inc();
            }
            shard.remove(victim);
        }
    }
}

fn decode(record: &Record, algorithm: Algorithm) -> Option<Bucket> {
    if record.algorithm != algorithm_code(algorithm) {
        return None;
    }
    Bucket::decode(&record.bucket, algorithm, record.expires)
}

fn encode(bucket: &Bucket, quota: &Quota, answer: &Answer, scratch: &mut Vec<u8>) -> Record {
    scratch.clear();
    bucket.encode(scratch);
    let unused = match quota.algorithm {
        Algorithm::Concurrency => 0,
        _ => (answer.remaining * u64::from(EXHAUSTED)).div_ceil(quota.capacity.max(1)),
    };
    Record {
        algorithm: algorithm_code(quota.algorithm),
        fullness: EXHAUSTED - unused as u8,
        expires: bucket.expires(),
        bucket: scratch[..].into(),
        unsaved: true,
    }
}
