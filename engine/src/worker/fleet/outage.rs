//! Deciding without the quota service, by a rule's `on_outage`.

use penstock_protocol::{
    quota::{Quota, Settle, Step, Verdict},
    rules::{Algorithm, OnOutage},
};

use crate::{
    reply::Cause,
    time::{Micros, SECOND},
    worker::{
        Host, Worker,
        passage::{BucketRef, Charge, Place, State},
    },
};

impl<H: Host> Worker<H> {
    pub(super) fn charge_in_outage(&mut self, bucket: BucketRef, charge: &mut Charge, now: Micros) {
        self.stats.quota.decided_by_outage += 1;
        if let Some(answer) = self.refusals.recall(bucket, charge.demand.cost, now, true) {
            return charge.refuse_with(Cause::Limit, answer);
        }
        match bucket.rule.on_outage {
            OnOutage::Allow => charge.state = State::Closed,
            OnOutage::Deny => charge.refuse(Cause::Outage, Verdict::NotYet, SECOND),
            OnOutage::Share => {
                let mut take = self.take_step(bucket, charge);
                // A cost that the fleet's bucket could hold must not be too much for a share of it.
                let excess = take
                    .cost
                    .saturating_sub(share_of(&bucket.tier.quota, self.control.proxies).capacity);
                take.cost -= excess;
                let answer = self.apply(bucket, Place::Share, Step::Take(take), now);
                if excess > 0 && answer.verdict == Verdict::Granted {
                    let debt = Settle { owed: excess, holder: take.holder, ..Settle::default() };
                    self.apply(bucket, Place::Share, Step::Settle(debt), now);
                }
                self.accept(bucket, charge, Place::Share, answer, now);
            }
        }
    }
}

/// One proxy's part of a fleet limit. It bans nobody, as it may be smaller than what the client is due.
pub fn share_of(quota: &Quota, proxies: u32) -> Quota {
    let proxies = u64::from(proxies.max(1));
    let capacity = (quota.capacity / proxies).max(1);
    let share = Quota {
        counter: !quota.counter,
        edition: quota.edition ^ proxies as u16,
        capacity,
        ..Quota::default()
    };
    match quota.algorithm {
        Algorithm::Concurrency => {
            Quota { algorithm: Algorithm::Concurrency, count: capacity, ..share }
        }
        _ => Quota { count: quota.count, period: quota.period.saturating_mul(proxies), ..share },
    }
}
