//! Fleet rules: one count for all proxies, kept by the quota service.
//!
//! A request is decided here if it can be: from a lease, from a remembered refusal or, while the
//! breaker is open, by the rule's `on_outage`. Otherwise it pauses for a batched call.

mod breaker;
mod calls;
mod lease;
mod stock;

use std::collections::{BTreeMap, VecDeque};

use penstock_protocol::{
    quota::{Quota, Settle, Step, Verdict},
    rules::{Algorithm, OnOutage},
};

pub use self::lease::is_leased;
use self::{
    breaker::Breaker,
    calls::{InFlight, Pending},
};
use super::{
    Host, StreamId, Worker,
    passage::{BucketRef, Charge, KeptBucket, Place, State},
};
use crate::{
    reply::Cause,
    table::Address,
    time::{Micros, SECOND},
};

/// The most asks that wait on one worker. Past it, `on_outage` applies.
const MAX_QUEUED: usize = 50_000;

#[derive(Default)]
pub struct Fleet {
    queue: VecDeque<Pending>,
    in_flight: Option<InFlight>,
    breaker: Breaker,
    /// The leases that this worker obtained, by when to give back what is left of them.
    leases: BTreeMap<(Micros, Address), KeptBucket>,
}

impl Fleet {
    pub fn is_breaker_open(&self) -> bool {
        self.breaker.is_open()
    }
}

impl<H: Host> Worker<H> {
    /// Leaves the charge open if only the quota service can decide.
    pub(super) fn charge_fleet_locally(
        &mut self,
        bucket: BucketRef,
        charge: &mut Charge,
        now: Micros,
    ) {
        if charge.demand.cost.max(1) > bucket.tier.quota.capacity {
            self.stats.quota.decided_locally += 1;
            return charge.refuse(Cause::Limit, Verdict::Never, 0);
        }
        if self.control.secret.is_none() {
            self.follow_control(now);
        }
        // Without the server's secret, keys would not be the ones that other proxies count under.
        let is_out = self.fleet.breaker.is_open()
            || self.control.secret.is_none()
            || self.fleet.queue.len() >= MAX_QUEUED;
        if is_leased(bucket, charge.demand.cost)
            && let Some(answer) = self.spend_stock(bucket, charge.demand.cost, is_out, now)
        {
            self.stats.quota.decided_locally += 1;
            self.accept(bucket, charge, Place::Lease, answer, now);
        } else if is_out {
            self.charge_in_outage(bucket, charge, now);
        }
    }

    /// `waiter` is the stream, and the charge's position in its passage.
    pub(super) fn ask_service(
        &mut self,
        bucket: BucketRef,
        charge: &mut Charge,
        waiter: (StreamId, usize),
    ) {
        charge.state = State::Asked;
        let step = Step::Take(self.take_step(bucket, charge));
        self.enqueue(Pending { bucket: bucket.keep(), step, waiter: Some(waiter) });
    }

    pub(super) fn settle_fleet(
        &mut self,
        bucket: BucketRef,
        place: Place,
        settle: Settle,
        now: Micros,
    ) {
        let is_restocked = place == Place::Lease
            && settle.owed < settle.charged
            && self.restock(bucket, settle.charged - settle.owed, settle.mark, now);
        if !is_restocked {
            self.tell_service(bucket, Step::Settle(settle));
        }
    }

    pub(super) fn fleet_on_tick(&mut self, now: Micros) {
        while let Some(entry) = self.fleet.leases.first_entry().filter(|entry| entry.key().0 <= now)
        {
            if let Some(bucket) = entry.remove().get() {
                self.return_lapsed_leases(bucket, now);
            }
        }
    }

    /// Sends a step that no request waits for. In an outage it is dropped.
    fn tell_service(&mut self, bucket: BucketRef, step: Step) {
        if !self.fleet.breaker.is_open() && self.fleet.queue.len() < MAX_QUEUED {
            self.enqueue(Pending { bucket: bucket.keep(), step, waiter: None });
        }
    }

    fn enqueue(&mut self, pending: Pending) {
        self.fleet.queue.push_back(pending);
        // The result of a call under way sends the next one.
        if self.fleet.in_flight.is_none() {
            self.ask_for_wake();
        }
    }

    fn charge_in_outage(&mut self, bucket: BucketRef, charge: &mut Charge, now: Micros) {
        self.stats.quota.decided_by_outage += 1;
        if let Some(answer) = self.refusals.recall(bucket, charge.demand.cost, now, true) {
            (charge.state, charge.answer) = (State::Refused(Cause::Limit), Some(answer));
            return;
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
