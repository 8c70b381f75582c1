//! A proxy's buckets: a hash table in shared data.
//!
//! Shared-data keys can never be deleted, so the table is a fixed set of pages, each one value that
//! grows with use up to a budget. A change reads one page and swaps it. Where a key lands depends
//! on a secret of the proxy's, so a client cannot aim at another's page.

mod eviction;
mod page;

use penstock_protocol::{
    quota::{Answer, Quota, Step, Verdict},
    rules::Algorithm,
};
use siphasher::sip::SipHasher13;

pub use self::page::{Entry, Page, Rank};
use crate::{
    algorithm::{Applied, Bucket, Change, Frame, apply},
    key::KeyHash,
    shared::{Key, Kind, MAX_SWAPS, Namespace, SharedData},
    time::{MILLISECOND, Micros},
};

/// At `max_keys`, a page of counters holds 24 on average and has room for 48, which one page in
/// 200,000 then exceeds.
const KEYS_PER_COUNTER_PAGE: u32 = 24;
const COUNTER_BUDGET: Budget = Budget { entries: 48, bytes: 4_096 };

/// Sliding logs and concurrency holders vary in size, so they have pages of their own: 128 bytes
/// for each of `max_keys`, in pages that the longest log fits.
const KEYS_PER_LIST_PAGE: u32 = 128;
const FEWEST_LIST_PAGES: u32 = 64;
const LIST_BUDGET: Budget = Budget { entries: 256, bytes: 16_384 };

#[derive(Clone, Copy, Debug)]
struct Budget {
    entries: usize,
    bytes: usize,
}

#[derive(Debug)]
pub struct Table {
    namespace: Namespace,
    secret: (u64, u64),
    counter_pages: u32,
    list_pages: u32,
    /// Live entries given up since this was last taken.
    pub forgotten: u64,
    scratch: Vec<u8>,
}

/// Where one bucket lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    page: u32,
    /// 48 bits that tell the bucket from the others on its page.
    id: u64,
    /// Tells one rule's entries from another's, so that eviction can be fair.
    tag: u16,
    is_list: bool,
}

/// A step worked out on a page, and not yet stored.
pub struct Draft {
    page: Page,
    applied: Applied,
    rank: Rank,
}

/// One step on one bucket.
#[derive(Clone, Copy)]
pub struct Operation<'a> {
    pub quota: &'a Quota,
    pub frame: &'a dyn Fn(Micros) -> Frame,
    pub step: Step,
    pub is_shadow: bool,
}

impl Draft {
    pub fn answer(&self) -> Answer {
        self.applied.answer
    }
}

impl Table {
    pub fn new(namespace: Namespace, secret: u128, max_keys: u32) -> Self {
        Self {
            namespace,
            secret: (secret as u64, (secret >> 64) as u64),
            counter_pages: max_keys.div_ceil(KEYS_PER_COUNTER_PAGE).max(1),
            list_pages: max_keys.div_ceil(KEYS_PER_LIST_PAGE).max(FEWEST_LIST_PAGES),
            forgotten: 0,
            scratch: Vec::new(),
        }
    }

    pub fn address(&self, quota: &Quota, key: KeyHash) -> Address {
        let is_list = matches!(quota.algorithm, Algorithm::SlidingLog | Algorithm::Concurrency);
        self.locate(quota.counter, key, is_list)
    }

    /// The place of something else that is kept per rule and key. `purpose` sets it apart.
    pub fn side_address(&self, quota: &Quota, key: KeyHash, purpose: u8) -> Address {
        self.locate(quota.counter ^ u64::from(purpose) << 56, key, false)
    }

