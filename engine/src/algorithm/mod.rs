//! The rate-limiting algorithms, as pure steps from a bucket's old state to its new one.
//!
//! Each algorithm is a [`Meter`]. [`apply`] builds everything that they share from its few
//! operations: reserved turns, leases, settling, bans and changed limits. All arithmetic is on
//! whole numbers. The quota service's Lua script mirrors this module.

mod bucket;
mod frame;
mod log;
mod slots;
mod tokens;
mod unsettled;
mod window;

use penstock_protocol::{
    quota::{Answer, Quota, Settle, Step, Take, Verdict},
    rules::{Algorithm, MAX_COUNT},
    sync::Balance,
};

pub use self::{
    bucket::Bucket,
    frame::{Frame, WallClock},
    slots::SLOT_LIFE,
    unsettled::round_length,
};
use crate::time::{LONGEST, MILLISECOND, Micros};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Applied {
    pub answer: Answer,
    pub change: Change,
}

/// What the store has to do with the bucket.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    None,
    Store(Bucket),
    Remove,
}

/// Applies one step to a key's bucket. A missing or expired bucket is an unused one.
pub fn apply(stored: Option<Bucket>, quota: &Quota, frame: &Frame, step: Step) -> Applied {
    let existed = stored.is_some();
    // A step that follows up a charge may carry the limit of that time, which must not come back.
    let may_refit = matches!(step, Step::Peek(_) | Step::Take(_));
    let (mut open, refitted) = Open::new(stored, quota, frame, may_refit);
    let (mut answer, changed) = match step {
        Step::Peek(cost) => (open.peek(cost, 0), false),
        Step::Take(take) => {
            let (answer, changed) = open.take(&take);
            (answer, changed || refitted)
        }
        Step::Settle(settle) => (open.settle(&settle), true),
        Step::Hold { holder, slots } => (open.hold(holder, slots), true),
        Step::Reset => {
            open = Open::new(None, quota, frame, true).0;
            (Answer::default(), true)
        }
    };

    let Open { mut bucket, terms, ban_left, forgotten_in } = open;
    let is_foreign = bucket.edition != quota.edition;
    let meter = bucket.usage.meter();
    let lasts = meter.lasts(&terms).min(LONGEST);
    if ban_left == 0 {
        answer.remaining = quota.capacity.saturating_sub(meter.level(&terms));
    }
    answer.reset = meter.window_left(&terms).unwrap_or(lasts).max(ban_left);

    let kept = if is_foreign { forgotten_in } else { ban_left };
    let life = lasts.max(kept).max(bucket.unsettled.lasts(&terms)).min(LONGEST);
    let change = if changed && life > 0 {
        bucket.expires = terms.now.saturating_add(life);
        Change::Store(bucket)
    } else if changed && existed {
        Change::Remove
    } else {
        Change::None
    };
    Applied { answer, change }
}

/// What a key has left, from the answer to a peek.
pub fn balance(quota: &Quota, peeked: &Answer) -> Balance {
    let is_unused = peeked.remaining == quota.capacity;
    Balance {
        id: 0,
        capacity: quota.capacity,
        remaining: peeked.remaining,
        full_in_ms: if is_unused { 0 } else { peeked.reset.div_ceil(MILLISECOND) },
        banned_for_ms: if peeked.verdict == Verdict::Banned {
            peeked.wait.div_ceil(MILLISECOND)
        } else {
            0
        },
    }
}

