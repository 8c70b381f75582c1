use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize, de::IntoDeserializer};

use super::FleetHealth;
use crate::{rules::Problem, sync::Revision};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// May do everything.
    Admin,
    /// Views, edits rules, bans and resets.
    Editor,
    /// Reads everything except tokens, backups and secrets within rules.
    Viewer,
    /// Syncs and makes quota calls.
    Proxy,
    /// Pushes upstream load.
    Agent,
}

impl Role {
    pub fn can_edit(self) -> bool {
        matches!(self, Self::Admin | Self::Editor)
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Role {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(text.into_deserializer())
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct SignIn {
    /// A token, or the code in the printed link.
    pub token: String,
}

/// Who is calling, and how things stand. Cheap enough to ask for each second.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Session {
    /// The token's name.
    pub name: String,
    pub role: Role,
    /// The server's version.
    pub version: String,
    pub now_ms: u64,
    /// Number 0: no rules have ever been saved, so proxies apply their inline ones.
    pub revision: Revision,
    /// Set when rules come from a watched file, which makes them read-only.
    pub rules_file: Option<WatchedFile>,
    /// Why the database cannot be written, while that lasts.
    pub storage_error: Option<String>,
    pub fleet: FleetHealth,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct WatchedFile {
    pub path: String,
    /// Why the file as it now stands is not in force.
    pub error: Option<String>,
    /// The details of `error`. They may quote the file, so viewers get none.
    pub problems: Vec<Problem>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Token {
    pub name: String,
    pub role: Role,
    /// The only group that a proxy token may report for.
    pub group: Option<String>,
    pub created_ms: u64,
    pub created_by: String,
    /// Set by the environment or the data folder, so it cannot be revoked through the API.
    pub built_in: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub name: String,
    pub role: Role,
    #[serde(default)]
    pub group: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct IssuedToken {
    #[serde(flatten)]
    pub token: Token,
    /// Shown this once: the server keeps only a hash.
    pub secret: String,
}
