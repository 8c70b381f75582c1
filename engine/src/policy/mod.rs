//! Rules compiled for one group of proxies, and what they ask of a request.

mod cost;
mod overrides;
mod tier;

use penstock_protocol::{
    Fingerprint,
    rules::{
        Algorithm, Cost, CostSource, KeyPart, Match, Mode, OnMissingKey, OnOutage, Response, Rule,
        RuleFile, Scope, Settings, StatusRange,
    },
};

use self::overrides::Overrides;
pub use self::{
    cost::parse_cost,
    overrides::Choice,
    tier::{Tier, quota_of},
};
use crate::{
    adaptive::Tuning,
    compact,
    key::{Key, KeyHash, NoKey},
    matcher::{Condition, Fit, Index},
    request::{Request, Source},
    time::Micros,
};

#[derive(Debug, Default)]
pub struct Policy {
    pub settings: Settings,
    /// Keyed rules first, as they are the likeliest to refuse, then by name: the order of the file
    /// changes no result.
    pub rules: Vec<CompiledRule>,
    index: Index,
    reads_headers: bool,
}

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
    overrides: Overrides,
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
    #[cold]
    pub fn compile(file: &RuleFile, group: &str) -> Self {
        let applies = |rule: &&Rule| rule.mode != Mode::Off && rule.applies_to(group);
        let mut rules: Vec<&Rule> = file.rules.iter().filter(applies).collect();
        compact::sort_by(&mut rules, |a, b| {
            (a.key.is_empty(), &a.name).cmp(&(b.key.is_empty(), &b.name))
        });
        Self {
            settings: file.settings.clone(),
            index: Index::new((0..).zip(rules.iter().map(|rule| &rule.when))),
            reads_headers: rules.iter().any(|rule| reads_headers(rule)),
            rules: rules.iter().map(|rule| CompiledRule::new(rule, &file.settings)).collect(),
        }
    }

    pub fn request<'a>(&self, source: &'a dyn Source) -> Request<'a> {
        Request::new(source, self.reads_headers)
    }

    pub fn find(&self, name: &str) -> Option<(usize, &CompiledRule)> {
        self.rules.iter().enumerate().find(|(_, rule)| rule.name == name)
    }

    /// Calls `each` with every demand on the request, rule by rule.
    pub fn demands(
        &self,
        request: &Request,
        secret: Option<Fingerprint>,
        mut each: impl FnMut(Demand),
    ) {
        for position in self.index.candidates(request).iter().map(|number| *number as usize) {
            let Some(rule) = self.rules.get(position) else { continue };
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

impl CompiledRule {
    #[cold]
    pub fn new(rule: &Rule, settings: &Settings) -> Self {
        let (tiers, overrides) = Overrides::compile(rule, settings);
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

    pub fn counts_status(&self, status: u16) -> bool {
        let mut ranges = self.counted_statuses.iter();
        self.counted_statuses.is_empty()
            || ranges.any(|range| (range.first..=range.last).contains(&status))
    }
}

/// Whether the rule needs more of the headers than one pseudo-header.
fn reads_headers(rule: &Rule) -> bool {
    let needs_all = |spec: &Match| {
        let pseudo = [&spec.methods, &spec.hosts, &spec.paths];
        !spec.headers.is_empty() || pseudo.iter().filter(|list| !list.is_empty()).count() > 1
    };
    rule.key.iter().any(|part| matches!(part, KeyPart::Header(_) | KeyPart::Cookie(_)))
        || std::iter::once(&rule.when).chain(&rule.unless).any(needs_all)
}
