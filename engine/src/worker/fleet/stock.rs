//! What one proxy knows of one fleet bucket: the tokens that it has leased, its own demand, and the
//! last refusal. All of a proxy's workers share it, through the table.

use penstock_protocol::{
    quota::{Answer, LeaseAsk, Quota, Verdict},
    rules::Algorithm,
};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::time::{Micros, SECOND};

/// A lease is at most what remains divided by this and by the number of proxies.
const CAUTION: u64 = 5;
/// A lease that was asked for and has not come by then is taken to be lost.
const ASK_LAPSES: Micros = SECOND / 4;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stock {
    edition: u16,
    /// The oldest first.
    leases: SmallVec<[Lease; 2]>,
    /// The size of the last lease.
    last_leased: u64,
    /// Tokens asked of this proxy in the current lease life, and in the one before.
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
    is_ban: bool,
    retry_at: Micros,
    /// Leases that come back can end it early, so the service is asked again from then on.
    held_until: Micros,
}

pub fn lease_life(quota: &Quota) -> Micros {
    (quota.period / 10).clamp(1, 5 * SECOND)
}

fn hold(quota: &Quota) -> Micros {
    let refill =
        u128::from(quota.capacity) * u128::from(quota.period) / u128::from(quota.count.max(1));
    lease_life(quota).min(SECOND).min((refill / 2).try_into().unwrap_or(SECOND))
}

fn is_bucket(quota: &Quota) -> bool {
    matches!(quota.algorithm, Algorithm::TokenBucket | Algorithm::LeakyBucket)
}

impl Stock {
    /// Under a changed limit, leases are only good for giving back, and refusals are void.
    pub fn fit(&mut self, quota: &Quota) {
        if std::mem::replace(&mut self.edition, quota.edition) != quota.edition {
            self.leases.iter_mut().for_each(|lease| lease.until = 0);
            self.refusal = None;
        }
    }

    /// None: the service has to be asked. `in_outage`: it cannot be.
    pub fn spend(
        &mut self,
        quota: &Quota,
        cost: u64,
        in_outage: bool,
        now: Micros,
    ) -> Option<Answer> {
        self.note_demand(quota, cost, now);
        if let Some(lease) =
            self.leases.iter_mut().find(|lease| lease.until > now && lease.tokens >= cost)
        {
            lease.tokens -= cost;
            let (mark, reset) = (lease.mark, self.reset_at.saturating_sub(now));
            return Some(Answer {
                remaining: self.remaining + self.tokens(now),
                reset,
                mark,
                ..Answer::default()
            });
        }
        let refusal = self.refusal.filter(|refusal| {
            cost >= refusal.cost
                && now < if in_outage { refusal.retry_at } else { refusal.held_until }
        })?;
        let wait = refusal.retry_at.max(refusal.held_until) - now;
        let verdict = if refusal.is_ban { Verdict::Banned } else { Verdict::NotYet };
        Some(Answer { verdict, wait, reset: wait, ..Answer::default() })
    }

    /// Whether a busy key is about to run out, or its lease about to lapse.
    pub fn needs_renewal(&self, quota: &Quota, now: Micros) -> bool {
        let soon = now + lease_life(quota) / 4;
        let is_low = self.tokens(now) <= self.last_leased / 4
            || (is_bucket(quota) && self.tokens(soon) == 0);
        let is_held = self.refusal.is_some_and(|refusal| now < refusal.held_until);
        self.last_leased >= 8 && is_low && !is_held && now >= self.asking_until
    }

    /// One ask for a lease is out at a time; the others want none.
    pub fn ask(&mut self, quota: &Quota, proxies: u32, now: Micros) -> LeaseAsk {
        let was_refused =
            self.refusal.is_some_and(|refusal| now < refusal.held_until + lease_life(quota));
        // Under overload a bucket never has much in it, so a cautious share would be a call per token.
        let divisor =
            if was_refused && is_bucket(quota) { 1 } else { CAUTION * u64::from(proxies.max(1)) };
        let demand = self.demand[0].max(self.demand[1]);
        let want = if now < self.asking_until || demand <= 1 { 0 } else { demand };
        if want > 0 {
            self.asking_until = now + ASK_LAPSES;
        }
        LeaseAsk { want, divisor }
    }

    /// Takes in the service's answer. Returns when the new lease, if any, lapses.
    pub fn receive(
        &mut self,
        quota: &Quota,
        cost: u64,
        answer: &Answer,
        max_delay: Micros,
        sent_at: Micros,
        now: Micros,
    ) -> Option<Micros> {
        self.asking_until = 0;
        (self.remaining, self.reset_at) = (answer.remaining, now.saturating_add(answer.reset));
        let held_until = now + hold(quota);
        if answer.verdict != Verdict::Granted {
            let retry_at = now.saturating_add(answer.wait);
            let held_until = held_until.min(retry_at.saturating_sub(max_delay));
            self.refusal = Some(Refusal {
                cost,
                is_ban: answer.verdict == Verdict::Banned,
                retry_at,
                held_until,
            });
        } else if answer.remaining == 0
            && self.refusal.is_some()
            && is_bucket(quota)
            && max_delay == 0
        {
            self.refusal =
                Some(Refusal { cost: 0, is_ban: false, retry_at: held_until, held_until });
        }
        if answer.leased == 0 {
            return None;
        }
        // Counted from when the call left, so that a lease never outlives its window.
        let window_left = if is_bucket(quota) { Micros::MAX } else { answer.reset };
        let until = sent_at + lease_life(quota).min(window_left);
        self.last_leased = answer.leased;
        self.leases.push(Lease { tokens: answer.leased, until, mark: answer.mark });
        Some(until)
    }

    /// Puts tokens back into the lease that they came from. False: it has lapsed.
    pub fn put_back(&mut self, tokens: u64, mark: Micros, now: Micros) -> bool {
        let lease = self.leases.iter_mut().find(|lease| lease.mark == mark && lease.until > now);
        lease.map(|lease| lease.tokens += tokens).is_some()
    }

    pub fn take_lapsed(&mut self, now: Micros) -> SmallVec<[Lease; 2]> {
        let lapsed = self
            .leases
            .iter()
            .filter(|lease| lease.until <= now && lease.tokens > 0)
            .copied()
            .collect();
        self.leases.retain(|lease| lease.until > now);
        lapsed
    }

    /// Until when it is worth keeping.
    pub fn expires(&self, quota: &Quota, now: Micros) -> Micros {
        (now + 2 * lease_life(quota) + SECOND)
            .max(self.refusal.map_or(0, |refusal| refusal.retry_at))
    }

    pub fn is_precious(&self) -> bool {
        !self.leases.is_empty() || self.refusal.is_some()
    }

    fn tokens(&self, at: Micros) -> u64 {
        self.leases.iter().filter(|lease| lease.until > at).map(|lease| lease.tokens).sum()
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
