//! The sliding log: every charge, for one period.

use super::{Meter, Terms, add};
use crate::time::Micros;

/// Twice the largest limit, which leaves room for reserved turns and debt.
const MAX_ENTRIES: usize = 2_000;

/// In order of time. Charges in one microsecond share an entry, and their amounts add up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Log(pub Vec<Entry>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub at: Micros,
    pub amount: u64,
}

impl Entry {
    fn lapses_in(&self, terms: &Terms) -> Micros {
        self.at.saturating_add(terms.period).saturating_sub(terms.now)
    }
}

impl Meter for Log {
    fn advance(&mut self, terms: &Terms, _: Micros) {
        let lapsed = self.0.partition_point(|entry| entry.lapses_in(terms) == 0);
        self.0.drain(..lapsed);
    }

    fn refit(&mut self, terms: &Terms, since: Micros, _: Micros) -> bool {
        self.advance(terms, since);
        let fits = self.level(terms) <= terms.quota.capacity;
        let mut room = terms.quota.capacity;
        for entry in self.0.iter_mut().rev() {
            entry.amount = entry.amount.min(room);
            room -= entry.amount;
        }
        self.0.retain(|entry| entry.amount > 0);
        fits
    }

    fn level(&self, _: &Terms) -> u64 {
        self.0.iter().fold(0, |sum, entry| add(sum, entry.amount))
    }

    fn wait(&self, terms: &Terms, need: u64) -> Micros {
        let mut newer = 0;
        let in_the_way = self.0.iter().rev().find(|entry| {
            newer = add(newer, entry.amount);
            newer > terms.quota.capacity - need
        });
        in_the_way.map_or(0, |entry| entry.lapses_in(terms))
    }

    fn charge(&mut self, _: &Terms, amount: u64, turn: Micros, _: u32) -> Micros {
        let place = self.0.partition_point(|entry| entry.at < turn);
        match self.0.get_mut(place) {
            Some(entry) if entry.at == turn => entry.amount = add(entry.amount, amount),
            _ if amount > 0 => self.0.insert(place, Entry { at: turn, amount }),
            _ => {}
        }
        if self.0.len() > MAX_ENTRIES
            && let [oldest, next, ..] = self.0.as_mut_slice()
        {
            // Counting a charge as later than it was can only refuse more.
            next.amount = add(next.amount, oldest.amount);
            self.0.remove(0);
        }
        turn
    }

    fn give_back(&mut self, _: &Terms, amount: u64, mark: Micros, _: u32) {
        if let Some(entry) = self.0.iter_mut().rfind(|entry| entry.at == mark) {
            entry.amount = entry.amount.saturating_sub(amount);
        }
        self.0.retain(|entry| entry.amount > 0);
    }

    fn lasts(&self, terms: &Terms) -> Micros {
        self.0.last().map_or(0, |entry| entry.lapses_in(terms))
    }
}
