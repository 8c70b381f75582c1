//! Concurrency: slots in flight, counted per holder. A holder is one Envoy worker, so the state
//! does not grow with the number of requests.

use super::{Meter, Terms, add};
use crate::time::{Micros, SECOND};

/// A holder that has not been heard from for this long has died, and its slots are free.
pub const SLOT_LIFE: Micros = 10 * SECOND;

/// Nobody knows when a slot will come free, so a refused client is told to try again in this long.
const GUESSED_WAIT: Micros = SECOND;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Slots(pub Vec<Holding>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holding {
    pub holder: u32,
    pub slots: u64,
    pub until: Micros,
}

impl Slots {
    pub(super) fn set(&mut self, terms: &Terms, holder: u32, slots: u64) {
        self.0.retain(|holding| holding.holder != holder);
        if slots > 0 {
            let until = terms.now.saturating_add(SLOT_LIFE);
            self.0.push(Holding { holder, slots: add(0, slots), until });
        }
    }

    fn held_by(&self, holder: u32) -> u64 {
        self.0.iter().find(|holding| holding.holder == holder).map_or(0, |holding| holding.slots)
    }
}

impl Meter for Slots {
    fn advance(&mut self, terms: &Terms, _: Micros) {
        self.0.retain(|holding| holding.until > terms.now);
    }

    fn refit(&mut self, terms: &Terms, since: Micros, _: Micros) -> bool {
        self.advance(terms, since);
        true
    }

    fn level(&self, _: &Terms) -> u64 {
        self.0.iter().fold(0, |sum, holding| add(sum, holding.slots))
    }

    fn wait(&self, terms: &Terms, need: u64) -> Micros {
        if self.level(terms) <= terms.quota.capacity - need { 0 } else { GUESSED_WAIT }
    }

    fn charge(&mut self, terms: &Terms, amount: u64, turn: Micros, holder: u32) -> Micros {
        self.set(terms, holder, add(self.held_by(holder), amount));
        turn
    }

    fn give_back(&mut self, terms: &Terms, amount: u64, _: Micros, holder: u32) {
        self.set(terms, holder, self.held_by(holder).saturating_sub(amount));
    }

    fn lasts(&self, terms: &Terms) -> Micros {
        self.0.iter().map(|holding| holding.until.saturating_sub(terms.now)).max().unwrap_or(0)
    }

    fn can_reserve(&self) -> bool {
        false
    }
}
