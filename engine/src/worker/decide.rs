//! From a request to its decision: pass, wait or refuse.

use std::rc::Rc;

use penstock_protocol::rules::HeaderStyle;
use smallvec::SmallVec;

use super::{
    Decision, Host, Note, Outcome, StreamId, Worker,
    passage::{Charge, Passage, Stage},
};
use crate::{reply, request::Source, shared::MAX_SWAPS, time::Micros};

impl<H: Host> Worker<H> {
    pub fn on_request(&mut self, stream: StreamId, source: &dyn Source) -> Decision {
        if !self.has_served {
            self.has_served = true;
            self.follow_control(self.host.now());
            // The rules that other workers enforce must not pass a new one's first request by.
            while self.is_loading() {
                self.load_rules_a_step();
            }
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
            self.recycle(passage);
        }
        decision
    }

    pub(super) fn recycle(&mut self, mut passage: Passage) {
        passage.charges.clear();
        self.spare_charges = passage.charges;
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

    fn refuse(&mut self, passage: &mut Passage, now: Micros) -> Decision {
        self.leave_slot_queue(passage, now);
        passage.stage = Stage::Refused;
        passage.report_decision(None);
        self.count_when_known(passage);
        let violations: SmallVec<_, 2> = passage
            .enforced()
            .filter_map(|charge| Some((charge.cause()?, passage.rules.standing(charge)?)))
            .collect();
        let refusal = reply::refusal(passage.rules.policy.settings.headers, &violations);
        refusal.map_or(Decision::Pass { note: None, is_followed: false }, Decision::Refuse)
    }
}
