//! The filter's own configuration: a rule file, plus where the filter runs.

use serde::{Deserialize, Serialize};

use crate::{
    is_default,
    rules::{Rule, RuleFile, Settings, Span},
};

pub const DEFAULT_GROUP: &str = "default";
pub const DEFAULT_MAX_KEYS: u32 = 1_000_000;
pub const DEFAULT_QUOTA_TIMEOUT: Span = Span::from_millis(100);

/// Written as one flat mapping: `settings` and `rules` stand beside `admin`, `group` and `max_keys`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Flat", into = "Flat")]
pub struct FilterConfig {
    pub file: RuleFile,
    pub admin: Option<AdminLink>,
    pub group: String,
    pub max_keys: u32,
}

impl Default for FilterConfig {
    fn default() -> Self {
        Self {
            file: RuleFile::default(),
            admin: None,
            group: DEFAULT_GROUP.to_owned(),
            max_keys: DEFAULT_MAX_KEYS,
        }
    }
}

/// How the filter reaches `penstock serve`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AdminLink {
    /// The Envoy cluster that leads to the server.
    pub cluster: String,
    /// Without one, the filter reads `PENSTOCK_PROXY_TOKEN` from the VM's environment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    /// The cluster of `--quota-only` replicas, if they serve quota calls.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quota_cluster: Option<String>,
    /// How long a request waits for a quota call before `on_outage` applies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quota_timeout: Option<Span>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Flat {
    #[serde(skip_serializing_if = "Option::is_none")]
    admin: Option<AdminLink>,
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_keys: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    settings: Settings,
    #[serde(skip_serializing_if = "Option::is_none")]
    rules: Option<Vec<Rule>>,
}

impl TryFrom<Flat> for FilterConfig {
    type Error = &'static str;

    fn try_from(flat: Flat) -> Result<Self, Self::Error> {
        if flat.rules.is_none() && flat.admin.is_none() {
            return Err(
                "add `rules`, or `admin` to get them from a server; `rules: []` means none",
            );
        }
        Ok(Self {
            file: RuleFile { settings: flat.settings, rules: flat.rules.unwrap_or_default() },
            admin: flat.admin,
            group: flat.group.unwrap_or_else(|| DEFAULT_GROUP.to_owned()),
            max_keys: flat.max_keys.unwrap_or(DEFAULT_MAX_KEYS),
        })
    }
}

impl From<FilterConfig> for Flat {
    fn from(config: FilterConfig) -> Self {
        let RuleFile { settings, rules } = config.file;
        Self {
            rules: (config.admin.is_none() || !rules.is_empty()).then_some(rules),
            admin: config.admin,
            group: Some(config.group).filter(|group| group != DEFAULT_GROUP),
            max_keys: Some(config.max_keys).filter(|keys| *keys != DEFAULT_MAX_KEYS),
            settings,
        }
    }
}
