//! One rule's heaviest and most refused keys over the last day, in bounded memory.

use std::{
    cmp::Reverse,
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use penstock_protocol::{Fingerprint, sync::KeyCounts};

use super::track::{HOUR, MINUTE, SECOND};

/// How long a slot lasts, and how many past ones are kept.
const RINGS: [(u64, u64); 3] = [(MINUTE, 15), (10 * MINUTE, 6), (HOUR, 24)];

/// Keys kept in past slots over all rules, at about 150 bytes each.
const BUDGET: usize = 400_000;

#[derive(Default)]
pub struct Sketch {
    rings: [VecDeque<Slot>; RINGS.len()],
}

struct Slot {
    start_ms: u64,
    keys: HashMap<Fingerprint, Entry>,
}

pub struct Entry {
    pub label: Arc<str>,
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

impl Peak {
    fn add(&mut self, period: u64, amount: u64) {
        self.sum = if period == self.period { self.sum.saturating_add(amount) } else { amount };
        self.period = period;
        self.highest = self.highest.max(self.sum);
    }
}

/// How many keys a past slot keeps, when this many sketches share the budget.
pub fn capacity(sketches: usize) -> usize {
    let slots: u64 = RINGS.iter().map(|(_, kept)| kept).sum();
    (BUDGET / slots as usize / sketches.max(1)).clamp(2, 250)
}

/// The ring that serves a range, and the start of its first slot within that range.
pub fn reach(range_ms: u64, now_ms: u64) -> (usize, u64) {
    let covers = |&(slot_ms, kept): &(u64, u64)| slot_ms * kept >= range_ms;
    let ring = RINGS.iter().position(covers).unwrap_or(RINGS.len() - 1);
    let (slot_ms, kept) = RINGS[ring];
    let since_ms = now_ms.saturating_sub(range_ms.min(slot_ms * kept));
    (ring, since_ms - since_ms % slot_ms)
}

impl Sketch {
    /// Takes in what one proxy saw in the `span_ms` before `now_ms`.
    pub fn add(&mut self, keys: &[KeyCounts], span_ms: u64, now_ms: u64, capacity: usize) {
        for (&(slot_ms, _), ring) in RINGS.iter().zip(&mut self.rings) {
            let start_ms = now_ms - now_ms % slot_ms;
            if ring.back().is_none_or(|slot| slot.start_ms < start_ms) {
                if let Some(past) = ring.back_mut() {
                    past.prune(capacity);
                    past.keys.shrink_to_fit();
                }
                ring.push_back(Slot { start_ms, keys: HashMap::new() });
            }
            let Some(slot) = ring.back_mut() else { continue };
            for seen in keys {
                // The room to spare lets a newcomer build up a count before it is judged.
                if slot.keys.len() >= 4 * capacity + 16 {
                    slot.prune(2 * capacity);
                }
                slot.add(seen, span_ms, now_ms);
            }
        }
    }

    pub fn entries(
        &self,
        ring: usize,
        since_ms: u64,
    ) -> impl Iterator<Item = (&Fingerprint, &Entry)> {
        let slots = self.rings[ring].iter().filter(move |slot| slot.start_ms >= since_ms);
        slots.flat_map(|slot| &slot.keys)
    }

    pub fn label(&self, key: Fingerprint) -> Option<&str> {
        self.rings.iter().flatten().find_map(|slot| slot.keys.get(&key)).map(|entry| &*entry.label)
    }

    pub fn expire(&mut self, now_ms: u64) {
        for (&(slot_ms, kept), ring) in RINGS.iter().zip(&mut self.rings) {
            ring.retain(|slot| slot.start_ms + slot_ms * (kept + 1) > now_ms);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rings.iter().all(VecDeque::is_empty)
    }
}

impl Slot {
    fn add(&mut self, seen: &KeyCounts, span_ms: u64, now_ms: u64) {
        let within = |period_ms: u64| {
            (seen.requests as f64 * period_ms as f64 / span_ms.max(period_ms) as f64).round() as u64
        };
        let entry = self.keys.entry(seen.key).or_insert_with(|| Entry {
            label: seen.label.as_str().into(),
            requests: 0,
            refused: 0,
            peak_on_one_proxy: 0,
            second: Peak::default(),
            minute: Peak::default(),
        });
        entry.requests = entry.requests.saturating_add(seen.requests);
        entry.refused = entry.refused.saturating_add(seen.refused);
        entry.peak_on_one_proxy = entry.peak_on_one_proxy.max(within(SECOND));
        entry.second.add(now_ms / SECOND, within(SECOND));
        entry.minute.add(now_ms / MINUTE, within(MINUTE));
    }

    /// Gives up to half of the places to the most refused keys, and the rest to the heaviest.
    fn prune(&mut self, capacity: usize) {
        if self.keys.len() <= capacity {
            return;
        }
        let mut ranked: Vec<_> = self.keys.drain().collect();
        ranked.sort_unstable_by_key(|(_, entry)| Reverse((entry.refused, entry.requests)));
        ranked[capacity / 2..].sort_unstable_by_key(|(_, entry)| Reverse(entry.requests));
        self.keys.extend(ranked.into_iter().take(capacity));
    }
}
