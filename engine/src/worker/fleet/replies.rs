//! The result of a quota call, and the paused requests that it decides.

use penstock_protocol::{
    quota::{Answer, Reply, Step, Take, Verdict},
    sync::QUOTA_LATENCY_BOUNDS,
};

use super::{
    calls::{InFlight, Pending, Waiter},
    is_leased,
};
use crate::{
    time::Micros,
    worker::{
        CallResult, Decision, Effect, Host, Worker,
        passage::{BucketRef, Charge, Place, Stage},
    },
};

impl<H: Host> Worker<H> {
    pub(in crate::worker) fn on_quota_result(&mut self, result: CallResult, now: Micros) {
        let Some(InFlight { asks, sent_at }) = self.fleet.in_flight.take() else { return };
        let reply = result.message(|body| serde_json::from_slice(body).ok());
        let answers = reply.and_then(|Reply { answers, is_partly_down }| {
            if answers.len() != asks.len() {
                Err("its reply does not fit the call".to_owned())
            } else if answers.iter().all(Option::is_none) && !is_partly_down {
                Err("its store is not available".to_owned())
            } else {
                Ok(answers)
            }
        });
        self.note_call(answers.as_ref().err(), &asks, now.saturating_sub(sent_at), now);

        let mut answers = answers.unwrap_or_default().into_iter();
        for ask in asks {
            let answer = answers.next().flatten();
            let Some(bucket) = ask.bucket.get() else { continue };
            match (ask.step, answer) {
                (Step::Take(take), Some(answer)) => {
                    self.on_answer(bucket, &take, answer, ask.waiter, sent_at, now);
                }
                (Step::Peek(_), Some(_)) if let Some(waiter) = ask.waiter => {
                    self.on_wait_known(bucket, answer, waiter, now);
                }
                // Requests cost more than was leased for them, and have used the limit up.
                (Step::Settle(settle), Some(Answer { remaining: 0, .. }))
                    if settle.owed > settle.charged && is_leased(bucket, 1) =>
                {
                    self.return_leases(bucket, Micros::MAX, now);
                }
                _ => self.decide_by_outage(&ask, now),
            }
        }
    }

    pub(super) fn decide_by_outage(&mut self, ask: &Pending, now: Micros) {
        let (Some(bucket), Some(waiter)) = (ask.bucket.get(), ask.waiter) else { return };
        if matches!(ask.step, Step::Peek(_)) {
            return self.on_wait_known(bucket, None, waiter, now);
        }
        self.deliver(waiter, now, |worker, charge| {
            let recall = || worker.recall_stock(bucket, charge.demand.cost, now);
            match waiter.has_stock.then(recall).flatten() {
                Some(answer) => worker.accept_from_stock(bucket, charge, answer, now),
                None => worker.charge_in_outage(bucket, charge, now),
            }
        });
    }

    /// Resolves one asked charge, and takes its request further if that was the last.
    pub(super) fn deliver(
        &mut self,
        Waiter { stream, position, .. }: Waiter,
        now: Micros,
        resolve: impl FnOnce(&mut Self, &mut Charge),
    ) {
        self.continue_paused(stream, |worker, passage| {
            if let Some(charge) = passage.charges.get_mut(position) {
                resolve(worker, charge);
            }
            if passage.has_ended || passage.stage == Stage::Admitted {
                worker.wind_up(passage, now);
                Decision::Pause
            } else if passage.awaits_answers() {
                Decision::Pause
            } else {
                worker.decide(stream, passage, now)
            }
        });
    }

    fn on_answer(
        &mut self,
        bucket: BucketRef,
        take: &Take,
        mut answer: Answer,
        waiter: Option<Waiter>,
        sent_at: Micros,
        now: Micros,
    ) {
        let mut place = Place::Service;
        // No reply may lease more than was asked for, or hold a request longer than its rule allows.
        answer.leased = answer.leased.min(take.lease.map_or(0, |lease| lease.want));
        if answer.verdict == Verdict::Granted {
            answer.wait = answer.wait.min(bucket.rule.max_delay);
        }
        if (take.lease.is_some() || is_leased(bucket, take.cost))
            && let Some(grant) = self.stock_up(bucket, take, &answer, sent_at, now)
        {
            (place, answer) = (Place::Lease, grant);
        }
        // The lease is still this client's to spend.
        answer.remaining = answer.remaining.saturating_add(answer.leased);
        if let Some(waiter) = waiter {
            self.stats.quota.decided_by_call += 1;
            self.deliver(waiter, now, |worker, charge| {
                worker.accept(bucket, charge, place, answer, now)
            });
        }
    }

    fn note_call(&mut self, trouble: Option<&String>, asks: &[Pending], took: Micros, now: Micros) {
        let health = &mut self.stats.quota;
        health.calls += 1;
        health.failed_calls += u64::from(trouble.is_some());
        health.latency_sum_micros += took;
        if let Some(calls) =
            health.latency.get_mut(QUOTA_LATENCY_BOUNDS.partition_point(|bound| *bound < took))
        {
            *calls += 1;
        }

        let was_open = self.fleet.breaker.is_open();
        match (trouble, asks.first()) {
            (Some(_), Some(ask)) => self.fleet.breaker.fail(&ask.bucket, now),
            _ => self.fleet.breaker.succeed(),
        }
        if was_open != self.fleet.breaker.is_open() {
            self.effects.push_back(match trouble {
                Some(trouble) => Effect::Warn(format!(
                    "fleet rules follow on_outage until the quota service is back: {trouble}"
                )),
                None => Effect::Info("the quota service is back".to_owned()),
            });
        }
    }
}
