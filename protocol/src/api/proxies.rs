use serde::{Deserialize, Serialize};

use crate::{
    is_default,
    sync::{AdaptiveStatus, Counts, QuotaHealth, Rejection, Revision, TableUse},
};

/// How many proxies are in each state. All but `stale` count live ones.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct FleetHealth {
    pub live: u32,
    /// Silent for 5 seconds. They leave the list after 5 minutes.
    pub stale: u32,
    /// Not yet on the newest revision.
    pub behind: u32,
    /// Refused the newest revision.
    pub rejecting: u32,
    pub breakers_open: u32,
    /// Forgot a live key within the last minute.
    pub forgetting: u32,
    /// Every group that has reported, by name.
    pub groups: Vec<Group>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Group {
    pub name: String,
    pub live: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Proxy {
    /// New each time Envoy starts.
    pub id: String,
    /// Envoy's node id.
    pub node: String,
    pub group: String,
    pub version: String,
    pub first_seen_ms: u64,
    pub last_seen_ms: u64,
    pub stale: bool,
    /// Null: its inline rules.
    pub revision: Option<Revision>,
    /// Whether it applies the newest revision.
    pub current: bool,
    pub rejected: Option<Rejection>,
    /// Since it started.
    pub requests: Counts,
    pub table: TableUse,
    /// Whether it forgot a live key within the last minute.
    pub forgetting: bool,
    pub quota: QuotaHealth,
}

/// One adaptive rule on one live proxy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct AdaptiveState {
    pub rule: String,
    /// The proxy's `id`.
    pub proxy: String,
    pub node: String,
    pub group: String,
    pub status: AdaptiveStatus,
}

/// One host's load, as shares from 0 to 1. A source's load is the mean over its hosts that have
/// pushed within the last 10 seconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct PushedLoad {
    /// Tells apart the hosts that push to one source.
    #[serde(skip_serializing_if = "is_default")]
    pub host: String,
    pub cpu: Option<f64>,
    pub memory: Option<f64>,
}
