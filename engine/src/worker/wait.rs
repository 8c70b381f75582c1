//! Requests that wait under `max_delay`: for a reserved turn, or for a concurrency slot.

use penstock_protocol::quota::Verdict;

use super::{
    Decision, Host, StreamId, Worker,
    passage::{BucketRef, Charge, Passage, Place, Stage, State},
    turns::{LineId, Turn},
};
use crate::{
    reply::Cause,
    time::{MILLISECOND, Micros},
};

/// The most requests that wait on one worker. Past it, a request that would wait is refused.
const MAX_WAITING: usize = 10_000;

/// How often the first in line looks for a slot that another worker has freed.
const SLOT_POLL: Micros = 3 * MILLISECOND;
const FLEET_SLOT_POLL: Micros = 20 * MILLISECOND;
/// With very many lines, each is polled less often, so that polling stays a small share of the time.
const POLL_SPACING: Micros = 20;

impl<H: Host> Worker<H> {
    pub(super) fn has_room_to_wait(&self) -> bool {
        self.turns.len() + self.slot_queues.len() < MAX_WAITING
    }

    /// Holds a request whose turn lies ahead. False: it has none.
    pub(super) fn wait_for_turn(
        &mut self,
        stream: StreamId,
        passage: &mut Passage,
        now: Micros,
    ) -> bool {
        let mut reserved = passage.charges.iter().filter(|charge| charge.due > 0);
        let Some(latest) =
            reserved.clone().max_by_key(|charge| charge.due).filter(|charge| charge.due > now)
        else {
            return false;
        };
        // Requests can take over each other's turns only where one bucket alone sets them.
        let line = match (passage.rules.bucket(latest), latest.state, reserved.nth(1)) {
            (Some(bucket), State::Held(place), None) => {
                LineId::Bucket(self.address(bucket, place), latest.demand.cost)
            }
            _ => LineId::Alone(stream),
        };
        let mark = latest.answer.unwrap_or_default().mark;
        self.turns.join(stream, line, Turn { due: latest.due, mark });
        passage.stage = Stage::AwaitingTurn;
        self.hasten_tick(now);
        true
    }

    pub(super) fn release_turns(&mut self, now: Micros) {
        while let Some((stream, turn)) = self.turns.pop_due(now) {
            self.continue_paused(stream, |worker, passage| {
                adopt(passage, turn);
                worker.admit(stream, passage, now)
            });
        }
    }

    pub(super) fn leave_turn(&mut self, stream: StreamId, passage: &mut Passage) {
        if passage.stage == Stage::AwaitingTurn
            && let Some(turn) = self.turns.leave(stream)
        {
            adopt(passage, turn);
        }
    }

    pub(super) fn has_slot_queue(&self, bucket: BucketRef) -> bool {
        !self.slot_queues.is_empty()
            && bucket.rule.holds_slots()
            && self.slot_queues.has_line(self.address(bucket, Place::Table))
    }

    /// Holds a refused request if all that it lacks is a slot, and it has time left.
    pub(super) fn wait_for_slot(
        &mut self,
        stream: StreamId,
        passage: &mut Passage,
        now: Micros,
    ) -> bool {
        let (rules, waited) = (&passage.rules, now.saturating_sub(passage.arrived));
        let lacks_slot = |charge: &Charge| {
            let is_busy =
                charge.cause() == Some(Cause::Limit) && charge.answer?.verdict == Verdict::NotYet;
            rules.bucket(charge).filter(|bucket| {
                is_busy && bucket.rule.holds_slots() && waited < bucket.rule.max_delay
            })
        };
        let mut refused = passage.charges.iter().filter(|charge| charge.cause().is_some());
        let Some(bucket) = refused.next().and_then(lacks_slot) else { return false };
        if !refused.all(|charge| lacks_slot(charge).is_some())
            || (passage.slot_queue.is_none() && !self.has_room_to_wait())
        {
            return false;
        }

        let line = self.address(bucket, Place::Table);
        let poll = if bucket.rule.is_fleet { FLEET_SLOT_POLL } else { SLOT_POLL };
        let poll = poll.max(POLL_SPACING * self.slot_queues.lines() as u64);
        if passage.slot_queue.is_some_and(|(own, _)| own != line) {
            self.leave_slot_queue(passage, now);
        }
        let place = passage.slot_queue.map(|(_, place)| place);
        passage.slot_queue = Some((line, self.slot_queues.wait(line, stream, place, now + poll)));
        for charge in passage.charges.iter_mut().filter(|charge| charge.cause().is_some()) {
            (charge.state, charge.was_delayed) = (State::Open, true);
        }
        self.hasten_tick(now);
        true
    }

    /// Only the root context can set the tick.
    fn hasten_tick(&mut self, now: Micros) {
        if self.wanted_tick(now) < self.tick {
            self.ask_for_wake();
        }
    }

    pub(super) fn leave_slot_queue(&mut self, passage: &mut Passage, now: Micros) {
        if let Some((line, place)) = passage.slot_queue.take() {
            self.slot_queues.leave(line, place, now);
        }
    }

    pub(super) fn retry_slot_queues(&mut self, now: Micros) {
        for line in self.slot_queues.due_lines(now) {
            while let Some(stream) = self.slot_queues.start_try(line, now) {
                self.continue_paused(stream, |worker, passage| {
                    if passage.awaits_answers() {
                        Decision::Pause
                    } else {
                        worker.decide(stream, passage, now)
                    }
                });
            }
        }
    }
}

/// A request that has moved up in its line settles the turn that it ended with.
fn adopt(passage: &mut Passage, turn: Turn) {
    let latest = passage.charges.iter_mut().max_by_key(|charge| charge.due);
    if let Some(answer) = latest.and_then(|charge| charge.answer.as_mut()) {
        answer.mark = turn.mark;
    }
}
