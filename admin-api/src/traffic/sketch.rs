//! The heaviest and most refused keys of one rule over one stretch of time, in bounded memory.

use std::{cmp::Reverse, iter, sync::Arc};

use foldhash::HashMap;
use penstock_protocol::{Fingerprint, sync::KeyCounts};

use super::track::{MINUTE, SECOND};

/// Keys stored for one slot of time, over all rules and groups.
const BUDGET: usize = 9_000;

/// A stretch of time, as the database names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    pub step_ms: u64,
    pub start_ms: u64,
}

#[derive(Default)]
pub struct Sketch {
    pub keys: HashMap<Fingerprint, Entry>,
}

#[derive(Default)]
pub struct Entry {
    pub label: Box<str>,
    pub requests: u64,
    pub refused: u64,
    pub peak_on_one_proxy: u64,
    pub second: Peak,
    pub minute: Peak,
}

/// The highest sum that any one period has reached.
#[derive(Default)]
pub struct Peak {
    period: u64,
    sum: u64,
    pub highest: u64,
}

/// What follows each fingerprint: the fields of an [`Entry`] in their order.
type Packed<'a> = (&'a [u8], [u64; 5]);

/// How many keys a sketch stores, when this many share the budget.
pub fn capacity(sketches: usize) -> usize {
    (BUDGET / sketches.max(1)).clamp(2, 250)
}

impl Sketch {
    /// Takes in what one proxy saw in the `span_ms` before `now_ms`.
    pub fn add(&mut self, keys: &[KeyCounts], span_ms: u64, now_ms: u64, capacity: usize) {
        for seen in keys {
            // The room to spare lets a newcomer build up a count before it is judged.
            if self.keys.len() >= 4 * capacity + 16 {
                self.prune(2 * capacity);
            }
            let within = |period_ms: u64| {
                let share = period_ms as f64 / span_ms.max(period_ms) as f64;
                (seen.requests as f64 * share).round() as u64
            };
            let entry = self.count(seen.key, seen.label.as_bytes(), seen.requests, seen.refused);
            entry.peak_on_one_proxy = entry.peak_on_one_proxy.max(within(SECOND));
            entry.second.add(now_ms / SECOND, within(SECOND));
            entry.minute.add(now_ms / MINUTE, within(MINUTE));
        }
    }

    /// Takes in a packed sketch. Call it oldest first, so that the parts of a minute add up.
    pub fn merge(&mut self, slot: Slot, packed: &[u8]) {
        for (key, (label, [requests, refused, on_one_proxy, second, minute])) in unpack(packed) {
            let entry = self.count(key, label, requests, refused);
            entry.peak_on_one_proxy = entry.peak_on_one_proxy.max(on_one_proxy);
            entry.second.highest = entry.second.highest.max(second);
            if slot.step_ms <= MINUTE {
                entry.minute.add(slot.start_ms / MINUTE, minute);
            }
            entry.minute.highest = entry.minute.highest.max(minute);
        }
    }

    /// Gives up to half of the places to the most refused keys, and the rest to the heaviest.
    pub fn prune(&mut self, capacity: usize) {
        if self.keys.len() <= capacity {
            return;
        }
        let mut ranked: Vec<_> = self.keys.drain().collect();
        let half = capacity / 2;
        ranked.select_nth_unstable_by_key(half, |(_, it)| Reverse((it.refused, it.requests)));
        ranked[half..].select_nth_unstable_by_key(capacity - half, |(_, it)| Reverse(it.requests));
        self.keys.extend(ranked.into_iter().take(capacity));
    }

    pub fn pack(&self) -> Arc<[u8]> {
        let entries = self.keys.iter().map(|(key, entry)| -> ([u8; 16], Packed) {
            let Entry { label, requests, refused, peak_on_one_proxy, second, minute } = entry;
            let numbers = [*requests, *refused, *peak_on_one_proxy, second.highest, minute.highest];
            (key.0.to_be_bytes(), (label.as_bytes(), numbers))
        });
        postcard::to_allocvec(&entries.collect::<Vec<_>>()).unwrap_or_default().into()
    }

    fn count(&mut self, key: Fingerprint, label: &[u8], requests: u64, refused: u64) -> &mut Entry {
        let new = || Entry { label: String::from_utf8_lossy(label).into(), ..Entry::default() };
        let entry = self.keys.entry(key).or_insert_with(new);
        entry.requests = entry.requests.saturating_add(requests);
        entry.refused = entry.refused.saturating_add(refused);
        entry
    }
}

impl Peak {
    fn add(&mut self, period: u64, amount: u64) {
        self.sum = if period == self.period { self.sum.saturating_add(amount) } else { amount };
        self.period = period;
        self.highest = self.highest.max(self.sum);
    }
}

pub fn label_in(packed: &[u8], key: Fingerprint) -> Option<String> {
    let (_, (label, _)) = unpack(packed).find(|(own, _)| *own == key)?;
    Some(String::from_utf8_lossy(label).into())
}

/// Stops at bytes that cannot be read. A day's query goes through some 300,000 entries.
fn unpack(packed: &[u8]) -> impl Iterator<Item = (Fingerprint, Packed<'_>)> {
    let (_count, mut rest) = postcard::take_from_bytes::<usize>(packed).unwrap_or_default();
    iter::from_fn(move || {
        // serde would read it byte by byte.
        let (key, after_key) = rest.split_first_chunk()?;
        let entry;
        (entry, rest) = postcard::take_from_bytes(after_key).ok()?;
        Some((Fingerprint(u128::from_be_bytes(*key)), entry))
    })
}
