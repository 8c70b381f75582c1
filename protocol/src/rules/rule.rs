use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    Adaptive, Algorithm, Cost, HeaderStyle, KeyPart, Limit, Match, Mode, OnMissingKey, OnOutage,
    Period, Scope, Span, StatusRange, read,
};
use crate::{Fingerprint, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct RuleFile {
    #[serde(default, skip_serializing_if = "is_default")]
    pub settings: Settings,
    #[serde(deserialize_with = "read::list")]
    #[cfg_attr(feature = "schema", schema(value_type = super::schema::RuleList))]
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    #[serde(skip_serializing_if = "is_default")]
    pub headers: HeaderStyle,
    /// IPv6 addresses that agree in this many leading bits are one client.
    #[serde(skip_serializing_if = "is_default_prefix")]
    pub ipv6_prefix: u8,
}

impl Default for Settings {
    fn default() -> Self {
        Self { headers: HeaderStyle::default(), ipv6_prefix: 64 }
    }
}

fn is_default_prefix(prefix: &u8) -> bool {
    *prefix == Settings::default().ipv6_prefix
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// The rule's identity: its counters follow the name. Letters, digits, `-` and `_`.
    #[cfg_attr(feature = "schema", schema(value_type = super::schema::Text))]
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "read::or_empty")]
    #[cfg_attr(feature = "schema", schema(value_type = Option<super::schema::Text>))]
    pub description: String,
    /// Which proxies apply the rule. Empty: those of every group.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "read::entries")]
    #[cfg_attr(feature = "schema", schema(value_type = super::schema::TextList))]
    pub groups: Vec<String>,
    #[serde(rename = "match")]
    #[serde(default, skip_serializing_if = "is_default")]
    pub when: Match,
    /// The rule passes over a request that meets any of these.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "read::list")]
    #[cfg_attr(feature = "schema", schema(value_type = super::schema::MatchList))]
    pub unless: Vec<Match>,
    /// Empty: one bucket for the rule.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "read::list")]
    #[cfg_attr(feature = "schema", schema(value_type = super::schema::KeyPartList))]
    pub key: Vec<KeyPart>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_missing_key: OnMissingKey,
    /// Lets keys that may be secret leave Envoy in full.
    #[serde(default, skip_serializing_if = "is_default")]
    pub show_keys: bool,
    pub limit: Limit,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub algorithm: Option<Algorithm>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub burst: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_delay: Option<Span>,
    /// The IANA time zone of calendar periods. Default: UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timezone: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cost: Cost,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<Count>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ban: Option<Span>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<Scope>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_outage: Option<OnOutage>,
    /// Fleet rules: take no leases.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exact: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode: Mode,
    /// The first that fits sets the limit.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "read::list")]
    #[cfg_attr(feature = "schema", schema(value_type = super::schema::OverrideList))]
    pub overrides: Vec<Override>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub response: Option<Response>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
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

    /// A copy that costs the same however many overrides the rule has.
    pub fn without_overrides(&self) -> Self {
        Self {
            name: self.name.clone(),
            description: self.description.clone(),
            groups: self.groups.clone(),
            when: self.when.clone(),
            unless: self.unless.clone(),
            key: self.key.clone(),
            timezone: self.timezone.clone(),
            cost: self.cost.clone(),
            count: self.count.clone(),
            overrides: Vec::new(),
            response: self.response.clone(),
            adaptive: self.adaptive.clone(),
            ..*self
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

/// Which responses count against the limit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct Count {
    #[cfg_attr(feature = "schema", schema(value_type = super::schema::StatusList))]
    pub status: Vec<StatusRange>,
}

/// Another limit, on the same counter, for some requests. It has exactly one of `match`, `key` and
/// `fingerprint`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct Override {
    #[serde(rename = "match")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<Box<Match>>,
    /// One value for each part of the rule's key.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "read::list")]
    #[cfg_attr(feature = "schema", schema(value_type = super::schema::TextList))]
    pub key: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<Fingerprint>,
    pub limit: Limit,
    /// Default: the count of this limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub burst: Option<u64>,
}

/// What a refused client gets in place of the standard reply.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Response {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    /// Names are in lower case.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "read::headers")]
    #[cfg_attr(feature = "schema", schema(value_type = super::schema::TextByName))]
    pub headers: BTreeMap<String, String>,
}
