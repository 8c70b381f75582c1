//! Leases: tokens that the quota service has already charged, spent from shared data with no call.

use penstock_protocol::{
    quota::{Answer, LeaseAsk, Settle, Step, Take, Verdict},
    rules::Algorithm,
};

use super::stock::Stock;
use crate::{
    shared::MAX_SWAPS,
    table::{Address, Entry, Rank},
    time::Micros,
    worker::{Host, Worker, passage::BucketRef},
};

/// With a limit or burst up to this, a few stranded tokens would be noticed.
const LARGEST_UNLEASED: u64 = 100;
const STOCK: u8 = 1;

pub fn is_leased(bucket: BucketRef, cost: u64) -> bool {
    let (rule, quota) = (bucket.rule, &bucket.tier.quota);
    rule.is_fleet
        && !rule.is_exact
        && !bucket.is_unsettled()
        && !matches!(quota.algorithm, Algorithm::SlidingLog | Algorithm::Concurrency)
        && cost > 0
        && quota.count.min(quota.capacity) > LARGEST_UNLEASED
}

impl<H: Host> Worker<H> {
    pub(super) fn spend_stock(
        &mut self,
        bucket: BucketRef,
        cost: u64,
        in_outage: bool,
        now: Micros,
    ) -> Option<Answer> {
        let (quota, proxies) = (&bucket.tier.quota, self.control.proxies);
        let (answer, renewal) = self.change_stock(bucket, now, |stock, now| {
            let answer = stock.spend(quota, cost, in_outage, now);
            let is_spent = answer.is_some_and(|answer| answer.verdict == Verdict::Granted);
            let renews = is_spent && !in_outage && stock.needs_renewal(quota, now);
            (answer, renews.then(|| stock.ask(quota, proxies, now)))
        })?;
        if renewal.is_some() {
            self.tell_service(bucket, Step::Take(Take { lease: renewal, ..Take::default() }));
        }
        answer
    }

    pub(super) fn lease_to_ask(&mut self, bucket: BucketRef, now: Micros) -> LeaseAsk {
        let proxies = self.control.proxies;
        self.change_stock(bucket, now, |stock, now| stock.ask(&bucket.tier.quota, proxies, now))
            .unwrap_or_default()
    }

    pub(super) fn stock_up(
        &mut self,
        bucket: BucketRef,
        cost: u64,
        answer: Answer,
        sent_at: Micros,
        now: Micros,
    ) {
        let receive = |stock: &mut Stock, now| {
            stock.receive(&bucket.tier.quota, cost, &answer, bucket.rule.max_delay, sent_at, now)
        };
        if let Some(until) = self.change_stock(bucket, now, receive).flatten() {
            self.fleet.leases.insert((until, self.stock_address(bucket)), bucket.keep());
        }
    }

    pub(super) fn restock(
        &mut self,
        bucket: BucketRef,
        tokens: u64,
        mark: Micros,
        now: Micros,
    ) -> bool {
        self.change_stock(bucket, now, |stock, now| stock.put_back(tokens, mark, now)) == Some(true)
    }

    pub(super) fn return_lapsed_leases(&mut self, bucket: BucketRef, now: Micros) {
        for lease in self.change_stock(bucket, now, Stock::take_lapsed).unwrap_or_default() {
            self.tell_service(
                bucket,
                Step::Settle(Settle {
                    charged: lease.tokens,
                    mark: lease.mark,
                    ..Settle::default()
                }),
            );
        }
    }

    /// After a reset, the bucket no longer counts the leases, and the refusal is void.
    pub(in crate::worker) fn forget_stock(&mut self, bucket: BucketRef, now: Micros) {
        self.change_stock(bucket, now, |stock, _| *stock = Stock::default());
    }

    fn stock_address(&self, bucket: BucketRef) -> Address {
        self.table.side_address(&bucket.tier.quota, bucket.key, STOCK)
    }

    fn change_stock<T>(
        &mut self,
        bucket: BucketRef,
        now: Micros,
        mut change: impl FnMut(&mut Stock, Micros) -> T,
    ) -> Option<T> {
        let (address, quota) = (self.stock_address(bucket), &bucket.tier.quota);
        (0..MAX_SWAPS).find_map(|_| {
            let page = self.table.read(&self.host, address, now);
            let stored = page.entry().map(|entry| entry.payload).unwrap_or_default();
            let mut stock: Stock = postcard::from_bytes(stored).unwrap_or_default();
            stock.fit(quota);
            let result = change(&mut stock, page.now());
            let payload = postcard::to_allocvec(&stock).ok()?;
            let entry = Entry {
                expires: stock.expires(quota, page.now()),
                rank: Rank::new(u64::from(!stock.is_precious()), 1, bucket.rule.is_shadow),
                payload: &payload,
            };
            (payload == stored || self.table.write(&self.host, page, Some(entry))).then_some(result)
        })
    }
}
