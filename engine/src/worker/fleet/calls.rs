//! Quota calls. One is under way at a time, and whatever has gathered meanwhile goes in the next.
//! A call is never retried: a lost reply can only charge too much.

use std::collections::VecDeque;

use penstock_protocol::{
    config::DEFAULT_QUOTA_TIMEOUT,
    quota::{self, Ask, Quota, Step},
};

use crate::{
    time::Micros,
    worker::{
        Call, CallKind, Effect, Host, Map, StreamId, Worker,
        passage::{KeptBucket, Passage, Stage, State},
    },
};

/// Small enough for the store to answer well within the timeout.
const MOST_ASKS: usize = 1_024;

pub struct Pending {
    pub bucket: KeptBucket,
    pub step: Step,
    pub waiter: Option<Waiter>,
}

/// A request that waits for an answer.
#[derive(Clone, Copy)]
pub struct Waiter {
    pub stream: StreamId,
    /// Of the charge, in the stream's passage.
    pub position: usize,
    pub since: Micros,
    pub has_stock: bool,
}

pub struct InFlight {
    pub asks: Vec<Pending>,
    pub sent_at: Micros,
}

impl<H: Host> Worker<H> {
    pub(in crate::worker) fn send_quota_call(&mut self, now: Micros) {
        if self.fleet.in_flight.is_some() {
            return;
        }
        // Without the server's secret, keys would not be the ones that other proxies count under.
        let Some(secret) = self.control.secret else {
            self.fleet.lacks_secret |= self.give_up_on_overdue(now);
            return;
        };
        let asks =
            if self.fleet.breaker.is_open() { self.probe(now) } else { self.next_batch(now) };
        let Some(admin) = self.admin.as_ref().filter(|_| !asks.is_empty()) else { return };

        let mut call = quota::Call { quotas: Vec::new(), asks: Vec::with_capacity(asks.len()) };
        let mut positions = Map::<*const Quota, u32>::default();
        for (bucket, step) in asks.iter().filter_map(|ask| Some((ask.bucket.get()?, ask.step))) {
            let position = *positions.entry(&bucket.tier.quota).or_insert_with(|| {
                call.quotas.push(bucket.tier.quota.clone());
                call.quotas.len() as u32 - 1
            });
            call.asks.push(Ask(position, bucket.key.seal(secret), step));
        }
        self.effects.push_back(Effect::Call(Call {
            kind: CallKind::Quota,
            cluster: admin.quota_cluster.as_ref().unwrap_or(&admin.cluster).clone(),
            path: quota::PATH,
            token: admin.token.clone().unwrap_or_default(),
            body: serde_json::to_vec(&call).unwrap_or_default(),
            timeout: self.quota_timeout(),
        }));
        self.fleet.in_flight = Some(InFlight { asks, sent_at: now });
    }

    fn next_batch(&mut self, now: Micros) -> Vec<Pending> {
        let mut asks = Vec::with_capacity(self.fleet.queue.len().min(MOST_ASKS));
        // Slots come first: their counts are as of now, before this batch's takes.
        while asks.len() < MOST_ASKS
            && let Some((bucket, slots)) = self.held_slots.pop_unreported()
        {
            asks.push(Pending {
                bucket,
                step: Step::Hold { holder: self.id, slots },
                waiter: None,
            });
        }
        while asks.len() < MOST_ASKS
            && let Some(mut ask) = self.fleet.queue.pop_front()
        {
            if self.prepare(&mut ask, now) {
                asks.push(ask);
            }
        }
        // A service that answers, but too slowly for the traffic, must not add ever longer waits.
        self.give_up_on_overdue(now);
        asks
    }

    /// False: the ask is no longer needed.
    fn prepare(&mut self, ask: &mut Pending, now: Micros) -> bool {
        let (Some(waiter), Some(bucket), Step::Take(take)) =
            (ask.waiter, ask.bucket.get(), &mut ask.step)
        else {
            return true;
        };
        let has_left = |passage: &Passage| passage.has_ended && passage.stage != Stage::Admitted;
        if self.passages.get(&waiter.stream).is_some_and(has_left) {
            self.deliver(waiter, now, |_, charge| charge.state = State::Open);
            return false;
        }
        if waiter.has_stock {
            match self.decide_or_ask(bucket, take.cost, now) {
                Err(lease) => take.lease = lease,
                Ok(answer) => {
                    self.deliver(waiter, now, |worker, charge| {
                        worker.accept_from_stock(bucket, charge, answer, now);
                    });
                    return false;
                }
            }
        }
        true
    }

    /// Decides by `on_outage` the requests that have waited a whole timeout to be sent. Returns
    /// whether there were any.
    fn give_up_on_overdue(&mut self, now: Micros) -> bool {
        let timeout = self.quota_timeout();
        let is_overdue = |waiter: Waiter| now.saturating_sub(waiter.since) >= timeout;
        if !self.fleet.queue.iter().find_map(|ask| ask.waiter).is_some_and(is_overdue) {
            return false;
        }
        let overdue: VecDeque<_>;
        (overdue, self.fleet.queue) = (std::mem::take(&mut self.fleet.queue).into_iter())
            .partition(|ask| ask.waiter.is_some_and(is_overdue));
        overdue.iter().for_each(|ask| self.decide_by_outage(ask, now));
        true
    }

    /// Decides all that still waits by `on_outage`, and looks now and then whether the store is back.
    fn probe(&mut self, now: Micros) -> Vec<Pending> {
        while let Some(ask) = self.fleet.queue.pop_front() {
            self.decide_by_outage(&ask, now);
        }
        while self.held_slots.pop_unreported().is_some() {}
        let probe = self.fleet.breaker.due_probe(now);
        probe
            .map(|bucket| Pending { bucket, step: Step::Peek(1), waiter: None })
            .into_iter()
            .collect()
    }

    fn quota_timeout(&self) -> Micros {
        let stated = self.admin.as_ref().and_then(|admin| admin.quota_timeout);
        stated.unwrap_or(DEFAULT_QUOTA_TIMEOUT).as_micros()
    }
}
