//! Charging and settling one bucket, wherever it is kept.

use penstock_protocol::quota::{Answer, Settle, Step, Take, Verdict};

use super::{
    Host, Worker,
    fleet::{is_leased, share_of},
    passage::{BucketRef, Charge, Passage, Place, State},
};
use crate::{
    algorithm::Frame,
    reply::Cause,
    table::{Address, Draft, Operation, Table},
    time::Micros,
};

impl<H: Host> Worker<H> {
    pub(super) fn take_step(&self, bucket: BucketRef, charge: &Charge) -> Take {
        let may_wait =
            bucket.rule.max_delay > 0 && (bucket.rule.is_shadow || self.has_room_to_wait());
        bucket.take(charge.demand.cost, if may_wait { bucket.rule.max_delay } else { 0 }, self.id)
    }

    pub(super) fn address(&self, bucket: BucketRef, place: Place) -> Address {
        match place {
            Place::Share => {
                self.table.address(&share_of(&bucket.tier.quota, self.control.proxies), bucket.key)
            }
            _ => self.table.address(&bucket.tier.quota, bucket.key),
        }
    }

    pub(super) fn draft(&mut self, bucket: BucketRef, step: Step, now: Micros) -> Draft {
        let address = self.address(bucket, Place::Table);
        self.operate(bucket, Place::Table, step, |table, host, operation| {
            table.draft(host, address, operation, now)
        })
    }

    pub(super) fn commit(&mut self, bucket: BucketRef, step: Step, draft: &mut Draft) -> Answer {
        self.operate(bucket, Place::Table, step, |table, host, operation| {
            table.commit(host, operation, draft)
        })
    }

    /// Applies a step to this proxy's own table: to a proxy rule's bucket, or to a fleet rule's share.
    pub(super) fn apply(
        &mut self,
        bucket: BucketRef,
        place: Place,
        step: Step,
        now: Micros,
    ) -> Answer {
        let address = self.address(bucket, place);
        self.operate(bucket, place, step, |table, host, operation| {
            let mut draft = table.draft(host, address, operation, now);
            table.commit(host, operation, &mut draft)
        })
    }

    #[inline]
    fn operate<T>(
        &mut self,
        bucket: BucketRef,
        place: Place,
        step: Step,
        run: impl FnOnce(&mut Table, &H, &Operation) -> T,
    ) -> T {
        let wall = &self.control.wall;
        let share =
            (place == Place::Share).then(|| share_of(&bucket.tier.quota, self.control.proxies));
        let frame = |now| match &share {
            Some(share) => Frame::new(share, now, wall.offset),
            None => bucket.tier.frame(now, wall),
        };
        let tightened = bucket.tightened();
        let quota = share.as_ref().or(tightened.as_ref()).unwrap_or(&bucket.tier.quota);
        run(
            &mut self.table,
            &self.host,
            &Operation { quota, frame: &frame, step, is_shadow: bucket.rule.is_shadow },
        )
    }

    /// Records a bucket's answer to a take.
    pub(super) fn accept(
        &mut self,
        bucket: BucketRef,
        charge: &mut Charge,
        place: Place,
        answer: Answer,
        now: Micros,
    ) {
        charge.answer = Some(answer);
        if answer.verdict != Verdict::Granted {
            charge.state = State::Refused(Cause::Limit);
            if matches!(place, Place::Table | Place::Service)
                && !is_leased(bucket, charge.demand.cost)
            {
                self.refusals.remember(bucket, charge.demand.cost, answer, now);
            }
            return;
        }
        charge.state = State::Held(place);
        if answer.wait > 0 {
            (charge.due, charge.was_delayed) = (now.saturating_add(answer.wait), true);
        }
        if bucket.rule.holds_slots() {
            self.note_slots_taken(bucket, place, charge.demand.cost, now);
        }
    }

    /// Undoes every charge of a request that will not go on, for now or for good.
    pub(super) fn give_back(&mut self, passage: &mut Passage, now: Micros) {
        for charge in &mut passage.charges {
            if let (State::Held(_), Some(bucket)) = (charge.state, passage.rules.bucket(charge)) {
                self.settle(bucket, charge, 0, now);
                (charge.state, charge.due) = (State::Open, 0);
            }
        }
    }

    /// Makes a held charge final, at `owed`.
    pub(super) fn settle(
        &mut self,
        bucket: BucketRef,
        charge: &mut Charge,
        owed: u64,
        now: Micros,
    ) {
        let (State::Held(place), Some(answer)) = (charge.state, &mut charge.answer) else { return };
        charge.state = State::Closed;
        let charged = charge.demand.cost;
        if bucket.rule.holds_slots() {
            return self.release_slots(bucket, place, charged, now);
        }
        let settle = Settle {
            charged,
            owed,
            mark: answer.mark,
            round: bucket.is_unsettled().then_some(answer.round),
            holder: 0,
        };
        if owed == charged && settle.round.is_none() {
            return;
        }
        match place {
            Place::Table | Place::Share => {
                *answer = self.apply(bucket, place, Step::Settle(settle), now)
            }
            Place::Service | Place::Lease => {
                let remaining = answer.remaining.saturating_add(charged).saturating_sub(owed);
                answer.remaining = remaining.min(bucket.tier.quota.capacity);
                self.settle_fleet(bucket, place, settle, now);
            }
        }
    }
}
