//! Leases: tokens that the quota service has already charged, spent from shared data with no call.

use penstock_protocol::{
    quota::{Answer, LeaseAsk, Settle, Step, Take, Verdict},
    rules::Algorithm,
};

use super::{
    calls::Pending,
    stock::{Stock, lease_life},
};
use crate::{
    key::KeyHash,
    shared::MAX_SWAPS,
    table::{Address, Entry, Rank},
    time::Micros,
    worker::{
        Host, Worker,
        passage::{BucketRef, Charge},
    },
};

/// With a limit or burst up to this, a few stranded tokens would be noticed.
const LARGEST_UNLEASED: u64 = 100;
const STOCK: u8 = 1;

/// Tokens stranded in a lease can refuse a client just short of its limit, which must never ban it.
pub fn is_leased(bucket: BucketRef, cost: u64) -> bool {
    let (rule, quota) = (bucket.rule, &bucket.tier.quota);
    rule.is_fleet
        && !rule.is_exact
        && quota.ban == 0
        && !matches!(quota.algorithm, Algorithm::SlidingLog | Algorithm::Concurrency)
        && cost > 0
        && quota.count.min(quota.capacity) > LARGEST_UNLEASED
}

/// What to do where a key has no stock.
#[derive(Clone, Copy, PartialEq)]
enum IfAbsent {
    Create,
    Skip,
}

impl<H: Host> Worker<H> {
    /// Decides a charge from the proxy's stock, if it can, and notes whether the key has one.
    pub(super) fn spend_stock(
        &mut self,
        bucket: BucketRef,
        charge: &mut Charge,
        in_outage: bool,
        now: Micros,
    ) -> Option<Answer> {
        let (quota, cost, proxies) = (&bucket.tier.quota, charge.demand.cost, self.control.proxies);
        let sighting = bucket.key.0 as u64 ^ quota.counter;
        let is_repeat = self.fleet.sightings.note(sighting, lease_life(quota), now);
        let if_absent = if is_repeat && !in_outage { IfAbsent::Create } else { IfAbsent::Skip };
        let (answer, renewal) = self.change_stock(bucket, if_absent, now, |stock, now| {
            let answer = stock.spend(quota, cost, in_outage, now);
            let is_spent = answer.is_some_and(|answer| answer.verdict == Verdict::Granted);
            let renewal =
                if is_spent && !in_outage { stock.renewal(quota, proxies, now) } else { None };
            (answer, renewal.map(|ask| (ask, stock.can_wait_a_tick(quota, now))))
        })?;
        charge.has_stock = true;
        if let Some((ask, can_wait)) = renewal {
            let step = Step::Take(Take { lease: Some(ask), ..Take::default() });
            if can_wait {
                // A call costs far more than an ask in it, so this one goes with whatever is next.
                self.fleet.queue.push_back(Pending { bucket: bucket.keep(), step, waiter: None });
            } else {
                self.tell_service(bucket, step);
            }
        }
        answer
    }

    /// For a take that is about to be sent: its answer, if the stock has got one since the request
    /// came. Otherwise the lease to ask for with it.
    pub(super) fn decide_or_ask(
        &mut self,
        bucket: BucketRef,
        cost: u64,
        now: Micros,
    ) -> Result<Answer, Option<LeaseAsk>> {
        let (quota, proxies) = (&bucket.tier.quota, self.control.proxies);
        let decide = |stock: &mut Stock, now| {
            stock.decide(quota, cost, false, now).ok_or_else(|| stock.ask(quota, proxies, now))
        };
        self.change_stock(bucket, IfAbsent::Skip, now, decide).unwrap_or(Err(None))
    }

    /// Takes in the service's answer to a take. A request that it refused may still pass on a lease
    /// that came meanwhile, as when many were sent together: its grant is returned.
    pub(super) fn stock_up(
        &mut self,
        bucket: BucketRef,
        take: &Take,
        answer: &Answer,
        sent_at: Micros,
        now: Micros,
    ) -> Option<Answer> {
        let is_refused = answer.verdict != Verdict::Granted;
        if !is_refused && take.lease.is_none() {
            return None;
        }
        // A renewal reserves no turn, but its refusal must not keep requests from reserving theirs.
        let unused_delay = bucket.rule.max_delay.saturating_sub(take.max_delay);
        let answer = &Answer { wait: answer.wait.saturating_sub(unused_delay), ..*answer };
        let take = Take { max_delay: bucket.rule.max_delay, ..*take };
        let (lapses, grant) = self.change_stock(bucket, IfAbsent::Create, now, |stock, now| {
            let lapses = stock.receive(&bucket.tier.quota, &take, answer, sent_at, now);
            let needs_tokens = is_refused && take.cost > 0;
            (lapses, if needs_tokens { stock.spend_lease(take.cost, now) } else { None })
        })?;
        if let Some(lapses) = lapses {
            self.fleet.leases.insert((lapses, self.stock_address(bucket)), bucket.keep());
        }
        grant
    }

