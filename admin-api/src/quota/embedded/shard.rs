//! A part of the embedded store's buckets, under one lock.

use indexmap::IndexMap;
use penstock_engine::time::Micros;
use penstock_protocol::Fingerprint;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// How many buckets are compared to choose one to forget.
const SAMPLE: usize = 32;

/// The fullness of a bucket whose client is being refused, or holds slots.
pub const EXHAUSTED: u8 = u8::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Key {
    counter: [u8; 8],
    fingerprint: [u8; 16],
}

impl Key {
    pub fn new(counter: u64, fingerprint: Fingerprint) -> Self {
        Self { counter: counter.to_be_bytes(), fingerprint: fingerprint.0.to_be_bytes() }
    }

    /// Part of the file's format.
    pub fn shard(&self) -> u8 {
        self.counter[7] ^ self.fingerprint[15]
    }
}

/// The default one has expired, and so stands in the file for a bucket that was removed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    pub algorithm: u8,
    /// How much was used at the last change, from 0 to [`EXHAUSTED`].
    pub fullness: u8,
    pub expires: Micros,
    pub bucket: SmallVec<u8, 16>,
    #[serde(skip)]
    pub unsaved: bool,
}

impl Record {
    /// How many keys it counts as: a long log takes the memory of many.
    fn weight(&self) -> usize {
        1 + self.bucket.len() / 64
    }
}

#[derive(Default)]
pub struct Shard {
    records: IndexMap<Key, Record>,
    weight: usize,
    unsaved: Vec<Key>,
    /// The weight of this shard's records in the file, outdated ones included.
    filed: usize,
    needs_snapshot: bool,
}

impl Shard {
    pub fn weight(&self) -> usize {
        self.weight
    }

    pub fn get(&self, key: &Key) -> Option<&Record> {
        self.records.get(key)
    }

    /// Returns whether the key is new.
    pub fn put(&mut self, key: Key, record: Record) -> bool {
        self.weight += record.weight();
        let old = self.records.insert(key, Record { unsaved: true, ..record });
        self.note_change(key, old.as_ref());
        old.is_none()
    }

    pub fn remove(&mut self, key: Key) {
        if let Some(old) = self.records.swap_remove(&key) {
            self.note_change(key, Some(&old));
        }
    }

    fn note_change(&mut self, key: Key, old: Option<&Record>) {
        self.weight -= old.map_or(0, Record::weight);
        if !self.needs_snapshot && !old.is_some_and(|old| old.unsaved) {
            self.unsaved.push(key);
        }
    }

    /// The bucket to forget in favour of `newcomer`. None: forget the newcomer instead.
    ///
    /// A rule gives way only to itself or to a rule that holds less, and its least used bucket goes
    /// first. A blocked client is freed only when a rule with nothing else would shut out another
    /// rule, and then it is the newest, so a flood frees its own keys and not those before it.
    pub fn victim(&self, newcomer: &Key, now: Micros) -> Option<Key> {
        let stride = (self.records.len() / SAMPLE).max(1);
        let sample: SmallVec<_, SAMPLE> = (fastrand::usize(..stride)..)
            .step_by(stride)
            .take(SAMPLE)
            .map_while(|index| self.records.get_index(index))
            .filter(|(key, _)| *key != newcomer)
            .collect();
        if let Some((key, _)) = sample.iter().find(|(_, record)| record.expires <= now) {
            return Some(**key);
        }
        let share = |of: &Key| sample.iter().filter(|(key, _)| key.counter == of.counter).count();
        let own_share = share(newcomer);
        let least_used = (sample.iter())
            .filter(|(key, record)| record.fullness < EXHAUSTED && share(key) >= own_share)
            .min_by_key(|(key, record)| (SAMPLE - share(key), record.fullness, record.expires));
        let newest_of_largest = || {
            let largest = sample.iter().max_by_key(|(key, record)| (share(key), record.expires));
            largest.filter(|_| own_share == 0)
        };
        least_used.or_else(newest_of_largest).map(|(key, _)| **key)
    }

    pub fn sweep(&mut self, now: Micros) {
        self.records.retain(|_, record| record.expires > now);
        self.weight = self.records.values().map(Record::weight).sum();
        self.records.shrink_to(self.records.len() * 2);
    }

    /// What the file lacks, and whether that is a whole snapshot. None: the file is up to date.
    pub fn take_unsaved(&mut self) -> Option<(bool, Vec<u8>)> {
        // The slack keeps a nearly empty shard from being rewritten on every change.
        let snapshot = self.needs_snapshot || self.filed > 2 * self.weight + 32;
        let unsaved = std::mem::take(&mut self.unsaved);
        let mut bytes = Vec::new();
        if snapshot {
            (self.needs_snapshot, self.filed) = (false, 0);
            for (key, record) in &mut self.records {
                self.filed += write(&mut bytes, key, record);
            }
        } else {
            for key in &unsaved {
                let removed = &mut Record::default();
                self.filed += write(&mut bytes, key, self.records.get_mut(key).unwrap_or(removed));
            }
        }
        (snapshot || !bytes.is_empty()).then_some((snapshot, bytes))
    }

    /// After a failed save, nothing is known about what the file holds.
    pub fn require_snapshot(&mut self) {
        self.needs_snapshot = true;
        self.unsaved = Vec::new();
    }

    /// Takes in one chunk of the file. None: it is damaged.
    pub fn load(&mut self, mut bytes: &[u8], now: Micros) -> Option<()> {
        while !bytes.is_empty() {
            let ((key, record), rest): ((Key, Record), _) =
                postcard::take_from_bytes(bytes).ok()?;
            bytes = rest;
            self.filed += record.weight();
            let old = if record.expires > now {
                self.weight += record.weight();
                self.records.insert(key, record)
            } else {
                self.records.swap_remove(&key)
            };
            self.weight -= old.as_ref().map_or(0, Record::weight);
        }
        Some(())
    }
}

/// Returns the weight written.
fn write(bytes: &mut Vec<u8>, key: &Key, record: &mut Record) -> usize {
    record.unsaved = false;
    *bytes = postcard::to_extend(&(key, &*record), std::mem::take(bytes))
        .expect("a vector takes any record");
    record.weight()
}