/// One algorithm's state. Every method but `advance` and `refit` takes it to be up to date.
trait Meter {
    /// Lets the time since the last change pass.
    fn advance(&mut self, terms: &Terms, since: Micros);
    /// Carries what was used over to a changed limit, and lets the time pass. `expires` is when the
    /// bucket would have emptied under the old limit. Returns whether all of it fitted.
    fn refit(&mut self, terms: &Terms, since: Micros, expires: Micros) -> bool;
    /// How much of the capacity is in use. Debt and reserved turns take it past the capacity.
    fn level(&self, terms: &Terms) -> u64;
    /// Until `need`, which is within the capacity, fits.
    fn wait(&self, terms: &Terms, need: u64) -> Micros;
    /// Charges whether or not it fits, with effect from `turn`. Returns the charge's mark.
    fn charge(&mut self, terms: &Terms, amount: u64, turn: Micros, holder: u32) -> Micros;
    fn give_back(&mut self, terms: &Terms, amount: u64, mark: Micros, holder: u32);
    /// Until nothing is left to remember.
    fn lasts(&self, terms: &Terms) -> Micros;
    fn window_left(&self, _terms: &Terms) -> Option<Micros> {
        None
    }
    /// Whether `wait` is a promise, so that a turn can be reserved.
    fn can_reserve(&self) -> bool {
        true
    }
}

/// A quota at one instant, with divisors that are never zero.
struct Terms<'a> {
    now: Micros,
    count: u64,
    period: Micros,
    quota: &'a Quota,
    frame: &'a Frame,
}

/// A bucket brought up to the present.
struct Open<'a> {
    bucket: Bucket,
    terms: Terms<'a>,
    ban_left: Micros,
    /// No wait is longer than this: the store forgets the bucket then. It matters where overrides
    /// put one bucket under several limits.
    forgotten_in: Micros,
}

impl<'a> Open<'a> {
    /// Also says whether the bucket was carried over to a changed limit, and is worth storing for
    /// that alone. One that had to be capped is not: while a raised limit spreads, the workers that
    /// still have the old one would keep erasing what the others admit.
    fn new(
        stored: Option<Bucket>,
        quota: &'a Quota,
        frame: &'a Frame,
        may_refit: bool,
    ) -> (Self, bool) {
        let stored = stored.filter(|bucket| bucket.expires > frame.now);
        // Time passes for a bucket only under its own limit, so another limit's settle is backdated.
        let is_backdated = !may_refit
            && quota.algorithm != Algorithm::Concurrency
            && stored.as_ref().is_some_and(|bucket| bucket.edition != quota.edition);
        let present = if is_backdated { 0 } else { frame.now };
        let now = stored.as_ref().map_or(present, |bucket| bucket.stamp.max(present));
        let terms =
            Terms { now, count: quota.count.max(1), period: quota.period.max(1), quota, frame };
        let mut forgotten_in = LONGEST;
        let mut refitted = false;
        let mut bucket = match stored {
            None => Bucket::unused(&terms),
            Some(mut bucket) => {
                if may_refit && bucket.edition != quota.edition {
                    refitted = bucket.usage.meter().refit(&terms, bucket.stamp, bucket.expires);
                    bucket.edition = quota.edition;
                } else if !is_backdated {
                    bucket.usage.meter().advance(&terms, bucket.stamp);
                }
                if !refitted {
                    forgotten_in = bucket.expires.saturating_sub(now).min(LONGEST);
                }
                bucket
            }
        };
        bucket.unsettled.advance(&terms, bucket.stamp);
        bucket.stamp = now;
        let ban_ends = bucket.banned_at.map_or(0, |since| since.saturating_add(quota.ban));
        let ban_left = ban_ends.saturating_sub(now).min(forgotten_in);
        if ban_left == 0 && bucket.edition == quota.edition {
            bucket.banned_at = None;
        }
        (Self { bucket, terms, ban_left, forgotten_in }, refitted)
    }

    fn peek(&mut self, cost: u64, max_delay: Micros) -> Answer {
        // A request that costs nothing up front still needs a bucket that is not empty.
        let need = cost.max(1);
        if need > self.terms.quota.capacity {
            return Answer { verdict: Verdict::Never, ..Answer::default() };
        }
        let meter = self.bucket.usage.meter();
        let wait = meter.wait(&self.terms, need).min(self.forgotten_in);
        let too_long_by = wait.saturating_sub(if meter.can_reserve() { max_delay } else { 0 });
        let (verdict, wait) = if self.ban_left > 0 {
            (Verdict::Banned, too_long_by.max(self.ban_left))
        } else if too_long_by > 0 {
            (Verdict::NotYet, too_long_by)
        } else {
            (Verdict::Granted, wait)
        };
        Answer { verdict, wait, ..Answer::default() }
    }

