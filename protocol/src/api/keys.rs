use serde::{Deserialize, Serialize};

use crate::{Fingerprint, is_default};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(default, deny_unknown_fields)]
pub struct KeysQuery {
    /// How far back to look: at least 20 seconds and at most a day. Default: 5 minutes.
    #[serde(skip_serializing_if = "is_default")]
    pub range_ms: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub rule: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub group: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub order: KeyOrder,
    /// Default 20, at most 500.
    #[serde(skip_serializing_if = "is_default")]
    pub limit: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum KeyOrder {
    #[default]
    Requests,
    /// Leaves out keys that were never refused.
    Refused,
    Peak,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct TopKeys {
    /// The counts cover the time from here to now, which is as much of the range as whole slots fill.
    pub since_ms: u64,
    pub keys: Vec<KeyActivity>,
}

/// Counts come from bounded sketches, so they are never too high and may be too low.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct KeyActivity {
    #[serde(flatten)]
    pub key: Key,
    pub requests: u64,
    /// Of `requests`, those refused, or that shadow mode would have refused.
    pub refused: u64,
    /// The most requests in one second: on one proxy for a proxy rule, on one group for a fleet rule.
    pub peak_second: u64,
    /// The most requests in one minute of the clock, on all proxies.
    pub peak_minute: u64,
    /// Set while the key is on the list of bans.
    pub banned_until_ms: Option<u64>,
}

/// One key under one rule.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Key {
    pub rule: String,
    pub fingerprint: Fingerprint,
    /// An address in full; a value that may be secret as `…` and its last four characters.
    pub label: String,
}

/// Names a key by its values or by its fingerprint. A rule without a key needs neither.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct KeyRef {
    pub rule: String,
    /// One value for each part of the rule's key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub fingerprint: Option<Fingerprint>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct KeyState {
    #[serde(flatten)]
    pub key: Key,
    /// One for a fleet rule. For a proxy rule, one for each proxy that answered, emptiest first.
    pub balances: Vec<KeyBalance>,
    /// Proxies that did not answer in time.
    pub unanswered: u32,
    pub ban: Option<Ban>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct KeyBalance {
    /// The proxy's `id`. Null for a fleet rule.
    pub proxy: Option<String>,
    pub node: Option<String>,
    /// The most that the bucket holds.
    pub capacity: u64,
    pub remaining: u64,
    pub full_in_ms: u64,
    /// The rest of a ban under the rule's own `ban`. A reset or an unban lifts it.
    pub banned_for_ms: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct NewBan {
    pub rule: String,
    /// One value for each part of the rule's key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub fingerprint: Option<Fingerprint>,
    /// At most a year.
    pub duration_ms: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: String,
}

/// A ban made through the API. Those under a rule's own `ban` live in the proxies.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Ban {
    #[serde(flatten)]
    pub key: Key,
    pub created_ms: u64,
    pub until_ms: u64,
    pub author: String,
    pub reason: String,
}
