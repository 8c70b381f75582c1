//! From a request to its decision. Every matching rule applies, and a refused request is charged
//! to none: proxy rules are tried, then fleet tokens obtained, then proxy rules charged.

use std::rc::Rc;

use penstock_protocol::{
    quota::{Step, Verdict},
    rules::HeaderStyle,
};
use smallvec::SmallVec;

use super::{
    Decision, Host, Note, Outcome, StreamId, Worker,
    passage::{BucketRef, Charge, InForce, Passage, Place, Stage, State},
};
use crate::{
    reply::{self, Cause},
    request::Source,
    shared::MAX_SWAPS,
    table::Draft,
    time::Micros,
};

impl<H: Host> Worker<H> {
    pub fn on_request(&mut self, stream: StreamId, source: &dyn Source) -> Decision {
        if !self.has_served {
            self.has_served = true;
            self.follow_control(self.host.now());
            self.load_rules_at_once();
        }
        let policy = &self.rules.policy;
        let mut charges = std::mem::take(&mut self.spare_charges);
        policy.demands(&policy.request(source), self.control.secret, |demand| {
            charges.push(Charge::new(demand))
        });
        if charges.is_empty() {
            self.spare_charges = charges;
            self.stats.count_request(Outcome::Allowed);
            return Decision::Pass { note: None, is_followed: false };
        }
        let now = self.host.now();
        let mut passage = Passage::new(Rc::clone(&self.rules), charges, now);
        let decision = self.decide(stream, &mut passage, now);
        if matches!(decision, Decision::Pause | Decision::Pass { is_followed: true, .. }) {
            self.passages.insert(stream, passage);
        } else {
            passage.charges.clear();
            self.spare_charges = passage.charges;
        }
        decision
    }

    /// Takes a paused request one step further, and queues its decision if that makes it.
    pub(super) fn continue_paused(
        &mut self,
        stream: StreamId,
        step: impl FnOnce(&mut Self, &mut Passage) -> Decision,
    ) {
        let Some(mut passage) = self.passages.remove(&stream) else { return };
        let decision = step(self, &mut passage);
        if decision != Decision::Pause {
            passage.undelivered = Some(Box::new(decision));
            self.decided.push_back(stream);
        }
        if !passage.has_ended || passage.awaits_answers() {
            self.passages.insert(stream, passage);
        }
    }

    /// Runs again once the quota service has answered, or a slot may have come free.
    pub(super) fn decide(
        &mut self,
        stream: StreamId,
        passage: &mut Passage,
        now: Micros,
    ) -> Decision {
        for _ in 0..MAX_SWAPS {
            if !passage.is_undecided() {
                break;
            }
            match passage.charges.as_slice() {
                [only] if !passage.rules.rule(only).is_some_and(|rule| rule.is_fleet) => {
                    self.charge_each(stream, passage, false, now)
                }
                _ => self.charge_together(stream, passage, now),
            }
        }
        if passage.awaits_answers() {
            return Decision::Pause;
        }
        if passage.is_refused() {
            self.give_back(passage, now);
            if self.wait_for_slot(stream, passage, now) {
                return Decision::Pause;
            }
            return self.refuse(passage, now);
        }
        self.leave_slot_queue(passage, now);
        if self.wait_for_turn(stream, passage, now) {
            Decision::Pause
        } else {
            self.admit(stream, passage, now)
        }
    }

    /// It may leave charges open, if a refusal that stopped it turns out not to be one after all.
    #[inline(never)]
    fn charge_together(&mut self, stream: StreamId, passage: &mut Passage, now: Micros) {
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
            let is_open = |charge: &Charge| charge.state == State::Open && !rules.is_shadow(charge);
            let fleet_bucket = |charge: &Charge| {
                rules.bucket(charge).filter(|bucket| bucket.rule.is_fleet && is_open(charge))
            };
            for charge in charges.iter_mut() {
                if let Some(bucket) = fleet_bucket(charge) {
                    self.charge_fleet_locally(bucket, charge, now);
                    is_refused |= charge.cause().is_some();
                }
            }
            let mut has_asked = false;
            for (position, charge) in charges.iter_mut().enumerate().filter(|_| !is_refused) {
                if let Some(bucket) = fleet_bucket(charge) {
                    self.ask_service(bucket, charge, (stream, position), now);
                    has_asked = true;
                }
            }
            if has_asked {
                return;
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
    }

    /// Charges the shadow rules, or a lone enforced one: neither depends on what another rule says.
    fn charge_each(&mut self, stream: StreamId, passage: &mut Passage, shadows: bool, now: Micros) {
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
                (charge.state, charge.answer) = (State::Refused(Cause::Limit), Some(answer));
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

    pub(super) fn admit(
        &mut self,
        stream: StreamId,
        passage: &mut Passage,
        now: Micros,
    ) -> Decision {
        passage.stage = Stage::Admitted;
        // Shadow rules see only what the enforced ones let through, and never hold a request up.
        self.charge_each(stream, passage, true, now);
        passage.report_decision(Some(now));
        self.count_when_known(passage);

        let has_headers = passage.rules.policy.settings.headers != HeaderStyle::None;
        let mut is_followed = passage.timed_from.is_some();
        let mut note: Option<Note> = None;
        for charge in &passage.charges {
            let Some(rule) = passage.rules.rule(charge) else { continue };
            is_followed |= passage.is_unfinished(charge) || (has_headers && !rule.is_shadow);
            let noted = note.as_ref().map_or(Outcome::Allowed, |note| note.outcome);
            if let Some(outcome) = passage.outcome(charge).filter(|outcome| *outcome > noted) {
                note = Some(Note { outcome, rule: rule.name.clone() });
            }
        }
        Decision::Pass { note, is_followed }
    }

    #[inline(never)]
    fn refuse(&mut self, passage: &mut Passage, now: Micros) -> Decision {
        self.leave_slot_queue(passage, now);
        passage.stage = Stage::Refused;
        passage.report_decision(None);
        self.count_when_known(passage);
        let violations: SmallVec<[_; 2]> = passage
            .enforced()
            .filter_map(|charge| Some((charge.cause()?, passage.rules.standing(charge)?)))
            .collect();
        let refusal = reply::refusal(passage.rules.policy.settings.headers, &violations);
        refusal.map_or(Decision::Pass { note: None, is_followed: false }, Decision::Refuse)
    }
}