    fn locate(&self, counter: u64, key: KeyHash, is_list: bool) -> Address {
        let hasher = SipHasher13::new_with_keys(self.secret.0 ^ counter, self.secret.1);
        let hash = hasher.hash(&key.0.to_le_bytes());
        let pages = if is_list { self.list_pages } else { self.counter_pages };
        let page = (((hash >> 32) * u64::from(pages)) >> 32) as u32;
        // Keys on one page agree in part of `hash`, so the key's own bits make up the id's 48.
        Address { page, id: (hash ^ key.0 as u64) << 16 >> 16, tag: counter as u16, is_list }
    }

    pub fn draft(
        &self,
        shared: &impl SharedData,
        address: Address,
        operation: &Operation,
        now: Micros,
    ) -> Draft {
        let Operation { quota, frame, step, is_shadow } = *operation;
        let page = self.read(shared, address, now);
        let stored = page
            .entry()
            .and_then(|entry| Bucket::decode(entry.payload, quota.algorithm, entry.expires));
        let applied = apply(stored, quota, &frame(page.now()), step);
        // Forgetting a slot in flight would admit too many, however few are taken.
        let is_blocked = quota.algorithm == Algorithm::Concurrency
            || matches!(step, Step::Take(take) if take.cost > applied.answer.remaining);
        let remaining = if is_blocked { 0 } else { applied.answer.remaining };
        Draft { page, applied, rank: Rank::new(remaining, quota.capacity, is_shadow) }
    }

    /// Stores a draft. If its page has changed since, the step is worked out again, so the answer
    /// may differ from the draft's.
    pub fn commit(
        &mut self,
        shared: &impl SharedData,
        operation: &Operation,
        draft: &mut Draft,
    ) -> Answer {
        for _ in 0..MAX_SWAPS {
            if self.store(shared, draft) {
                return draft.applied.answer;
            }
            *draft = self.draft(shared, draft.page.address(), operation, draft.page.now());
        }
        Answer { verdict: Verdict::NotYet, wait: MILLISECOND, ..Answer::default() }
    }

    fn store(
        &mut self,
        shared: &impl SharedData,
        Draft { page, applied, rank }: &mut Draft,
    ) -> bool {
        let mut payload = std::mem::take(&mut self.scratch);
        let entry = match &applied.change {
            Change::Store(bucket) => {
                payload.clear();
                bucket.encode(&mut payload);
                Some(Entry { expires: bucket.expires(), rank: *rank, payload: &payload })
            }
            Change::None | Change::Remove => None,
        };
        let is_stored = matches!(applied.change, Change::None) || self.write(shared, page, entry);
        self.scratch = payload;
        is_stored
    }

    pub fn read(&self, shared: &impl SharedData, address: Address, now: Micros) -> Page {
        Page::new(address, shared.get(&self.key(address.page, address.is_list)), now)
    }

    /// Sets or removes the entry that the page was read for, which uses the page up. False: it has
    /// changed since.
    pub fn write(
        &mut self,
        shared: &impl SharedData,
        page: &mut Page,
        entry: Option<Entry>,
    ) -> bool {
        let address = page.address();
        let forgotten = page.put(entry, if address.is_list { LIST_BUDGET } else { COUNTER_BUDGET });
        let key = self.key(address.page, address.is_list);
        let version = page.version();
        let is_stored = shared.compare_and_swap(&key, page.padded(), version);
        if is_stored {
            self.forgotten += forgotten;
        }
        is_stored
    }

    pub fn pages(&self) -> u32 {
        self.counter_pages + self.list_pages
    }

    /// The live entries on one of [`Self::pages`].
    pub fn count(&self, shared: &impl SharedData, number: u32, now: Micros) -> usize {
        let key = match number.checked_sub(self.counter_pages) {
            Some(list_page) => self.key(list_page, true),
            None => self.key(number, false),
        };
        shared
            .get(&key)
            .map_or(0, |(bytes, _)| page::slots(&bytes).filter(|slot| slot.expires > now).count())
    }

    fn key(&self, page: u32, is_list: bool) -> Key {
        self.namespace.key(if is_list { Kind::ListPage } else { Kind::CounterPage }, page)
    }
}
