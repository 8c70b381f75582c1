//! A request that is refused without a call is told to wait for its fleet rules too, if they are empty.
//! Finding that out takes a call, which charges nothing.

use penstock_protocol::quota::{Answer, Step, Verdict};

use super::calls::{Pending, Waiter};
use crate::{
    time::{MILLISECOND, Micros},
    worker::{
        Host, StreamId, Worker,
        passage::{BucketRef, Charge, Place, State},
    },
};

/// A proxy rule may be there to shield the quota service from floods, so a worker asks only this
/// often on average, and in bursts of 32. Past that, the wait is the one that is known.
const SPACING: Micros = 10 * MILLISECOND;
const BURST: Micros = 32 * SPACING;

impl<H: Host> Worker<H> {
    /// Leaves the charge open if it does not ask.
    pub(in crate::worker) fn ask_for_wait(
        &mut self,
        bucket: BucketRef,
        charge: &mut Charge,
        (stream, position): (StreamId, usize),
        now: Micros,
    ) {
        let (cost, spent_until) = (charge.demand.cost, self.fleet.peeked_until.max(now) + SPACING);
        if spent_until > now + BURST || self.is_out_of_reach() {
            return;
        }
        self.fleet.peeked_until = spent_until;
        // The service knows neither when a slot will be free, nor what is left of a lease.
        if bucket.rule.holds_slots() || self.holds_lease(bucket, cost, now) {
            return;
        }
        charge.state = State::Asked;
        let waiter = Waiter { stream, position, since: now, has_stock: false };
        self.enqueue(Pending {
            bucket: bucket.keep(),
            step: Step::Peek(cost),
            waiter: Some(waiter),
        });
    }

    /// `answer` is None if the call failed.
    pub(super) fn on_wait_known(
        &mut self,
        bucket: BucketRef,
        answer: Option<Answer>,
        waiter: Waiter,
        now: Micros,
    ) {
        // A request that can be given a turn is not refused.
        let refusal = answer.and_then(|answer| match answer.verdict {
            Verdict::Granted => None,
            Verdict::NotYet => {
                let wait =
                    answer.wait.checked_sub(bucket.rule.max_delay).filter(|wait| *wait > 0)?;
                Some(Answer { wait, ..answer })
            }
            _ => Some(answer),
        });
        self.deliver(waiter, now, |worker, charge| match refusal {
            Some(refusal) => worker.accept(bucket, charge, Place::Service, refusal, now),
            None => charge.state = State::Open,
        });
    }
}
