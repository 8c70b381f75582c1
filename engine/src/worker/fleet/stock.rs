//! What one proxy knows of one fleet bucket: the tokens that it has leased, its own demand, and the
//! last refusal. All of a proxy's workers share it, through the table.

use penstock_protocol::{
    quota::{Answer, LeaseAsk, Quota, Take, Verdict},
    rules::Algorithm,
};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{
    algorithm::mul_div,
    time::{Micros, SECOND},
    worker::TICK,
};

/// A lease is at most what remains divided by this and by the number of proxies, so that leases
/// left where demand has gone tie up less than a fifth of a limit.
const CAUTION: u64 = 5;
/// The same for a renewal, which comes while a quarter of the last lease may be left.
const RENEWAL_CAUTION: u64 = 7;
/// Renewing a smaller lease ahead of need would take more calls than it saves waits.
const SMALLEST_RENEWED: u64 = 8;
/// A key that has been busy for only part of a lease life is expected to stay so, but asks for no more
/// than this many times what it has needed.
const MOST_GROWTH: u64 = 4;
/// A lease that was asked for and has not come by then is taken to be lost.
const ASK_LAPSES: Micros = SECOND / 4;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stock {
    /// The oldest first.
    leases: SmallVec<Lease, 2>,
    last_leased: u64,
    /// Tokens that this proxy needed in the current lease life, and in the one before.
    demand: [u64; 2],
    demand_since: Micros,
    asking_until: Micros,
    refusal: Option<Refusal>,
    /// What the service last said: what remained, and when the bucket would be whole again.
    remaining: u64,
    reset_at: Micros,
}

/// Tokens that the service has already charged.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub tokens: u64,
    pub until: Micros,
    pub mark: Micros,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Refusal {
    cost: u64,
    retry_at: Micros,
    /// Leases that come back can end it early, so the service is asked again from then on.
    held_until: Micros,
}

pub fn lease_life(quota: &Quota) -> Micros {
    (quota.period / 10).clamp(1, 5 * SECOND)
}

/// How long a proxy refuses without asking again. What comes free meanwhile must still be there
/// afterwards: a bucket must not fill up, and a sliding window loses what is left at its end.
fn hold(quota: &Quota) -> Micros {
    let longest = match quota.algorithm {
        Algorithm::SlidingWindow => quota.period / 200,
        Algorithm::FixedWindow => Micros::MAX,
        _ => refill_time(quota, quota.capacity) / 2,
    };
    longest.min(lease_life(quota)).min(SECOND)
}

/// How much longer more tokens take to come free. A fixed window frees them all at once.
fn refill_time(quota: &Quota, tokens: u64) -> Micros {
    match quota.algorithm {
        Algorithm::FixedWindow => 0,
        _ => mul_div(tokens, quota.period, 0, quota.count).0,
    }
}

fn has_windows(quota: &Quota) -> bool {
    matches!(quota.algorithm, Algorithm::FixedWindow | Algorithm::SlidingWindow)
}

impl Stock {
    /// Decides a new request. None: the service has to be asked. `in_outage`: it cannot be.
    pub fn spend(
        &mut self,
        quota: &Quota,
        cost: u64,
        in_outage: bool,
        now: Micros,
    ) -> Option<Answer> {
        let answer = self.decide(quota, cost, in_outage, now);
        // Leaving refusals out keeps a blocked client's flood from writing to shared data.
        if answer.is_none_or(|answer| answer.verdict == Verdict::Granted) {
            self.note_demand(quota, cost, now);
        }
        answer
    }

    /// As [`Self::spend`], for a request whose demand has been noted.
    pub fn decide(
        &mut self,
        quota: &Quota,
        cost: u64,
        in_outage: bool,
        now: Micros,
    ) -> Option<Answer> {
        self.spend_lease(cost, now).or_else(|| {
            let refusal = self.refusal.filter(|refusal| cost >= refusal.cost)?;
            let retry_at = refusal.retry_at.saturating_add(refill_time(quota, cost - refusal.cost));
            let wait = retry_at.max(refusal.held_until).saturating_sub(now);
            let until = if in_outage { refusal.retry_at } else { refusal.held_until };
            let answer =
                Answer { verdict: Verdict::NotYet, wait, reset: wait, ..Answer::default() };
            (now < until).then_some(answer)
        })
    }

