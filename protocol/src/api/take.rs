use serde::{Deserialize, Serialize};

use crate::{Fingerprint, is_default};

/// A step on a fleet rule's bucket, by code outside Envoy. The key is named by its values or by its
/// fingerprint; a rule without a key needs neither.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Spend {
    /// One value for each part of the rule's key.
    #[serde(skip_serializing_if = "is_default")]
    pub key: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub fingerprint: Option<Fingerprint>,
    /// Default: the rule's own cost.
    #[serde(skip_serializing_if = "is_default")]
    pub cost: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub action: SpendAction,
    /// A take whose turn is at most this far ahead is allowed, and the caller waits `wait_ms`.
    #[serde(skip_serializing_if = "is_default")]
    pub max_delay_ms: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum SpendAction {
    /// Charges the cost if it fits, and nothing otherwise.
    #[default]
    Take,
    /// Charges the cost whether or not it fits, for work already done.
    Charge,
    /// Answers as a take would, and charges nothing.
    Peek,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Spent {
    /// After a charge: whether one more would fit. Always true unless the rule is enforced.
    pub allowed: bool,
    /// Why not; for a rule in shadow mode, why it would not be.
    pub refusal: Option<SpendRefusal>,
    /// Null where there is no limit.
    pub remaining: Option<u64>,
    /// Allowed: until the reserved turn. Refused: until the same take would be allowed.
    pub wait_ms: u64,
    /// Until the current window ends or, where there is none, until the bucket is full again.
    pub reset_ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum SpendRefusal {
    OverLimit,
    Banned,
    /// The cost is more than the bucket can ever hold, so waiting does not help.
    NeverFits,
}
