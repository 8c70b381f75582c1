use serde::{Deserialize, Serialize};

use super::{Limit, Span};

/// Lets a rule find the limit that keeps its upstream healthy. The rule's own limit is the ceiling.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Adaptive {
    pub controller: Controller,
    pub target: Thresholds,
    /// Whose pushed CPU and memory to use. Default: the ORCA response header.
    pub source: Option<String>,
    pub min: Option<Limit>,
    /// How much recent time the signals are smoothed over.
    pub window: Option<Span>,
    /// The least time between a cut and the next change.
    pub cooldown: Option<Span>,
    /// `aimd`: the factor of a cut.
    pub decrease: Option<f64>,
    /// `aimd`: the factor of a recovery step.
    pub increase: Option<f64>,
    pub gains: Option<Gains>,
    pub weights: Option<Weights>,
    /// Past any of these the circuit opens.
    pub trip: Option<Thresholds>,
    /// How long a tripped circuit stays open before it probes.
    pub open_for: Option<Span>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Controller {
    #[default]
    Aimd,
    Pid,
    Load,
    Gradient,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Thresholds {
    pub latency_mean: Option<Span>,
    pub latency_p95: Option<Span>,
    pub latency_p99: Option<Span>,
    pub error_rate: Option<Percent>,
    pub cpu: Option<Percent>,
    pub memory: Option<Percent>,
}

/// A share from 0 to 100. Written `85%`.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Percent(pub f64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Gains {
    pub p: Option<f64>,
    pub i: Option<f64>,
    pub d: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Weights {
    pub cpu: Option<f64>,
    pub memory: Option<f64>,
}