    /// The oldest tokens go first, from several leases if need be, or each would strand its last few.
    pub fn spend_lease(&mut self, cost: u64, now: Micros) -> Option<Answer> {
        let left = self.tokens(now).checked_sub(cost)?;
        let mut owed = cost;
        let last = self.leases.iter_mut().filter(|lease| lease.until > now).find_map(|lease| {
            let spent = owed.min(lease.tokens);
            (lease.tokens, owed) = (lease.tokens - spent, owed - spent);
            (owed == 0).then_some(lease)
        })?;
        Some(Answer {
            mark: last.mark,
            remaining: self.remaining.saturating_add(left),
            reset: self.reset_at.saturating_sub(now),
            ..Answer::default()
        })
    }

    /// An ask for a busy key that is about to run out, or whose lease is about to lapse.
    pub fn renewal(&mut self, quota: &Quota, proxies: u32, now: Micros) -> Option<LeaseAsk> {
        let soon = now + lease_life(quota) / 4;
        // A lease taken just before a window ends would lapse with it.
        let lapses_soon = self.tokens(soon) == 0 && !(has_windows(quota) && self.reset_at <= soon);
        let is_due = self.last_leased >= SMALLEST_RENEWED
            && (self.tokens(now) <= self.last_leased / 4 || lapses_soon)
            && self.refusal.is_none_or(|refusal| now >= refusal.held_until);
        is_due.then(|| self.ask(quota, proxies, now))?
    }

    /// Whether the leases will outlast the next tick with time to spare.
    pub fn can_wait_a_tick(&self, quota: &Quota, now: Micros) -> bool {
        self.tokens(now + 2 * TICK) > self.expected(quota, 2 * TICK, now)
    }

    /// One ask for a lease is out at a time.
    pub fn ask(&mut self, quota: &Quota, proxies: u32, now: Micros) -> Option<LeaseAsk> {
        let is_overloaded = self.is_overloaded(quota, now);
        let mut want = self.demand[0].max(self.demand[1]);
        if !is_overloaded {
            let expected = self.expected(quota, lease_life(quota), now);
            want = expected.min(want.saturating_mul(MOST_GROWTH)).max(want);
        } else if has_windows(quota) && now < self.reset_at {
            // What is unspent at a window's end is lost to the others, so only what will surely be
            // needed by then is taken.
            want = want.min(want.saturating_mul(self.reset_at - now) / lease_life(quota) / 2);
        }
        if now < self.asking_until || want == 0 {
            return None;
        }
        self.asking_until = now + ASK_LAPSES;
        let caution = if self.tokens(now) > 0 { RENEWAL_CAUTION } else { CAUTION };
        let cautious = caution * u64::from(proxies.max(1));
        Some(LeaseAsk { want, divisor: if is_overloaded { 1 } else { cautious } })
    }

    /// Takes in the service's answer. Returns when the new lease, if any, lapses.
    pub fn receive(
        &mut self,
        quota: &Quota,
        take: &Take,
        answer: &Answer,
        sent_at: Micros,
        now: Micros,
    ) -> Option<Micros> {
        if take.lease.is_some() {
            (self.asking_until, self.last_leased) = (0, answer.leased);
        }
        (self.remaining, self.reset_at) = (answer.remaining, now.saturating_add(answer.reset));
        self.note_shortage(quota, take, answer, now);
        if answer.leased == 0 {
            return None;
        }
        // Counted from when the call left, so that a lease never outlives its window.
        let window_left = if has_windows(quota) { answer.reset } else { Micros::MAX };
        let until = sent_at + lease_life(quota).min(window_left);
        self.leases.retain(|lease| lease.tokens > 0);
        self.leases.push(Lease { tokens: answer.leased, until, mark: answer.mark });
        Some(until)
    }

