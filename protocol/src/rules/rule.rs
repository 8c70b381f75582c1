use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Adaptive, CostSource, KeyPart, Limit, Match, Period, Span, StatusRange};
use crate::Fingerprint;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RuleFile {
    pub settings: Settings,
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub headers: HeaderStyle,
    /// IPv6 addresses that agree in this many leading bits are one client.
    pub ipv6_prefix: u8,
}

impl Default for Settings {
    fn default() -> Self {
        Self { headers: HeaderStyle::default(), ipv6_prefix: 64 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HeaderStyle {
    #[default]
    Ietf,
    XRatelimit,
    Both,
    None,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// The rule's identity: its counters follow the name. Letters, digits, `-` and `_`.
    pub name: String,
    pub description: String,
    /// Which proxies apply the rule. Empty: those of every group.
    pub groups: Vec<String>,
    #[serde(rename = "match")]
    pub when: Match,
    /// The rule passes over a request that meets any of these.
    pub unless: Vec<Match>,
    /// Empty: one bucket for the rule.
    pub key: Vec<KeyPart>,
    pub on_missing_key: OnMissingKey,
    /// Lets keys that may be secret leave Envoy in full.
    pub show_keys: bool,
    pub limit: Limit,
    pub algorithm: Option<Algorithm>,
    pub burst: Option<u64>,
    pub max_delay: Option<Span>,
    /// The IANA time zone of calendar periods. Default: UTC.
    pub timezone: Option<String>,
    pub cost: Cost,
    pub count: Option<Count>,
    pub ban: Option<Span>,
    pub scope: Option<Scope>,
    pub on_outage: Option<OnOutage>,
    /// Fleet rules: take no leases.
    pub exact: bool,
    pub mode: Mode,
    /// The first that fits sets the limit.
    pub overrides: Vec<Override>,
    pub response: Option<Response>,
    pub adaptive: Option<Box<Adaptive>>,
}

impl Rule {
    /// A rule with every other field at its default.
    pub fn new(name: impl Into<String>, limit: Limit) -> Self {
        Self {
            name: name.into(),
            description: String::new(),
            groups: Vec::new(),
            when: Match::default(),
            unless: Vec::new(),
            key: Vec::new(),
            on_missing_key: OnMissingKey::default(),
            show_keys: false,
            limit,
            algorithm: None,
            burst: None,
            max_delay: None,
            timezone: None,
            cost: Cost::default(),
            count: None,
            ban: None,
            scope: None,
            on_outage: None,
            exact: false,
            mode: Mode::default(),
            overrides: Vec::new(),
            response: None,
            adaptive: None,
        }
    }

    /// The stated algorithm, or the default for the limit's period.
    pub fn effective_algorithm(&self) -> Algorithm {
        self.algorithm.unwrap_or(match self.limit {
            Limit::Rate { period: Period::Calendar(_), .. } => Algorithm::FixedWindow,
            _ => Algorithm::TokenBucket,
        })
    }

    /// The stated `max_delay`, or the default for the algorithm.
    pub fn effective_max_delay(&self) -> Span {
        self.max_delay.unwrap_or(match self.algorithm {
            Some(Algorithm::LeakyBucket) => Span::from_secs(1),
            _ => Span::ZERO,
        })
    }

    pub fn effective_scope(&self) -> Scope {
        self.scope.unwrap_or_default()
    }

    pub fn applies_to(&self, group: &str) -> bool {
        self.groups.is_empty() || self.groups.iter().any(|own| own == group)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Algorithm {
    #[default]
    TokenBucket,
    LeakyBucket,
    FixedWindow,
    SlidingWindow,
    SlidingLog,
    Concurrency,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnMissingKey {
    /// Count the request under its address.
    #[default]
    Ip,
    /// Count all such requests together.
    Shared,
    Skip,
    Deny,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// Each Envoy counts alone.
    #[default]
    Proxy,
    /// One count for all.
    Fleet,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnOutage {
    /// Each proxy enforces its share of the limit.
    #[default]
    Share,
    Allow,
    Deny,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Enforce,
    Shadow,
    Off,
}

/// Written `5`, or `{from: header:NAME, default: 1}`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cost {
    Fixed(u64),
    Read { from: CostSource, default: u64 },
}

impl Default for Cost {
    fn default() -> Self {
        Self::Fixed(1)
    }
}

/// Which responses count against the limit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Count {
    pub status: Vec<StatusRange>,
}

/// Another limit, on the same counter, for some requests. It has exactly one of `match`, `key` and
/// `fingerprint`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Override {
    #[serde(rename = "match")]
    pub when: Option<Box<Match>>,
    /// One value for each part of the rule's key.
    pub key: Vec<String>,
    pub fingerprint: Option<Fingerprint>,
    pub limit: Limit,
    /// Default: the count of this limit.
    pub burst: Option<u64>,
}

/// What a refused client gets in place of the standard reply.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Response {
    pub status: Option<u16>,
    pub body: Option<String>,
    /// Names are in lower case.
    pub headers: BTreeMap<String, String>,
}
