//! One request on its way through the rules that it matched.

use std::{cell::RefCell, rc::Rc};

use penstock_protocol::quota::{Answer, Quota, Take, Verdict};

use super::{Decision, Outcome, adaptive::Monitors, stats::Tally};
use crate::{
    key::KeyHash,
    policy::{CompiledRule, Demand, Policy, Tier},
    reply::{Cause, Standing},
    table::Address,
    time::Micros,
};

/// One revision of the rules. A request keeps the one that it began under.
pub struct InForce {
    pub policy: Policy,
    /// One for each rule.
    pub tallies: Vec<RefCell<Tally>>,
    pub monitors: Monitors,
}

pub struct Passage {
    pub rules: Rc<InForce>,
    /// Those of one rule are next to each other.
    pub charges: Vec<Charge>,
    pub stage: Stage,
    pub arrived: Micros,
    /// When it went on, while an adaptive rule waits for its response.
    pub timed_from: Option<Micros>,
    /// The line that it stands in for a concurrency slot, and its place there.
    pub slot_queue: Option<(Address, u64)>,
    /// The stream is gone. The passage stays only while answers are out.
    pub has_ended: bool,
    pub is_counted: bool,
    /// Made while the stream was paused.
    pub undelivered: Option<Box<Decision>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Deciding,
    AwaitingTurn,
    Admitted,
    Refused,
}

/// What one rule charges a request, under one key.
pub struct Charge {
    pub demand: Demand,
    pub state: State,
    /// None where no bucket was consulted.
    pub answer: Option<Answer>,
    /// When its reserved turn comes. 0: it has none.
    pub due: Micros,
    pub was_delayed: bool,
    /// A fleet rule's key that is busy enough on this proxy to take leases.
    pub has_stock: bool,
    /// What it finally costs, once that is known.
    pub owed: Option<u64>,
    /// The quota that an adaptive rule had in force, if less than the stated one.
    pub tightened: Option<Box<Quota>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Open,
    /// The quota service has been asked.
    Asked,
    /// Charged, and it may yet be given back.
    Held(Place),
    Refused(Cause),
    /// Passed, with nothing left to do.
    Closed,
}

/// Where a charge was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Table,
    Service,
    Lease,
    /// This proxy's share of a fleet limit, during an outage.
    Share,
}

/// One key's bucket under one limit.
#[derive(Clone, Copy)]
pub struct BucketRef<'a> {
    pub rules: &'a Rc<InForce>,
    pub rule: &'a CompiledRule,
    pub tier: &'a Tier,
    pub key: KeyHash,
    /// Of the rule and of its tier.
    pub positions: (usize, usize),
}

/// A [`BucketRef`] that can be kept.
#[derive(Clone)]
pub struct KeptBucket {
    rules: Rc<InForce>,
    positions: (usize, usize),
    key: KeyHash,
}

impl InForce {
    pub fn new(policy: Policy, group: &str, earlier: &Monitors) -> Rc<Self> {
        let tallies = policy.rules.iter().map(|_| RefCell::default()).collect();
        Rc::new(Self { monitors: Monitors::new(&policy, group, earlier), policy, tallies })
    }

    pub fn rule(&self, charge: &Charge) -> Option<&CompiledRule> {
        self.policy.rule(charge.demand.rule)
    }

    pub fn is_shadow(&self, charge: &Charge) -> bool {
        self.rule(charge).is_some_and(|rule| rule.is_shadow)
    }

    /// None where the charge is unlimited.
    pub fn bucket<'a>(self: &'a Rc<Self>, charge: &Charge) -> Option<BucketRef<'a>> {
        self.bucket_at(charge.demand.rule, charge.demand.limit.tier?, charge.demand.hash)
    }

    pub fn bucket_at(
        self: &Rc<Self>,
        rule: usize,
        tier: usize,
        key: KeyHash,
    ) -> Option<BucketRef<'_>> {
        let compiled = self.policy.rule(rule)?;
        Some(BucketRef {
            rules: self,
            rule: compiled,
            tier: compiled.tiers.get(tier)?,
            key,
            positions: (rule, tier),
        })
    }

    pub fn standing<'a>(&'a self, charge: &'a Charge) -> Option<Standing<'a>> {
        let rule = self.rule(charge)?;
        let tier = rule.tier(charge.demand.limit).filter(|_| charge.answer.is_some());
        let never = Answer { verdict: Verdict::Never, ..Answer::default() };
        Some(Standing {
            rule,
            quota: tier.map(|tier| charge.tightened.as_deref().unwrap_or(&tier.quota)),
            answer: charge.answer.unwrap_or(never),
        })
    }
}

