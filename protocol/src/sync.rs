//! The one call that a proxy repeats: its report goes up, the desired state comes down.
//! These messages ignore unknown fields. The rules inside them do not.

use std::{collections::BTreeMap, ops::AddAssign};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Fingerprint, is_default};

/// `POST`, with a proxy token. The server may hold the call for [`HOLD_MILLIS`].
pub const PATH: &str = "/api/v1/sync";
pub const HOLD_MILLIS: u64 = 1_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// Random, and new each time Envoy starts: the proxy's identity.
    pub boot: String,
    /// Envoy's node id: a label only.
    pub node: String,
    pub group: String,
    pub version: String,
    /// Rises with each report of this boot. A report that is not the newest seen is stale.
    pub sequence: u64,
    /// The monotonic time since the last report that was answered, or since start-up. Growth in
    /// the counters happened within it.
    pub span_ms: u64,
    /// The server's rules in force. None: the inline ones.
    pub revision: Option<Revision>,
    pub rejected: Option<Rejection>,
    /// The versions last received, which the server compares for equality.
    pub seen: Seen,
    /// Requests since start-up, each under one outcome, matched by a rule or not.
    pub requests: Counts,
    /// Decisions since start-up, for the rules that changed since the last report that this run of
    /// the server answered. A count that falls has restarted from zero.
    pub decisions: BTreeMap<String, Counts>,
    /// Each rule's heaviest keys over the last `keys_span_ms`. Not cumulative, and sent only once.
    pub keys: BTreeMap<String, Vec<KeyCounts>>,
    pub keys_span_ms: u64,
    pub table: TableUse,
    pub quota: QuotaHealth,
    pub adaptive: BTreeMap<String, AdaptiveStatus>,
    /// Answers to the last reply's `lookups`.
    pub balances: Vec<Balance>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    /// Random but never 0, and new each time the server starts.
    pub run: u64,
    /// The key of fingerprints.
    pub secret: Fingerprint,
    /// None: the server has never had rules saved, so those in force stay.
    pub revision: Option<Revision>,
    /// The rule file, unless the report named `revision` as in force or rejected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<Box<RawValue>>,
    pub bans_version: u64,
    /// Every ban in force, unless the report had seen `bans_version`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bans: Option<Vec<Ban>>,
    /// The id of the newest reset ever made.
    pub last_reset: u64,
    /// Resets after the one that the report had seen. Empty for a proxy's first report.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resets: Vec<Target>,
    /// Keys whose balance someone is waiting for. The proxy reports again at once.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lookups: Vec<Lookup>,
    /// Live proxies in this proxy's group.
    pub proxies: u32,
    /// How many entries the next report's `keys` may hold in all.
    pub key_budget: u32,
    /// The newest pushed load of each source.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub loads: BTreeMap<String, Load>,
}

// These are not generic, so that their code is made in this crate, which the filter builds for size.
impl Report {
    #[inline(never)]
    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }
}

impl Reply {
    #[inline(never)]
    pub fn from_json(json: &[u8]) -> Option<Self> {
        serde_json::from_str(str::from_utf8(json).ok()?).ok()
    }
}

/// Compared for equality only: a restored or replaced database has another id.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Revision {
    pub database: String,
    pub number: u64,
}

/// Rules that a proxy refused whole.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Rejection {
    pub revision: Revision,
    pub reason: String,
}

/// All are None until the first reply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Seen {
    pub run: Option<u64>,
    pub bans_version: Option<u64>,
    pub last_reset: Option<u64>,
}

/// Outcomes exclude each other: a request that passed after a wait is `delayed`, not `allowed`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Counts {
    pub allowed: u64,
    pub denied: u64,
    pub delayed: u64,
    pub shadow_denied: u64,
}

