//! Where a proxy's workers leave their counts for the one that reports them.
//!
//! The ledger is a run of entries whose sum is the count since start-up. A worker adds to it by
//! appending bytes, without reading it; now and then it is folded into one entry. It is in shared
//! data so that it outlives traps and configuration updates.

use std::collections::BTreeMap;

use penstock_protocol::sync::{Counts, QuotaHealth};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    shared::{self, Kind},
    time::Micros,
    worker::{Host, Worker, sketch::HeavyKey},
};

/// The ledger is folded when it has grown by this much beyond twice its folded size.
const SLACK: usize = 256 << 10;
/// Beyond this many names, those of rules no longer in force are dropped.
const MOST_NAMES: usize = 2 * crate::rules::MAX_RULES;
/// Keys that nobody collects are not added to beyond this.
const MOST_KEY_BYTES: usize = 512 << 10;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub requests: Counts,
    pub decisions: Vec<(String, Counts)>,
    pub forgotten: u64,
    pub quota: QuotaHealth,
    /// When a worker last had its breaker open.
    pub breaker_open_at: Micros,
}

pub type RuleKeys = Vec<(String, Vec<HeavyKey>)>;

impl<H: Host> Worker<H> {
    pub(in crate::worker) fn post(&mut self, entry: &Entry, keys: &RuleKeys) {
        if *entry != Entry::default()
            && self.append(Kind::Ledger, entry, usize::MAX) > 2 * self.link.folded_size + SLACK
        {
            self.fold_ledger();
        }
        if !keys.is_empty() {
            self.append(Kind::HeavyKeys, keys, MOST_KEY_BYTES);
        }
    }

    /// Returns the sum, with each rule's name once.
    pub(super) fn fold_ledger(&mut self) -> Entry {
        let key = self.record(Kind::Ledger);
        let (read, _) = self.host.get(&key).unwrap_or_default();
        let mut total = sum(entries(&read));
        if total.decisions.len() > MOST_NAMES {
            total.decisions.retain(|(name, _)| self.rules.policy.find(name).is_some());
        }
        let folded = postcard::to_allocvec(&total).unwrap_or_default();
        // Adding up is slow, so it is done once. What was appended meanwhile is kept as it is.
        shared::update_bytes(&self.host, &key, |bytes| {
            let appended = bytes.strip_prefix(read.as_slice()).filter(|_| folded != read);
            (appended.map(|appended| [&folded, appended].concat()), ())
        });
        self.link.folded_size = folded.len();
        total
    }

    /// Takes the keys that the workers have left since the last time.
    pub(super) fn take_keys(&self) -> RuleKeys {
        let take = |bytes: &[u8]| ((!bytes.is_empty()).then(Vec::new), bytes.to_vec());
        let bytes = shared::update_bytes(&self.host, &self.record(Kind::HeavyKeys), take)
            .unwrap_or_default();
        entries::<RuleKeys>(&bytes).flatten().collect()
    }

    /// Returns the record's size before.
    fn append(&self, kind: Kind, entry: &impl Serialize, most: usize) -> usize {
        let more = postcard::to_allocvec(entry).unwrap_or_default();
        let append =
            |bytes: &[u8]| ((bytes.len() < most).then(|| [bytes, &more].concat()), bytes.len());
        shared::update_bytes(&self.host, &self.record(kind), append).unwrap_or_default()
    }
}

fn entries<T: DeserializeOwned>(mut bytes: &[u8]) -> impl Iterator<Item = T> {
    std::iter::from_fn(move || {
        let entry;
        (entry, bytes) = postcard::take_from_bytes(bytes).ok()?;
        Some(entry)
    })
}

fn sum(entries: impl Iterator<Item = Entry>) -> Entry {
    let mut total = Entry::default();
    let mut decisions = BTreeMap::<String, Counts>::new();
    for entry in entries {
        total.requests += entry.requests;
        total.forgotten += entry.forgotten;
        total.quota += entry.quota;
        total.breaker_open_at = total.breaker_open_at.max(entry.breaker_open_at);
        for (rule, counts) in entry.decisions {
            *decisions.entry(rule).or_default() += counts;
        }
    }
    total.decisions.extend(decisions);
    total
}
