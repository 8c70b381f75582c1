//! One rule, ready to be applied.

use penstock_protocol::{
    Fingerprint,
    rules::{
        Algorithm, Cost, CostSource, KeyPart, Mode, OnMissingKey, OnOutage, Response, Rule, Scope,
        Settings, StatusRange,
    },
};

use super::{
    Choice, Tier,
    overrides::{Limits, Overrides},
};
use crate::{
    adaptive::Tuning,
    key::KeyHash,
    matcher::{Condition, Fit},
    request::Request,
    time::Micros,
};

#[derive(Debug)]
pub struct CompiledRule {
    pub name: String,
    pub when: Condition,
    pub unless: Vec<Condition>,
    pub key: Vec<KeyPart>,
    pub on_missing_key: OnMissingKey,
    pub show_keys: bool,
    pub algorithm: Algorithm,
    /// The rule's own limit, then the other limits that its overrides set.
    pub tiers: Vec<Tier>,
    pub(super) overrides: Overrides,
    pub max_delay: Micros,
    pub cost: Cost,
    /// Empty: every response counts.
    pub counted_statuses: Vec<StatusRange>,
    pub is_fleet: bool,
    pub on_outage: OnOutage,
    pub is_exact: bool,
    pub is_shadow: bool,
    pub response: Option<Response>,
    pub adaptive: Option<Box<Tuning>>,
}

impl CompiledRule {
    pub fn new(rule: &Rule, settings: &Settings) -> Self {
        Self::with_limits(rule, Limits::new(rule, settings))
    }

    pub(super) fn with_limits(rule: &Rule, limits: Limits) -> Self {
        let (tiers, overrides) = limits.finish();
        Self {
            name: rule.name.clone(),
            when: Condition::new(&rule.when),
            unless: rule.unless.iter().map(Condition::new).collect(),
            key: rule.key.clone(),
            on_missing_key: rule.on_missing_key,
            show_keys: rule.show_keys,
            algorithm: rule.effective_algorithm(),
            tiers,
            overrides,
            max_delay: rule.effective_max_delay().as_micros(),
            cost: rule.cost.clone(),
            counted_statuses: rule.count.clone().unwrap_or_default().status,
            is_fleet: rule.effective_scope() == Scope::Fleet,
            on_outage: rule.on_outage.unwrap_or_default(),
            is_exact: rule.exact,
            is_shadow: rule.mode == Mode::Shadow,
            response: rule.response.clone(),
            adaptive: Tuning::of(rule).map(Box::new),
        }
    }

    /// The position of the first `unless` that holds.
    pub fn exemption(&self, request: &Request) -> Option<usize> {
        self.unless.iter().position(|condition| condition.fit(request) == Fit::Exact)
    }

    /// None: unlimited.
    pub fn tier(&self, choice: Choice) -> Option<&Tier> {
        self.tiers.get(choice.tier?)
    }

    /// The limit that a key gets when no request is at hand, so that no `match` override fits.
    pub fn limit_for_key(&self, key: KeyHash, secret: Option<Fingerprint>) -> Choice {
        self.overrides.choose(&self.tiers, None, key, secret)
    }

    pub fn holds_slots(&self) -> bool {
        self.algorithm == Algorithm::Concurrency
    }

    /// Whether the response decides what a request finally costs.
    pub fn settles_later(&self) -> bool {
        let from_response = matches!(
            self.cost,
            Cost::Read { from: CostSource::ResponseHeader(_) | CostSource::Trailer(_), .. }
        );
        from_response || !self.counted_statuses.is_empty()
    }

    /// Whether `count` leaves the response out. `status` is read only if it has to be.
    pub fn ignores_response(&self, status: impl FnOnce() -> Option<u16>) -> bool {
        let is_listed = |status| self.counted_statuses.iter().any(|range| range.contains(status));
        !self.counted_statuses.is_empty() && status().is_some_and(|status| !is_listed(status))
    }

    /// Whether it needs more of the request's headers than one pseudo-header.
    pub(super) fn reads_headers(&self) -> bool {
        self.key.iter().any(|part| matches!(part, KeyPart::Header(_) | KeyPart::Cookie(_)))
            || std::iter::once(&self.when).chain(&self.unless).any(Condition::reads_headers)
    }
}
