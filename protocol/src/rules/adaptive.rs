use serde::{Deserialize, Serialize};

use super::{Limit, Percent, Span};
use crate::is_default;

/// Lets a rule find the limit that keeps its upstream healthy. The rule's own limit is the ceiling.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Adaptive {
    #[serde(skip_serializing_if = "is_default")]
    pub controller: Controller,
    #[serde(skip_serializing_if = "is_default")]
    pub target: Thresholds,
    /// Whose pushed CPU and memory to use. Default: the ORCA response header.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<Limit>,
    /// How much recent time the signals are smoothed over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<Span>,
    /// The least time between a cut and the next change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cooldown: Option<Span>,
    /// `aimd`: the factor of a cut.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decrease: Option<f64>,
    /// `aimd`: the factor of a recovery step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub increase: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gains: Option<Gains>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weights: Option<Weights>,
    /// Past any of these the circuit opens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trip: Option<Thresholds>,
    /// How long a tripped circuit stays open before it probes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open_for: Option<Span>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Controller {
    #[default]
    Aimd,
    Pid,
    Load,
    Gradient,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Thresholds {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latency_mean: Option<Span>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latency_p95: Option<Span>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latency_p99: Option<Span>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_rate: Option<Percent>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<Percent>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Percent>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Gains {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub p: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub i: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub d: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Weights {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<f64>,
}