impl Counts {
    /// Everything that went on to the upstream.
    pub fn passed(&self) -> u64 {
        self.allowed.saturating_add(self.delayed).saturating_add(self.shadow_denied)
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, more: Self) {
        self.allowed = self.allowed.saturating_add(more.allowed);
        self.denied = self.denied.saturating_add(more.denied);
        self.delayed = self.delayed.saturating_add(more.delayed);
        self.shadow_denied = self.shadow_denied.saturating_add(more.shadow_denied);
    }
}

/// Counts come from a bounded sketch, so they are never too high and may be too low.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct KeyCounts {
    pub key: Fingerprint,
    /// An address in full; a value that may be secret as `…` and its last four characters,
    /// or under `show_keys` in full, between two U+001F.
    pub label: String,
    pub requests: u64,
    /// Of `requests`, those refused, or that shadow mode would have refused.
    pub refused: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct TableUse {
    /// Live keys, as of the last walk through the table.
    pub keys: u64,
    pub max_keys: u64,
    /// Live keys given up for lack of room, since start-up.
    pub forgotten: u64,
}

/// Upper bounds of [`QuotaHealth::latency`], in microseconds. One more bucket takes the rest.
pub const QUOTA_LATENCY_BOUNDS: [u64; 9] =
    [250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000];

/// A proxy's view of the quota service. Counters run since start-up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct QuotaHealth {
    pub calls: u64,
    pub failed_calls: u64,
    /// Calls by duration; each is in one bucket.
    pub latency: [u64; 10],
    pub latency_sum_micros: u64,
    /// Fleet decisions made from a lease or a remembered refusal.
    pub decided_locally: u64,
    /// Fleet decisions that waited for a call.
    pub decided_by_call: u64,
    /// Fleet decisions made by `on_outage`.
    pub decided_by_outage: u64,
    pub breaker_open: bool,
}

impl AddAssign for QuotaHealth {
    fn add_assign(&mut self, more: Self) {
        let add = |total: &mut u64, more: u64| *total = total.saturating_add(more);
        add(&mut self.calls, more.calls);
        add(&mut self.failed_calls, more.failed_calls);
        self.latency.iter_mut().zip(more.latency).for_each(|(total, more)| add(total, more));
        add(&mut self.latency_sum_micros, more.latency_sum_micros);
        add(&mut self.decided_locally, more.decided_locally);
        add(&mut self.decided_by_call, more.decided_by_call);
        add(&mut self.decided_by_outage, more.decided_by_outage);
        self.breaker_open = self.breaker_open.max(more.breaker_open);
    }
}

/// Where an adaptive rule stands on one proxy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct AdaptiveStatus {
    /// Requests a second, or in flight for `concurrency`.
    pub limit: f64,
    pub circuit: Circuit,
    /// Why the limit last changed, in words.
    pub reason: String,
    pub signals: Signals,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Circuit {
    #[default]
    Closed,
    Open,
    Probing,
}

/// None stands for a signal that is stale or has too few samples. Shares run from 0 to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Signals {
    /// Admitted requests a second.
    pub rate: Option<f64>,
    pub latency_mean_ms: Option<f64>,
    pub latency_p95_ms: Option<f64>,
    pub latency_p99_ms: Option<f64>,
    pub error_rate: Option<f64>,
    pub cpu: Option<f64>,
    pub memory: Option<f64>,
}

/// Pushed upstream load. Shares run from 0 to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Load {
    pub cpu: Option<f64>,
    pub memory: Option<f64>,
    pub age_ms: u64,
}

/// One key under one rule.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub rule: String,
    pub key: Fingerprint,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ban {
    pub target: Target,
    /// Relative, so that clocks need not agree.
    pub remaining_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lookup {
    pub id: u64,
    pub target: Target,
}

/// What one key has left on one proxy, under the limit that its key selects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Balance {
    /// The lookup's id.
    pub id: u64,
    /// The most that the bucket holds.
    pub capacity: u64,
    pub remaining: u64,
    /// Until the bucket is full again.
    pub full_in_ms: u64,
    /// The rest of a ban under the rule's `ban`.
    #[serde(skip_serializing_if = "is_default")]
    pub banned_for_ms: u64,
}
