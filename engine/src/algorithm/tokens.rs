//! The token bucket. A leaky bucket is the same with a capacity of 1 and a wait.

use super::{Meter, Terms, add, mul_div, mul_div_ceil};
use crate::time::{LONGEST, Micros};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tokens {
    pub used: u64,
    /// The part of one used token that has refilled, in units of 1 / period. Keeping it is what
    /// makes a client that polls get exactly as much as one that waits.
    pub carry: u64,
}

impl Tokens {
    /// Until `tokens` of those used have refilled.
    fn refill_time(&self, terms: &Terms, tokens: u64) -> Micros {
        let Some(whole) = tokens.checked_sub(1) else { return 0 };
        let first = terms.period.saturating_sub(self.carry);
        mul_div_ceil(whole, terms.period, first, terms.count).min(LONGEST)
    }

    fn release(&mut self, terms: &Terms, tokens: u64) {
        self.used = self.used.saturating_sub(tokens).max(terms.quota.withheld);
        if self.used == terms.quota.withheld {
            self.carry = 0;
        }
    }
}

impl Meter for Tokens {
    fn advance(&mut self, terms: &Terms, since: Micros) {
        // An override with a longer period may have left more than a whole token's worth.
        let carry = if self.carry < terms.period { self.carry } else { 0 };
        let refilled;
        (refilled, self.carry) = mul_div(terms.now - since, terms.count, carry, terms.period);
        self.release(terms, refilled);
    }

    fn refit(&mut self, terms: &Terms, since: Micros, expires: Micros) -> bool {
        let fits = self.used <= terms.quota.capacity;
        // The limit changed at some unknown time since the last use, so the faster refill counts.
        let left = expires.saturating_sub(terms.now);
        let at_old_rate = mul_div_ceil(self.used, left, 0, expires.saturating_sub(since));
        self.used = self.used.min(terms.quota.capacity);
        self.advance(terms, since);
        if fits && at_old_rate < self.used {
            *self = Self { used: at_old_rate, carry: 0 };
        }
        fits
    }

    fn level(&self, _: &Terms) -> u64 {
        self.used
    }

    fn wait(&self, terms: &Terms, need: u64) -> Micros {
        self.refill_time(terms, self.used.saturating_sub(terms.quota.capacity - need))
    }

    /// The mark is when the charge will have refilled.
    fn charge(&mut self, terms: &Terms, amount: u64, _: Micros, _: u32) -> Micros {
        self.used = add(self.used, amount);
        terms.now.saturating_add(self.lasts(terms))
    }

    fn give_back(&mut self, terms: &Terms, amount: u64, mark: Micros, _: u32) {
        // What has refilled since is back already. Returning it again would cancel later charges.
        let not_refilled =
            mul_div_ceil(mark.saturating_sub(terms.now), terms.count, 0, terms.period);
        self.release(terms, amount.min(not_refilled));
    }

    fn lasts(&self, terms: &Terms) -> Micros {
        self.refill_time(terms, self.used.saturating_sub(terms.quota.withheld))
    }
}