    /// Also says whether the bucket changed.
    fn take(&mut self, take: &Take) -> (Answer, bool) {
        let mut answer = self.peek(take.cost, take.max_delay);
        let (terms, quota) = (&self.terms, self.terms.quota);
        let meter = self.bucket.usage.meter();
        match answer.verdict {
            Verdict::Granted => {
                if let Some(lease) = take.lease.filter(|_| answer.wait == 0) {
                    let used = meter.level(terms).saturating_add(take.cost);
                    let spare = quota.capacity.saturating_sub(used);
                    let leased = lease.want.min(spare / lease.divisor.max(1));
                    // Too few for another such request would only be missed elsewhere.
                    answer.leased = if leased < take.cost { 0 } else { leased };
                }
                let turn = terms.now.saturating_add(answer.wait);
                answer.mark = meter.charge(terms, take.cost + answer.leased, turn, take.holder);
                if take.unsettled {
                    answer.round = self.bucket.unsettled.add(terms, take.cost);
                }
                (answer, true)
            }
            Verdict::NotYet if quota.ban > 0 => {
                let settled = meter.level(terms).saturating_sub(self.bucket.unsettled.total());
                let is_over = settled > quota.capacity - take.cost.max(1);
                if is_over {
                    self.bucket.banned_at = Some(terms.now);
                    self.ban_left = quota.ban.min(LONGEST);
                    answer.verdict = Verdict::Banned;
                    answer.wait = answer.wait.max(self.ban_left);
                }
                (answer, is_over)
            }
            Verdict::NotYet | Verdict::Banned | Verdict::Never => (answer, false),
        }
    }

    fn settle(&mut self, settle: &Settle) -> Answer {
        let (meter, terms) = (self.bucket.usage.meter(), &self.terms);
        if settle.owed > settle.charged {
            meter.charge(terms, settle.owed - settle.charged, terms.now, settle.holder);
        } else {
            meter.give_back(terms, settle.charged - settle.owed, settle.mark, settle.holder);
        }
        if let Some(round) = settle.round {
            self.bucket.unsettled.settle(terms, settle.charged, round);
        }
        Answer::default()
    }

    fn hold(&mut self, holder: u32, slots: u64) -> Answer {
        if let bucket::Usage::Slots(held) = &mut self.bucket.usage {
            held.set(&self.terms, holder, slots);
        }
        Answer::default()
    }
}

/// Amounts stop at [`MAX_COUNT`], debt included.
fn add(amount: u64, more: u64) -> u64 {
    amount.saturating_add(more).min(MAX_COUNT)
}

/// The quotient and remainder of `(a × b + plus) / divisor`. The quotient saturates.
pub(crate) fn mul_div(a: u64, b: u64, plus: u64, divisor: u64) -> (u64, u64) {
    let divisor = divisor.max(1);
    // wasm has no 128-bit instructions, and ordinary limits do not need them.
    if a.leading_zeros() + b.leading_zeros() > 64 && plus < 1 << 63 {
        let total = a * b + plus;
        return (total / divisor, total % divisor);
    }
    let total = u128::from(a) * u128::from(b) + u128::from(plus);
    let quotient = u64::try_from(total / u128::from(divisor)).unwrap_or(u64::MAX);
    (quotient, (total % u128::from(divisor)) as u64)
}

/// `(a × b + plus) / divisor`, rounded up.
fn mul_div_ceil(a: u64, b: u64, plus: u64, divisor: u64) -> u64 {
    let (quotient, remainder) = mul_div(a, b, plus, divisor);
    quotient.saturating_add(u64::from(remainder > 0))
}
