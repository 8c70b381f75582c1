//! How many live keys the table holds. Counting as they come and go would take another lock for
//! each request, so the claim's holder walks the pages instead, a few on each tick.

use crate::{
    shared::SharedData,
    table::Table,
    time::{MILLISECOND, Micros},
};

const PAGES_PER_STEP: u32 = 64;
const STEP_EVERY: Micros = 20 * MILLISECOND;

#[derive(Default)]
pub struct Census {
    /// For each step of the walk, the keys found there last.
    counts: Vec<u32>,
    next: u32,
    stepped_at: Micros,
}

impl Census {
    pub fn advance(&mut self, table: &Table, shared: &impl SharedData, now: Micros) {
        if now.saturating_sub(self.stepped_at) < STEP_EVERY {
            return;
        }
        self.stepped_at = now;
        let first = self.next * PAGES_PER_STEP;
        let end = (first + PAGES_PER_STEP).min(table.pages());
        let found = (first..end).map(|page| table.count(shared, page, now) as u32).sum();
        match self.counts.get_mut(self.next as usize) {
            Some(count) => *count = found,
            None => self.counts.push(found),
        }
        self.next = if end == table.pages() { 0 } else { self.next + 1 };
    }

    /// With default settings a walk takes about 20 s, so the figure lags by up to that.
    pub fn keys(&self) -> u64 {
        self.counts.iter().copied().map(u64::from).sum()
    }
}
