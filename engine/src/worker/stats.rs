//! Counting outcomes. A request only touches this worker's own memory; a few times a second the
//! counts go to Envoy's stats and, for the server, to the proxy's ledger.

use std::rc::Rc;

use penstock_protocol::sync::{Counts, QuotaHealth};

use super::{
    Effect, Host, Outcome, Worker,
    passage::{InForce, Passage},
    sketch::Sketch,
    sync::{Entry, RuleKeys},
};
use crate::time::{MILLISECOND, Micros};

const FLUSH_EVERY: Micros = 100 * MILLISECOND;

#[derive(Default)]
pub struct Stats {
    requests: Counts,
    pub quota: QuotaHealth,
    /// The rules whose tally is not empty.
    touched: Vec<(Rc<InForce>, usize)>,
    flushed_at: Micros,
}

/// One rule's outcomes since the last flush.
#[derive(Default)]
pub struct Tally {
    counts: Counts,
    keys: Sketch,
}

impl Stats {
    pub fn count_request(&mut self, outcome: Outcome) {
        *counter(&mut self.requests, outcome) += 1;
    }

    pub fn is_flush_due(&self, now: Micros) -> bool {
        now.saturating_sub(self.flushed_at) >= FLUSH_EVERY
    }
}

impl<H: Host> Worker<H> {
    /// Counts a decided request once, as soon as its shadow rules have all been answered.
    pub(super) fn count_when_known(&mut self, passage: &mut Passage) {
        if passage.is_counted || passage.awaits_answers() {
            return;
        }
        passage.is_counted = true;
        let mut overall = Outcome::Allowed;
        for charges in passage.charges.chunk_by(|a, b| a.demand.rule == b.demand.rule) {
            let Some(outcome) = charges.iter().filter_map(|charge| passage.outcome(charge)).max()
            else {
                continue;
            };
            overall = overall.max(outcome);
            let position = charges.first().map_or(0, |charge| charge.demand.rule);
            let Some(rule) = passage.rules.policy.rule(position) else { continue };
            let Some(Ok(mut tally)) =
                passage.rules.tallies.get(position).map(|tally| tally.try_borrow_mut())
            else {
                continue;
            };
            if tally.counts == Counts::default() {
                self.stats.touched.push((Rc::clone(&passage.rules), position));
            }
            *counter(&mut tally.counts, outcome) += 1;
            for charge in charges
                .iter()
                .filter(|charge| self.admin.is_some() && charge.demand.fault.is_none())
            {
                let label = || charge.demand.key.reported_label(rule.show_keys);
                tally.keys.add(charge.demand.hash, charge.cause().is_some(), label);
            }
        }
        self.stats.count_request(overall);
    }

    pub(super) fn flush_stats(&mut self, now: Micros) {
        let Stats { requests, quota, touched, .. } =
            std::mem::replace(&mut self.stats, Stats { flushed_at: now, ..Stats::default() });
        let forgotten = std::mem::take(&mut self.table.forgotten);
        let mut entry = Entry { requests, forgotten, quota, ..Entry::default() };
        let mut keys = RuleKeys::new();
        self.count_in_envoy("requests", requests);
        if forgotten > 0 {
            self.effects.push_back(Effect::Count {
                stat: "penstock.forgotten_keys".to_owned(),
                by: forgotten,
            });
        }
        for (rules, position) in touched {
            let (Some(rule), Some(tally)) =
                (rules.policy.rule(position), rules.tallies.get(position))
            else {
                continue;
            };
            let Tally { counts, keys: sketch } = tally.take();
            self.count_in_envoy(&["rule.", &rule.name].concat(), counts);
            if self.admin.is_some() {
                entry.decisions.push((rule.name.clone(), counts));
                keys.push((rule.name.clone(), sketch.into_keys()));
            }
        }
        if self.admin.is_some() {
            entry.breaker_open_at = if self.fleet.is_breaker_open() { now } else { 0 };
            self.post(&entry, &keys);
        }
    }

    fn count_in_envoy(&mut self, subject: &str, mut counts: Counts) {
        for outcome in [Outcome::Allowed, Outcome::Delayed, Outcome::ShadowDenied, Outcome::Denied]
        {
            let by = *counter(&mut counts, outcome);
            if by > 0 {
                let stat = ["penstock", subject, outcome.name()].join(".");
                self.effects.push_back(Effect::Count { stat, by });
            }
        }
    }
}

fn counter(counts: &mut Counts, outcome: Outcome) -> &mut u64 {
    match outcome {
        Outcome::Allowed => &mut counts.allowed,
        Outcome::Delayed => &mut counts.delayed,
        Outcome::ShadowDenied => &mut counts.shadow_denied,
        Outcome::Denied => &mut counts.denied,
    }
}