impl Passage {
    pub fn new(rules: Rc<InForce>, charges: Vec<Charge>, arrived: Micros) -> Self {
        Self {
            rules,
            charges,
            stage: Stage::Deciding,
            arrived,
            timed_from: None,
            slot_queue: None,
            has_ended: false,
            is_counted: false,
            undelivered: None,
        }
    }

    pub fn awaits_answers(&self) -> bool {
        self.charges.iter().any(|charge| charge.state == State::Asked)
    }

    pub fn enforced(&self) -> impl Iterator<Item = &Charge> {
        self.charges.iter().filter(|charge| !self.rules.is_shadow(charge))
    }

    /// Whether an enforced rule has yet to be asked, with nothing in the way of asking it.
    pub fn is_undecided(&self) -> bool {
        self.enforced().any(|charge| charge.state == State::Open)
            && !self.is_refused()
            && !self.awaits_answers()
    }

    pub fn is_refused(&self) -> bool {
        self.enforced().any(|charge| charge.cause().is_some())
    }

    /// Whether the rest of the stream matters to an admitted request's charge.
    pub fn is_unfinished(&self, charge: &Charge) -> bool {
        match charge.state {
            State::Asked => true,
            State::Held(_) => self
                .rules
                .rule(charge)
                .is_some_and(|rule| rule.settles_later() || rule.holds_slots()),
            _ => false,
        }
    }

    /// What one rule did with the request. None: nothing, as another rule refused it.
    pub fn outcome(&self, charge: &Charge) -> Option<Outcome> {
        match (charge.cause(), self.stage) {
            (Some(_), Stage::Refused) => Some(Outcome::Denied),
            (None, Stage::Refused) => None,
            (Some(_), _) => Some(Outcome::ShadowDenied),
            (None, _) => Some(if charge.was_delayed { Outcome::Delayed } else { Outcome::Allowed }),
        }
    }
}

impl Charge {
    pub fn new(demand: Demand) -> Self {
        Self {
            demand,
            state: State::Open,
            answer: None,
            due: 0,
            was_delayed: false,
            has_stock: false,
            owed: None,
            tightened: None,
        }
    }

    pub fn cause(&self) -> Option<Cause> {
        match self.state {
            State::Refused(cause) => Some(cause),
            _ => None,
        }
    }

    pub fn refuse(&mut self, cause: Cause, verdict: Verdict, wait: Micros) {
        self.refuse_with(cause, Answer { verdict, wait, reset: wait, ..Answer::default() });
    }

    pub fn refuse_with(&mut self, cause: Cause, answer: Answer) {
        (self.state, self.answer) = (State::Refused(cause), Some(answer));
    }
}

impl BucketRef<'_> {
    pub fn keep(&self) -> KeptBucket {
        KeptBucket { rules: Rc::clone(self.rules), positions: self.positions, key: self.key }
    }

    /// Whether a charge has to be marked as one that cannot lead to a ban yet.
    pub fn is_unsettled(&self) -> bool {
        self.tier.quota.ban > 0 && self.rule.settles_later()
    }

    pub fn take(&self, cost: u64, max_delay: Micros, holder: u32) -> Take {
        let holder = if self.rule.holds_slots() { holder } else { 0 };
        Take { cost, max_delay, unsettled: self.is_unsettled(), holder, lease: None }
    }
}

impl KeptBucket {
    pub fn get(&self) -> Option<BucketRef<'_>> {
        self.rules.bucket_at(self.positions.0, self.positions.1, self.key)
    }
}