    /// For a request whose call has failed: a lease, or a refusal that has not run out.
    pub(super) fn recall_stock(
        &mut self,
        bucket: BucketRef,
        cost: u64,
        now: Micros,
    ) -> Option<Answer> {
        self.change_stock(bucket, IfAbsent::Skip, now, |stock, now| {
            stock.decide(&bucket.tier.quota, cost, true, now)
        })?
    }

    pub(super) fn holds_lease(&mut self, bucket: BucketRef, cost: u64, now: Micros) -> bool {
        let covers = |stock: &mut Stock, now| stock.clone().spend_lease(cost, now).is_some();
        is_leased(bucket, cost)
            && self.change_stock(bucket, IfAbsent::Skip, now, covers) == Some(true)
    }

    pub(super) fn restock(
        &mut self,
        bucket: BucketRef,
        tokens: u64,
        mark: Micros,
        now: Micros,
    ) -> bool {
        let put_back = |stock: &mut Stock, now| stock.put_back(tokens, mark, now);
        self.change_stock(bucket, IfAbsent::Skip, now, put_back) == Some(true)
    }

    /// Gives back what is left of the leases that lapse by `instant`.
    pub(super) fn return_leases(&mut self, bucket: BucketRef, instant: Micros, now: Micros) {
        let take_lapsed = |stock: &mut Stock, _| stock.take_lapsed(instant);
        for lease in self.change_stock(bucket, IfAbsent::Skip, now, take_lapsed).unwrap_or_default()
        {
            let unused = Settle { charged: lease.tokens, mark: lease.mark, ..Settle::default() };
            self.tell_service(bucket, Step::Settle(unused));
        }
    }

    /// After a reset, the bucket no longer counts the leases, and the refusal is void.
    pub(in crate::worker) fn forget_stock(&mut self, bucket: BucketRef, now: Micros) {
        for tier in &bucket.rule.tiers {
            let mut bucket = bucket;
            bucket.tier = tier;
            self.change_stock(bucket, IfAbsent::Skip, now, |stock, _| *stock = Stock::default());
        }
    }

    /// Each limit has its own stock, so that neither an override nor an edited rule spends a lease,
    /// or heeds a refusal, that came under another.
    fn stock_address(&self, bucket: BucketRef) -> Address {
        let quota = &bucket.tier.quota;
        let high = quota.period ^ quota.capacity.rotate_left(32) ^ u64::from(quota.edition) << 48;
        let limit = u128::from(high) << 64 | u128::from(quota.count);
        self.table.side_address(quota, KeyHash(bucket.key.0 ^ limit), STOCK)
    }

    fn change_stock<T>(
        &mut self,
        bucket: BucketRef,
        if_absent: IfAbsent,
        now: Micros,
        mut change: impl FnMut(&mut Stock, Micros) -> T,
    ) -> Option<T> {
        let (address, quota) = (self.stock_address(bucket), &bucket.tier.quota);
        for _ in 0..MAX_SWAPS {
            let mut page = self.table.read(&self.host, address, now);
            let stored = page.entry().and_then(|entry| postcard::from_bytes(entry.payload).ok());
            let before = stored.or_else(|| (if_absent == IfAbsent::Create).then(Stock::default))?;
            let mut stock = before.clone();
            let result = change(&mut stock, page.now());
            if stock == before {
                return Some(result);
            }
            self.fleet.scratch.clear();
            self.fleet.scratch =
                postcard::to_extend(&stock, std::mem::take(&mut self.fleet.scratch)).ok()?;
            let entry = Entry {
                expires: stock.expires(quota, page.now()),
                rank: Rank::new(u64::from(!stock.is_precious()), 1, bucket.rule.is_shadow),
                payload: &self.fleet.scratch,
            };
            if self.table.write(&self.host, &mut page, Some(entry)) {
                return Some(result);
            }
        }
        None
    }
}
