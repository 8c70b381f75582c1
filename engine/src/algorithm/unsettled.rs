//! Charges that may yet be given back, and so cannot lead to a ban.
//!
//! They are summed by the round of time in which they were taken, and count as settled once the
//! next round is over. So one whose settlement was lost, with a call or with its worker, holds a
//! ban off no longer than that.

use penstock_protocol::quota::Quota;

use super::{Terms, add};
use crate::time::{Micros, SECOND};

/// A response has at least this long to settle its request's charge.
const TIME_TO_SETTLE: Micros = 60 * SECOND;

pub fn round_length(quota: &Quota) -> Micros {
    TIME_TO_SETTLE.saturating_add(quota.max_delay)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Unsettled {
    /// Of the round in which the bucket last changed.
    pub current: u64,
    pub previous: u64,
}

impl Unsettled {
    pub(super) fn total(&self) -> u64 {
        add(self.current, self.previous)
    }

    pub(super) fn advance(&mut self, terms: &Terms, since: Micros) {
        if self.total() > 0 {
            match round_at(terms, terms.now) - round_at(terms, since) {
                0 => {}
                1 => *self = Self { current: 0, previous: self.current },
                _ => *self = Self::default(),
            }
        }
    }

    /// Returns the round that the settlement has to name.
    pub(super) fn add(&mut self, terms: &Terms, amount: u64) -> u32 {
        self.current = add(self.current, amount);
        round_at(terms, terms.now) as u32
    }

    pub(super) fn settle(&mut self, terms: &Terms, amount: u64, round: u32) {
        match round_at(terms, terms.now).checked_sub(round.into()) {
            Some(0) => self.current = self.current.saturating_sub(amount),
            Some(1) => self.previous = self.previous.saturating_sub(amount),
            _ => {}
        }
    }

    /// The bucket is kept this long, or a late settlement would cancel a newer charge in the next one.
    pub(super) fn lasts(&self, terms: &Terms) -> Micros {
        if self.total() == 0 {
            return 0;
        }
        let length = round_length(terms.quota);
        (length - terms.now % length).saturating_add(if self.current > 0 { length } else { 0 })
    }
}

fn round_at(terms: &Terms, instant: Micros) -> u64 {
    instant / round_length(terms.quota)
}
