//! Fixed and sliding windows. A fixed window is a sliding one that gives the last window no weight.

use penstock_protocol::rules::Algorithm;

use super::{Meter, Terms, add, mul_div, mul_div_ceil};
use crate::time::Micros;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Window {
    /// Past the count, it spills into the following windows: debt, or reserved turns.
    pub used: u64,
    pub previous: u64,
    /// Kept on the store's own clock, so that a step of the wall clock does not move it.
    pub end: Micros,
    /// Whether the spill holds reserved turns.
    pub has_queue: bool,
}

impl Window {
    /// The end of the window that lies `ahead` of the current one.
    fn end_of(&self, terms: &Terms, ahead: u64) -> Micros {
        self.end.saturating_add(ahead.saturating_mul(terms.frame.next_length))
    }

    /// How many windows ahead of the current one an instant lies.
    fn windows_until(&self, terms: &Terms, instant: Micros) -> u64 {
        instant.checked_sub(self.end).map_or(0, |past| 1 + past / terms.frame.next_length.max(1))
    }

    /// What is left of `used` after some windows have each taken their count.
    fn spill(&self, terms: &Terms, windows: u64) -> u64 {
        self.used.saturating_sub(windows.saturating_mul(terms.count))
    }

    /// How many windows ahead the newest charge lies.
    fn tail(&self, terms: &Terms) -> u64 {
        self.used.saturating_sub(1) / terms.count
    }

    fn roll(&mut self, terms: &Terms, windows: u64) {
        if windows > 0 {
            let last = self.spill(terms, windows - 1).min(terms.count);
            self.previous = if slides(terms) { last } else { 0 };
            self.used = self.spill(terms, windows);
            self.has_queue &= self.used > terms.count;
        }
        self.end = terms.frame.end;
    }

    /// Moves the count to windows of another length, by when it was last charged.
    fn reframe(&mut self, terms: &Terms, since: Micros) {
        self.used = self.used.min(terms.count);
        self.previous = self.previous.min(terms.count);
        self.has_queue = false;
        let age = terms.frame.end.saturating_sub(since).saturating_sub(1);
        self.roll(terms, age / terms.frame.length.max(1));
    }
}

fn slides(terms: &Terms) -> bool {
    terms.quota.algorithm == Algorithm::SlidingWindow
}

impl Meter for Window {
    fn advance(&mut self, terms: &Terms, since: Micros) {
        if terms.now >= self.end {
            self.roll(terms, 1 + (terms.now - self.end) / terms.frame.length.max(1));
        } else if terms.quota.calendar.is_none() && self.end - terms.now > terms.period {
            // The window belongs to an override with a longer period.
            self.reframe(terms, since);
        }
    }

    fn refit(&mut self, terms: &Terms, since: Micros, _: Micros) -> bool {
        let fits = self.used.max(self.previous) <= terms.count;
        self.reframe(terms, since);
        fits
    }

    fn level(&self, terms: &Terms) -> u64 {
        let left = self.end.saturating_sub(terms.now);
        add(self.used, mul_div(self.previous, left, 0, terms.period).0)
    }

    fn wait(&self, terms: &Terms, need: u64) -> Micros {
        let room = terms.count.saturating_sub(need);
        if self.level(terms) <= room {
            return 0;
        }
        let ahead = self.used.saturating_sub(room).div_ceil(terms.count);
        let turn = if slides(terms) {
            let previous = match ahead.checked_sub(1) {
                Some(before) => self.spill(terms, before).min(terms.count),
                None => self.previous,
            };
            // The most time that may be left in that window for the weighted count to fit.
            let spare = room.saturating_sub(self.spill(terms, ahead));
            let left = mul_div_ceil(spare + 1, terms.period, 0, previous).saturating_sub(1);
            self.end_of(terms, ahead).saturating_sub(left.min(terms.period))
        } else {
            self.end_of(terms, ahead.saturating_sub(1))
        };
        turn.saturating_sub(terms.now)
    }

    fn charge(&mut self, terms: &Terms, amount: u64, turn: Micros, _: u32) -> Micros {
        // A turn in a later window closes the ones before it, or their spare room would be lent
        // to a request that does not run in them.
        let (ahead, before) = (self.windows_until(terms, turn), self.used);
        self.used = add(self.used.max(ahead.saturating_mul(terms.count)), amount);
        self.has_queue |= ahead > 0;
        if terms.quota.calendar.is_some() {
            // Only the next calendar window's length is known, so debt reaches no further.
            self.used = self.used.min(terms.count.saturating_mul(2)).max(before);
        }
        turn
    }

    fn give_back(&mut self, terms: &Terms, amount: u64, mark: Micros, _: u32) {
        let age = self.end.saturating_sub(mark).saturating_sub(1) / terms.frame.length.max(1);
        let is_behind_queue = self.has_queue && self.windows_until(terms, mark) < self.tail(terms);
        match age {
            0 if !is_behind_queue => self.used = self.used.saturating_sub(amount),
            1 => self.previous = self.previous.saturating_sub(amount),
            _ => {}
        }
    }

    fn lasts(&self, terms: &Terms) -> Micros {
        let ahead = match (self.used, self.previous) {
            (0, 0) => return 0,
            (0, _) => 0,
            _ => self.tail(terms) + u64::from(slides(terms)),
        };
        self.end_of(terms, ahead).saturating_sub(terms.now)
    }

    fn window_left(&self, terms: &Terms) -> Option<Micros> {
        Some(self.end.saturating_sub(terms.now))
    }
}
