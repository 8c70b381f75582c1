use serde::{Deserialize, Serialize};

use crate::rules::Problem;

/// The body of every error, as `application/problem+json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[error("{detail}")]
#[serde(default)]
pub struct Failure {
    pub status: u16,
    /// The status in words.
    pub title: String,
    /// The cause and the fix.
    pub detail: String,
    /// The path of the field at fault, such as `rules[2].limit`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// Everything that is wrong with refused rules.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
}
