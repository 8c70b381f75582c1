use serde::{Deserialize, Serialize};

use super::HistoryEntry;
use crate::{
    is_default,
    sync::{Counts, Signals},
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(default, deny_unknown_fields)]
pub struct RangeQuery {
    /// How far back to look: up to 30 days. Default: 5 minutes.
    #[serde(skip_serializing_if = "is_default")]
    pub range_ms: Option<u64>,
    /// Where the range ends. Default: now.
    #[serde(skip_serializing_if = "is_default")]
    pub end_ms: Option<u64>,
    /// About the most steps wanted. Default: 360 for a series (at most 3,600) and 20 for activity
    /// (at most 120).
    #[serde(skip_serializing_if = "is_default")]
    pub points: Option<u32>,
    /// One rule's decisions. Default: requests, matched by a rule or not.
    #[serde(skip_serializing_if = "is_default")]
    pub rule: Option<String>,
    /// Default: every group.
    #[serde(skip_serializing_if = "is_default")]
    pub group: Option<String>,
}

/// Equal steps, aligned to the clock. The last two seconds are left out, as reports for them are
/// still on their way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Series<Point> {
    pub start_ms: u64,
    pub step_ms: u64,
    /// How much of the last step has passed: less than `step_ms` while it is unfinished.
    pub last_step_ms: u64,
    /// Counts are per step, not per second. Null: no proxy reported on that step.
    pub points: Vec<Option<Point>>,
    /// Revisions within the range, oldest first; with `rule`, those that changed it. At most 100.
    pub marks: Vec<HistoryEntry>,
}

/// Means over a step and over proxies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct AdaptivePoint {
    /// On one proxy: requests a second, or in flight for `concurrency`.
    pub limit: f64,
    /// The share of circuits that were not closed, from 0 to 1.
    pub open: f64,
    pub signals: Signals,
}

/// Every rule at a glance.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Activity {
    pub start_ms: u64,
    pub step_ms: u64,
    /// Busiest first. A rule that has never matched is left out.
    pub rules: Vec<RuleActivity>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct RuleActivity {
    pub name: String,
    /// Within the range.
    pub counts: Counts,
    /// At any time.
    pub last_match_ms: u64,
    /// Decisions in each step. Empty if there were none in the range.
    pub matched: Vec<u64>,
    /// Of `matched`, those denied or that shadow mode would have denied. Empty if there were none.
    pub refused: Vec<u64>,
}