    /// Puts tokens back into the lease that they came from. False: it is gone.
    pub fn put_back(&mut self, tokens: u64, mark: Micros, now: Micros) -> bool {
        let lease = self.leases.iter_mut().find(|lease| lease.mark == mark && lease.until > now);
        lease.map(|lease| lease.tokens += tokens).is_some()
    }

    /// Removes the leases that have lapsed by `instant`, and returns those that have tokens left.
    pub fn take_lapsed(&mut self, instant: Micros) -> SmallVec<Lease, 2> {
        let is_owed = |lease: &Lease| lease.until <= instant && lease.tokens > 0;
        let lapsed = self.leases.iter().copied().filter(is_owed).collect();
        self.leases.retain(|lease| lease.until > instant);
        lapsed
    }

    /// Until when it is worth keeping.
    pub fn expires(&self, quota: &Quota, now: Micros) -> Micros {
        let refused_until = self.refusal.map_or(0, |refusal| refusal.retry_at);
        refused_until.max(now + 2 * lease_life(quota) + SECOND)
    }

    pub fn is_precious(&self) -> bool {
        !self.leases.is_empty() || self.refusal.is_some()
    }

    fn tokens(&self, at: Micros) -> u64 {
        let live = self.leases.iter().filter(|lease| lease.until > at);
        live.fold(0, |sum, lease| sum.saturating_add(lease.tokens))
    }

    /// The demand in the coming `span`, at the higher of the rates in this lease life and the last.
    fn expected(&self, quota: &Quota, span: Micros, now: Micros) -> u64 {
        let ([current, last], life) = (self.demand, lease_life(quota));
        // The first requests of a lease life say little where there is a whole one to go by.
        let observed =
            now.saturating_sub(self.demand_since).max(if last > 0 { life / 4 } else { 0 });
        mul_div(current, span, 0, observed).0.max(mul_div(last, span, 0, life).0)
    }

    /// Whether tokens are being taken as fast as they trickle in. A cautious share of so few, or
    /// asking again at the next one's time, would then be a call for each request.
    fn is_overloaded(&self, quota: &Quota, now: Micros) -> bool {
        quota.algorithm != Algorithm::FixedWindow
            && self.refusal.is_some_and(|refusal| now < refusal.held_until + lease_life(quota))
    }

    fn note_shortage(&mut self, quota: &Quota, take: &Take, answer: &Answer, now: Micros) {
        let cost = take.cost.max(1);
        // A request that may wait needs its own turn, so it cannot be refused from memory early.
        let holds_back = take.max_delay == 0 && self.is_overloaded(quota, now);
        let hold_ends = now + hold(quota);
        if answer.verdict != Verdict::Granted {
            let retry_at = now.saturating_add(answer.wait);
            let held_until = if holds_back { hold_ends } else { hold_ends.min(retry_at) };
            self.refusal = Some(Refusal { cost, retry_at, held_until });
        } else if holds_back && answer.remaining < cost {
            let spare = refill_time(quota, quota.capacity.saturating_sub(cost));
            let retry_at = if has_windows(quota) { 0 } else { self.reset_at.saturating_sub(spare) };
            self.refusal =
                Some(Refusal { cost, retry_at: retry_at.max(hold_ends), held_until: hold_ends });
        } else if let Some(refusal) = self.refusal.as_mut().filter(|refusal| cost >= refusal.cost) {
            // Leases have come back, so an outage must not bring the refusal back.
            refusal.retry_at = refusal.retry_at.min(now);
        }
    }

    fn note_demand(&mut self, quota: &Quota, cost: u64, now: Micros) {
        match now.saturating_sub(self.demand_since) / lease_life(quota) {
            0 => {}
            1 => (self.demand, self.demand_since) = ([0, self.demand[0]], now),
            _ => (self.demand, self.demand_since) = ([0, 0], now),
        }
        self.demand[0] = self.demand[0].saturating_add(cost);
    }
}
