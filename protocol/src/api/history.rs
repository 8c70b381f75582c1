use serde::{Deserialize, Serialize};

use crate::{
    is_default,
    rules::{Diff, RuleFile},
    sync::Revision,
};

impl Revision {
    /// The value of `ETag` and `If-Match`, quotes included.
    pub fn etag(&self) -> String {
        format!("\"{}-{}\"", self.database, self.number)
    }

    /// Also reads a tag that lost its quotes, or that a compressing proxy made weak.
    pub fn from_etag(tag: &str) -> Option<Self> {
        let bare = tag.trim().trim_start_matches("W/").trim_matches('"');
        let (database, number) = bare.rsplit_once('-')?;
        Some(Self { database: database.to_owned(), number: number.parse().ok()? })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(default, deny_unknown_fields)]
pub struct EditQuery {
    /// Check the edit and report its diff, but save nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub dry_run: bool,
    /// Why, for the history.
    #[serde(skip_serializing_if = "is_default")]
    pub note: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Saved {
    /// The revision now in force. After a dry run, the one that the diff starts from.
    pub revision: Revision,
    /// False if the rules were like this already, so that no revision was, or would be, made.
    pub changed: bool,
    pub diff: Diff,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(default, deny_unknown_fields)]
pub struct PageQuery {
    /// Only entries with a lower number or id.
    #[serde(skip_serializing_if = "is_default")]
    pub before: Option<u64>,
    /// Default 50, at most 500.
    #[serde(skip_serializing_if = "is_default")]
    pub limit: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct HistoryEntry {
    pub number: u64,
    pub at_ms: u64,
    /// A token's name, or `file` for the watched file.
    pub author: String,
    pub note: String,
    /// Such as `added login; changed search, api`.
    pub summary: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct HistoryDetail {
    pub entry: HistoryEntry,
    /// From the revision before.
    pub diff: Diff,
    pub file: RuleFile,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct AuditEntry {
    pub id: u64,
    pub at_ms: u64,
    /// A token's name.
    pub actor: String,
    /// `ban`, `unban`, `reset`, `create_token`, `revoke_token`, `sign_in` or `backup`.
    pub action: String,
    /// What was acted on, in words.
    pub detail: String,
}
