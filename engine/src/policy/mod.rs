//! Rules compiled for one group of proxies, and what they ask of a request.

mod cost;
pub mod loader;
mod overrides;
mod rule;
mod tier;

use std::sync::Arc;

use penstock_protocol::{
    Fingerprint,
    rules::{Mode, OnMissingKey, Rule, RuleFile, Settings},
};

pub use self::{
    cost::parse_cost,
    overrides::Choice,
    rule::CompiledRule,
    tier::{Tier, quota_of},
};
use crate::{
    key::{Key, KeyHash, NoKey},
    matcher::Index,
    request::{Request, Source},
};

#[derive(Debug, Default)]
pub struct Policy {
    pub settings: Settings,
    /// Keyed rules first, as they are the likeliest to refuse, then by name: the order of the file
    /// changes no result.
    pub rules: Vec<Arc<CompiledRule>>,
    index: Index,
    reads_headers: bool,
}

/// What one rule asks of a request, under one key.
#[derive(Clone, Debug)]
pub struct Demand {
    /// A position in [`Policy::rules`].
    pub rule: usize,
    pub key: Key,
    pub hash: KeyHash,
    pub limit: Choice,
    pub cost: u64,
    /// Set where the request cannot be counted, and so is refused.
    pub fault: Option<NoKey>,
}

impl Policy {
    /// `file` has passed [`crate::rules::check`].
    pub fn compile(file: &RuleFile, group: &str) -> Self {
        let rules = file.rules.iter().filter(|rule| is_in_force(rule, group));
        let rules = rules.map(|rule| Arc::new(CompiledRule::new(rule, &file.settings)));
        Self::new(file.settings.clone(), rules.collect())
    }

    fn new(settings: Settings, mut rules: Vec<Arc<CompiledRule>>) -> Self {
        rules
            .sort_unstable_by(|a, b| (a.key.is_empty(), &a.name).cmp(&(b.key.is_empty(), &b.name)));
        let mut index = Index::default();
        (0..).zip(&rules).for_each(|(position, rule)| index.add(position, &rule.when));
        let reads_headers = rules.iter().any(|rule| rule.reads_headers());
        Self { settings, rules, index, reads_headers }
    }

    #[inline]
    pub fn rule(&self, position: usize) -> Option<&CompiledRule> {
        self.rules.get(position).map(Arc::as_ref)
    }

    pub fn request<'a>(&self, source: &'a dyn Source) -> Request<'a> {
        Request::new(source, self.reads_headers)
    }

    pub fn find(&self, name: &str) -> Option<(usize, &CompiledRule)> {
        let place = |is_unkeyed| {
            let order = |rule: &Arc<CompiledRule>| {
                (rule.key.is_empty(), rule.name.as_str()).cmp(&(is_unkeyed, name))
            };
            self.rules.binary_search_by(order).ok()
        };
        let position = [false, true].into_iter().find_map(place)?;
        Some((position, self.rule(position)?))
    }

    /// Calls `each` with every demand on the request, rule by rule.
    pub fn demands(
        &self,
        request: &Request,
        secret: Option<Fingerprint>,
        mut each: impl FnMut(Demand),
    ) {
        for position in self.index.candidates(request).iter().map(|number| *number as usize) {
            let Some(rule) = self.rule(position) else { continue };
            if !rule.when.holds(request) || rule.exemption(request).is_some() {
                continue;
            }
            let cost = cost::up_front(&rule.cost, request);
            let (mut combination, mut combinations) = (0, 1);
            while combination < combinations {
                let mut key = Key::default();
                let filled =
                    key.fill(&rule.key, rule.on_missing_key, &self.settings, request, combination);
                if matches!(filled, Err(NoKey::Missing(_)))
                    && rule.on_missing_key == OnMissingKey::Skip
                {
                    break;
                }
                let hash = key.hash();
                let limit = rule.overrides.choose(&rule.tiers, Some(request), hash, secret);
                each(Demand { rule: position, key, hash, limit, cost, fault: filled.err() });
                (combination, combinations) = (combination + 1, filled.unwrap_or(0));
            }
        }
    }
}

fn is_in_force(rule: &Rule, group: &str) -> bool {
    rule.mode != Mode::Off && rule.applies_to(group)
}
