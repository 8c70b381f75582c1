//! A rule's heaviest keys, in bounded memory.
//!
//! This is the Misra-Gries summary: when it is full, every key's weight is cut and the weightless
//! go. A key with more than one part in 128 of the weight is sure to stay. Counts are never too high.

use serde::{Deserialize, Serialize};

use crate::key::KeyHash;

const CAPACITY: usize = 128;
/// Twice the capacity, so that a search soon meets a free cell.
const CELLS: usize = 2 * CAPACITY;
/// Refused clients are the ones that operators look for.
const REFUSAL_WEIGHT: u32 = 4;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HeavyKey {
    pub hash: KeyHash,
    pub label: String,
    pub requests: u64,
    pub refused: u64,
}

#[derive(Default)]
pub struct Sketch {
    entries: Vec<(u32, HeavyKey)>,
    /// Open addressing: 1 + a position in `entries`, or 0.
    cells: Vec<u8>,
    has_overflowed: bool,
}

impl HeavyKey {
    pub fn weight(&self) -> u64 {
        self.requests + self.refused * u64::from(REFUSAL_WEIGHT - 1)
    }
}

impl Sketch {
    #[inline]
    pub fn add(&mut self, hash: KeyHash, is_refused: bool, label: impl FnOnce() -> String) {
        self.cells.resize(CELLS, 0);
        let position = self.find(hash).unwrap_or_else(|| self.insert(hash));
        let Some((weight, key)) = self.entries.get_mut(position) else { return };
        *weight = weight.saturating_add(if is_refused { REFUSAL_WEIGHT } else { 1 });
        key.requests += 1;
        key.refused += u64::from(is_refused);
        // In a crowd, most keys are seen once and dropped, so they are not worth a label.
        if key.label.is_empty() && (*weight > 1 || !self.has_overflowed) {
            key.label = label();
        }
    }

    pub fn into_keys(self) -> Vec<HeavyKey> {
        self.entries.into_iter().map(|(_, key)| key).filter(|key| !key.label.is_empty()).collect()
    }

    fn find(&self, hash: KeyHash) -> Option<usize> {
        let mut positions =
            probes(hash).map_while(|cell| usize::from(*self.cells.get(cell)?).checked_sub(1));
        positions
            .find(|position| self.entries.get(*position).is_some_and(|(_, key)| key.hash == hash))
    }

    fn insert(&mut self, hash: KeyHash) -> usize {
        if self.entries.len() == CAPACITY {
            self.thin_out();
        }
        self.entries.push((0, HeavyKey { hash, ..HeavyKey::default() }));
        mark(&mut self.cells, hash, self.entries.len());
        self.entries.len() - 1
    }

    fn thin_out(&mut self) {
        self.has_overflowed = true;
        let cut = self.entries.iter().map(|(weight, _)| *weight).min().unwrap_or(0);
        self.entries.retain_mut(|(weight, _)| {
            *weight -= cut;
            *weight > 0
        });
        self.cells.fill(0);
        for (position, (_, key)) in self.entries.iter().enumerate() {
            mark(&mut self.cells, key.hash, position + 1);
        }
    }
}

fn probes(hash: KeyHash) -> impl Iterator<Item = usize> {
    (0..CELLS).map(move |step| (hash.0 as usize % CELLS + step) % CELLS)
}

fn mark(cells: &mut [u8], hash: KeyHash, number: usize) {
    let free = probes(hash).find(|cell| cells.get(*cell) == Some(&0));
    if let Some(cell) = free.and_then(|cell| cells.get_mut(cell)) {
        *cell = number as u8;
    }
}
