//! Where adaptive rules meet a request's passage. A policy without them pays one branch at each.

use std::{
    cell::{RefCell, RefMut},
    collections::BTreeMap,
    rc::Rc,
};

use penstock_protocol::{
    quota::{Quota, Verdict},
    sync::{AdaptiveStatus, Load},
};

use super::{
    Effect, Host, Worker,
    passage::{BucketRef, Charge, Passage},
    respond::Read,
};
use crate::{adaptive::Monitor, policy::Policy, reply::Cause, time::Micros};

/// The monitors of a policy's adaptive rules, by the rule's position. Revisions share a rule's
/// monitor, so that requests in flight across an edit are still counted.
#[derive(Default)]
pub struct Monitors(Vec<(usize, Rc<RefCell<Monitor>>)>);

impl Monitors {
    pub fn new(policy: &Policy, group: &str, earlier: &Self) -> Self {
        let key_of = |monitor: &RefCell<Monitor>| monitor.try_borrow().ok().map(|kept| kept.key());
        let mut earlier: Vec<_> = earlier.0.iter().map(|(_, kept)| (key_of(kept), kept)).collect();
        earlier.sort_unstable_by_key(|(key, _)| *key);
        let monitors = policy.rules.iter().enumerate().filter_map(|(position, rule)| {
            let new = Monitor::new(&rule.name, group, *rule.adaptive.clone()?);
            let found = earlier.binary_search_by_key(&Some(new.key()), |(key, _)| *key);
            let Some(&(_, kept)) = found.ok().and_then(|found| earlier.get(found)) else {
                return Some((position, Rc::new(RefCell::new(new))));
            };
            kept.try_borrow_mut().ok()?.retune(new);
            Some((position, kept.clone()))
        });
        Self(monitors.collect())
    }

    #[inline]
    fn get(&self, rule: usize) -> Option<RefMut<'_, Monitor>> {
        let found = self.0.binary_search_by_key(&rule, |(position, _)| *position).ok()?;
        self.0.get(found)?.1.try_borrow_mut().ok()
    }

    fn all(&self) -> impl Iterator<Item = (usize, RefMut<'_, Monitor>)> {
        self.0.iter().filter_map(|(rule, monitor)| Some((*rule, monitor.try_borrow_mut().ok()?)))
    }

    /// Each adaptive rule that a request matched, with its charges.
    fn of<'a>(
        &'a self,
        charges: &'a [Charge],
    ) -> impl Iterator<Item = (RefMut<'a, Monitor>, &'a [Charge])> {
        let rules = charges.chunk_by(|one, next| one.demand.rule == next.demand.rule);
        rules.filter_map(|charges| Some((self.get(charges.first()?.demand.rule)?, charges)))
    }
}

impl BucketRef<'_> {
    /// The quota in force, where that is less than the stated one.
    #[inline]
    pub(super) fn tightened(&self) -> Option<Quota> {
        self.rule.adaptive.as_ref()?;
        let monitor = self.rules.monitors.get(self.positions.0)?;
        monitor.is_tightened().then(|| monitor.tighten(self.tier.quota.clone()))
    }

    /// Notes the quota in force on the charge. False: the circuit is open, and has refused it.
    #[inline]
    pub(super) fn passes_circuit(&self, charge: &mut Charge, now: Micros) -> bool {
        if self.rule.adaptive.is_none() {
            return true;
        }
        charge.tightened = self.tightened().map(Box::new);
        let monitor = self.rules.monitors.get(self.positions.0);
        let Some(wait) = monitor.and_then(|monitor| monitor.barred_for(now)) else { return true };
        charge.refuse(Cause::Tripped, Verdict::NotYet, wait);
        false
    }
}

impl Passage {
    /// Tells adaptive rules of the decision. `admitted`: when the request went on, if it did.
    #[inline]
    pub(super) fn report_decision(&mut self, admitted: Option<Micros>) {
        if self.rules.monitors.0.is_empty() {
            return;
        }
        for (mut monitor, charges) in self.rules.monitors.of(&self.charges) {
            if charges.iter().any(is_held_back) {
                monitor.held_back();
            }
            let Some(now) = admitted else { continue };
            monitor.admitted(now);
            self.timed_from = admitted;
            for standing in charges.iter().filter_map(|charge| self.rules.standing(charge)) {
                if let Some(quota) = standing.quota.filter(|_| standing.rule.holds_slots()) {
                    let free = standing.answer.remaining as f64 / quota.capacity.max(1) as f64;
                    monitor.slots_in_use(1.0 - free);
                }
            }
        }
    }
}

/// A ban, or a missing key, is no sign that the limit is too low.
fn is_held_back(charge: &Charge) -> bool {
    let is_banned = charge.answer.is_some_and(|answer| answer.verdict == Verdict::Banned);
    charge.was_delayed
        || matches!(charge.cause(), Some(Cause::Limit | Cause::Tripped)) && !is_banned
}

impl<H: Host> Worker<H> {
    /// `read` gives the response's headers. None: the stream ended without any.
    #[inline]
    pub(super) fn report_response(&self, passage: &mut Passage, read: Option<Read>) {
        let Some(admitted) = passage.timed_from.take() else { return };
        let now = self.host.now();
        for (mut monitor, _) in passage.rules.monitors.of(&passage.charges) {
            match read.map(|read| monitor.read(read, now.saturating_sub(admitted))) {
                Some(response) => monitor.answered(admitted, now, response),
                None => monitor.abandoned(admitted, now),
            }
        }
    }

    pub(super) fn adapt_on_tick(&mut self, now: Micros) {
        let wall = now.saturating_add_signed(self.control.wall.offset);
        for (position, mut monitor) in self.rules.monitors.all() {
            monitor.tick(&self.host, now, wall);
            if let (Some(gauges), Some(rule)) =
                (monitor.changed_gauges(now), self.rules.policy.rule(position))
            {
                self.effects.extend(gauges.map(|(gauge, value)| Effect::Gauge {
                    stat: format!("penstock.adaptive.{}.{gauge}", rule.name),
                    value,
                }));
            }
        }
    }

    pub(super) fn publish_loads(&self, loads: &BTreeMap<String, Load>, now: Micros) {
        for (_, monitor) in self.rules.monitors.all() {
            if let Some(load) = monitor.source().and_then(|source| loads.get(source)) {
                monitor.record_load(&self.host, load, now);
            }
        }
    }

    pub(super) fn adaptive_statuses(&self, now: Micros) -> BTreeMap<String, AdaptiveStatus> {
        let statuses = self.rules.monitors.all().filter_map(|(position, monitor)| {
            let rule = self.rules.policy.rule(position)?;
            Some((rule.name.clone(), monitor.status(&self.host, now)))
        });
        statuses.collect()
    }
}
