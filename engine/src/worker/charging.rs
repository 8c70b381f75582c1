//! Charging a request to its rules. Every matching rule applies, and a refused request is charged
//! to none: proxy rules are tried, then fleet tokens obtained, then proxy rules charged.

use std::rc::Rc;

use penstock_protocol::quota::{Step, Verdict};

use super::{
    Host, StreamId, Worker,
    passage::{BucketRef, Charge, InForce, Passage, Place, State},
};
use crate::{reply::Cause, table::Draft, time::Micros};

impl<H: Host> Worker<H> {
    /// It may leave charges open, if a refusal that stopped it turns out not to be one after all.
    pub(super) fn charge_together(&mut self, stream: StreamId, passage: &mut Passage, now: Micros) {
        let is_first_in_line = passage.slot_queue.is_some();
        let Passage { rules, charges, .. } = passage;
        let mut drafts = Vec::<(usize, BucketRef, Draft)>::new();
        let (mut is_refused, mut needs_fleet) = (false, false);
        for (position, charge) in
            charges.iter_mut().enumerate().filter(|(_, charge)| !rules.is_shadow(charge))
        {
            if let Some(bucket) = self.screen(rules, charge, is_first_in_line, now) {
                if bucket.rule.is_fleet {
                    needs_fleet = true;
                } else {
                    let draft = self.draft(bucket, Step::Take(self.take_step(bucket, charge)), now);
                    is_refused |= draft.answer().verdict != Verdict::Granted;
                    drafts.push((position, bucket, draft));
                }
            }
            is_refused |= charge.cause().is_some();
        }

        if needs_fleet && !is_refused {
            for (_, bucket, charge) in open_fleet_charges(rules, charges) {
                self.charge_fleet_locally(bucket, charge, now);
                is_refused |= charge.cause().is_some();
            }
            let mut unanswered = open_fleet_charges(rules, charges).peekable();
            if !is_refused && unanswered.peek().is_some() {
                return unanswered.for_each(|(position, bucket, charge)| {
                    self.ask_service(bucket, charge, (stream, position), now)
                });
            }
        }

        for &mut (position, bucket, ref mut draft) in &mut drafts {
            // A refusal is stored too, as it may start a ban.
            let is_wanted = !is_refused || draft.answer().verdict != Verdict::Granted;
            if let Some(charge) = charges.get_mut(position).filter(|_| is_wanted) {
                let answer = self.commit(bucket, Step::Take(self.take_step(bucket, charge)), draft);
                self.accept(bucket, charge, Place::Table, answer, now);
                is_refused |= charge.cause().is_some();
            }
        }
        let names_a_wait = |charge: &Charge| {
            let verdict = charge.cause().and(charge.answer).map(|answer| answer.verdict);
            matches!(verdict, Some(Verdict::NotYet | Verdict::Banned))
                && !rules.rule(charge).is_some_and(|rule| rule.holds_slots())
        };
        if needs_fleet && is_refused && charges.iter().any(names_a_wait) {
            for (position, bucket, charge) in open_fleet_charges(rules, charges) {
                self.ask_for_wait(bucket, charge, (stream, position), now);
            }
        }
    }

    /// Charges the shadow rules, or a lone enforced one: neither depends on what another rule says.
    pub(super) fn charge_each(
        &mut self,
        stream: StreamId,
        passage: &mut Passage,
        shadows: bool,
        now: Micros,
    ) {
        let skips_line = shadows || passage.slot_queue.is_some();
        let Passage { rules, charges, .. } = passage;
        for (position, charge) in
            charges.iter_mut().enumerate().filter(|(_, charge)| rules.is_shadow(charge) == shadows)
        {
            let Some(bucket) = self.screen(rules, charge, skips_line, now) else { continue };
            if bucket.rule.is_fleet {
                self.charge_fleet_locally(bucket, charge, now);
                if charge.state == State::Open {
                    self.ask_service(bucket, charge, (stream, position), now);
                }
            } else {
                let answer = self.apply(
                    bucket,
                    Place::Table,
                    Step::Take(self.take_step(bucket, charge)),
                    now,
                );
                self.accept(bucket, charge, Place::Table, answer, now);
            }
        }
    }

    /// Decides an open charge if that takes no look at its bucket. Otherwise returns the bucket.
    fn screen<'a>(
        &mut self,
        rules: &'a Rc<InForce>,
        charge: &mut Charge,
        is_first_in_line: bool,
        now: Micros,
    ) -> Option<BucketRef<'a>> {
        if charge.state != State::Open {
            return None;
        }
        if let Some(fault) = charge.demand.fault {
            charge.state = State::Refused(Cause::NoKey(fault));
        } else if let Some(left) =
            self.bans.time_left(&rules.rule(charge)?.name, charge.demand.hash, now)
        {
            charge.refuse(Cause::Limit, Verdict::Banned, left);
        } else if let Some(bucket) = rules.bucket(charge) {
            if !bucket.passes_circuit(charge, now) {
                return None;
            }
            if let Some(answer) = self.refusals.recall(bucket, charge.demand.cost, now, false) {
                self.stats.quota.decided_locally += u64::from(bucket.rule.is_fleet);
                charge.refuse_with(Cause::Limit, answer);
            } else if !is_first_in_line && self.has_slot_queue(bucket) {
                charge.refuse(Cause::Limit, Verdict::NotYet, 0);
            } else {
                return Some(bucket);
            }
        } else {
            charge.state = State::Closed;
        }
        None
    }
}

/// The charges that only the quota service, or a lease from it, can decide.
fn open_fleet_charges<'a>(
    rules: &'a Rc<InForce>,
    charges: &'a mut [Charge],
) -> impl Iterator<Item = (usize, BucketRef<'a>, &'a mut Charge)> {
    charges.iter_mut().enumerate().filter_map(|(position, charge)| {
        let bucket = rules.bucket(charge).filter(|_| charge.state == State::Open)?;
        (bucket.rule.is_fleet && !bucket.rule.is_shadow).then_some((position, bucket, charge))
    })
}
