//! The filter's own configuration: a rule file, plus where the filter runs.

use serde::{Deserialize, Serialize};

use crate::rules::{RuleFile, Span};

pub const DEFAULT_GROUP: &str = "default";
pub const DEFAULT_MAX_KEYS: u32 = 1_000_000;
pub const DEFAULT_QUOTA_TIMEOUT: Span = Span::from_millis(100);

/// Written as one flat mapping: `settings` and `rules` stand beside `admin`, `group` and `max_keys`.
#[derive(Clone, Debug, PartialEq)]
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
