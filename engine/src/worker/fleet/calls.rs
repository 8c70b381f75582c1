//! Quota calls. One is under way at a time, and whatever has gathered meanwhile goes in the next.
//! A call is never retried: a lost reply can only charge too much.

use penstock_protocol::{
    config::DEFAULT_QUOTA_TIMEOUT,
    quota::{self, Answer, Ask, Quota, Reply, Step, Verdict},
    sync::QUOTA_LATENCY_BOUNDS,
};

use super::is_leased;
use crate::{
    time::Micros,
    worker::{
        Call, CallKind, CallResult, Decision, Effect, Host, Map, StreamId, Worker,
        passage::{BucketRef, Charge, KeptBucket, Place, Stage, State},
    },
};

/// Small enough for the store to answer well within the timeout.
const MOST_ASKS: usize = 1_024;

pub struct Pending {
    pub bucket: KeptBucket,
    pub step: Step,
    /// The stream that waits for the answer, and the charge's position in its passage.
    pub waiter: Option<(StreamId, usize)>,
}

pub struct InFlight {
    asks: Vec<Pending>,
    sent_at: Micros,
}

impl<H: Host> Worker<H> {
    pub(in crate::worker) fn send_quota_call(&mut self, now: Micros) {
        if self.fleet.in_flight.is_some() {
            return;
        }
        let asks =
            if self.fleet.breaker.is_open() { self.probe(now) } else { self.next_batch(now) };
        let (Some(admin), Some(secret), false) =
            (&self.admin, self.control.secret, asks.is_empty())
        else {
            return;
        };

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
            timeout: admin.quota_timeout.unwrap_or(DEFAULT_QUOTA_TIMEOUT).as_micros(),
        }));
        self.fleet.in_flight = Some(InFlight { asks, sent_at: now });
    }

    pub(in crate::worker) fn on_quota_result(&mut self, result: CallResult, now: Micros) {
        let Some(InFlight { asks, sent_at }) = self.fleet.in_flight.take() else { return };
        let answers = result.message::<Reply>().and_then(|Reply { answers }| {
            if answers.len() != asks.len() {
                Err("its reply does not fit the call".to_owned())
            } else if answers.iter().all(Option::is_none) {
                Err("its store is not available".to_owned())
            } else {
                Ok(answers)
            }
        });
        self.note_call(answers.as_ref().err(), &asks, now.saturating_sub(sent_at), now);

        let mut answers = answers.unwrap_or_default().into_iter();
        for ask in asks {
            let (Some(bucket), Step::Take(take), answer) =
                (ask.bucket.get(), ask.step, answers.next().flatten())
            else {
                continue;
            };
            if let (Some(_), Some(answer)) = (take.lease, answer) {
                self.stock_up(bucket, take.cost, answer, sent_at, now);
            }
            if let Some(waiter) = ask.waiter {
                self.deliver(waiter, now, |worker, charge| {
                    worker.take_answer(bucket, charge, answer, now)
                });
            }
        }
    }

    fn next_batch(&mut self, now: Micros) -> Vec<Pending> {
        let mut asks = Vec::new();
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
            if let Some(waiter) = ask.waiter
                && self
                    .passages
                    .get(&waiter.0)
                    .is_some_and(|passage| passage.has_ended && passage.stage != Stage::Admitted)
            {
                self.deliver(waiter, now, |_, charge| charge.state = State::Open);
                continue;
            }
            if let (Some(bucket), Step::Take(take), Some(_)) =
                (ask.bucket.get(), &mut ask.step, ask.waiter)
                && is_leased(bucket, take.cost)
            {
                take.lease = Some(self.lease_to_ask(bucket, now));
            }
            asks.push(ask);
        }
        asks
    }

    /// Decides all that still waits by `on_outage`, and looks now and then whether the store is back.
    fn probe(&mut self, now: Micros) -> Vec<Pending> {
        while let Some(ask) = self.fleet.queue.pop_front() {
            if let (Some(bucket), Some(waiter)) = (ask.bucket.get(), ask.waiter) {
                self.deliver(waiter, now, |worker, charge| {
                    worker.charge_in_outage(bucket, charge, now)
                });
            }
        }
        while self.held_slots.pop_unreported().is_some() {}
        let probe = self.fleet.breaker.due_probe(now);
        probe
            .map(|bucket| Pending { bucket, step: Step::Peek(1), waiter: None })
            .into_iter()
            .collect()
    }

    fn take_answer(
        &mut self,
        bucket: BucketRef,
        charge: &mut Charge,
        answer: Option<Answer>,
        now: Micros,
    ) {
        let Some(mut answer) = answer else { return self.charge_in_outage(bucket, charge, now) };
        self.stats.quota.decided_by_call += 1;
        if answer.verdict == Verdict::Granted {
            // The lease is still this client's to spend, and no reply may hold a request too long.
            answer.remaining = answer.remaining.saturating_add(answer.leased);
            answer.wait = answer.wait.min(bucket.rule.max_delay);
        }
        self.accept(bucket, charge, Place::Service, answer, now);
    }

    /// Resolves one asked charge, and takes its request further if that was the last.
    fn deliver(
        &mut self,
        (stream, position): (StreamId, usize),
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
