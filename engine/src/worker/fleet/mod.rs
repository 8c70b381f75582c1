//! Fleet rules: one count for all proxies, kept by the quota service.
//!
//! A request is decided here if it can be: from a lease, from a remembered refusal or, while the
//! breaker is open, by the rule's `on_outage`. Otherwise it pauses for a batched call.

mod breaker;
mod calls;
mod lease;
mod outage;
mod replies;
mod sightings;
mod stock;
mod waits;

use std::collections::{BTreeMap, VecDeque};

use penstock_protocol::quota::{Answer, Settle, Step, Verdict};

use self::{
    breaker::Breaker,
    calls::{InFlight, Pending, Waiter},
    sightings::Sightings,
};
pub use self::{lease::is_leased, outage::share_of};
use super::{
    Host, StreamId, Worker,
    passage::{BucketRef, Charge, KeptBucket, Place, State},
};
use crate::{reply::Cause, table::Address, time::Micros};

/// The most asks that wait on one worker. Past it, `on_outage` applies.
const MAX_QUEUED: usize = 50_000;

#[derive(Default)]
pub struct Fleet {
    queue: VecDeque<Pending>,
    in_flight: Option<InFlight>,
    breaker: Breaker,
    /// The leases that this worker obtained, by when to give back what is left of them.
    leases: BTreeMap<(Micros, Address), KeptBucket>,
    sightings: Sightings,
    /// The server's secret did not come in time, so requests have stopped waiting for it.
    lacks_secret: bool,
    /// Paces the asks that are only for a refusal's wait.
    peeked_until: Micros,
    scratch: Vec<u8>,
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
        let is_out = self.is_out_of_reach();
        if is_leased(bucket, charge.demand.cost)
            && let Some(answer) = self.spend_stock(bucket, charge, is_out, now)
        {
            self.accept_from_stock(bucket, charge, answer, now);
        } else if is_out {
            self.charge_in_outage(bucket, charge, now);
        }
    }

    /// `position` is the charge's in the stream's passage.
    pub(super) fn ask_service(
        &mut self,
        bucket: BucketRef,
        charge: &mut Charge,
        (stream, position): (StreamId, usize),
        now: Micros,
    ) {
        charge.state = State::Asked;
        let step = Step::Take(self.take_step(bucket, charge));
        let waiter = Waiter { stream, position, since: now, has_stock: charge.has_stock };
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
                self.return_leases(bucket, now, now);
            }
        }
    }

    fn is_out_of_reach(&self) -> bool {
        self.fleet.breaker.is_open()
            || (self.fleet.lacks_secret && self.control.secret.is_none())
            || self.fleet.queue.len() >= MAX_QUEUED
    }

    fn accept_from_stock(
        &mut self,
        bucket: BucketRef,
        charge: &mut Charge,
        answer: Answer,
        now: Micros,
    ) {
        self.stats.quota.decided_locally += 1;
        self.accept(bucket, charge, Place::Lease, answer, now);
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
}
