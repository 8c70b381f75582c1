//! What the rules would do with a described request.

use std::{collections::BTreeMap, net::IpAddr};

use serde::{Deserialize, Serialize};

use crate::{Fingerprint, rules::Mode};

/// A request, as the filter would see it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Probe {
    pub method: String,
    pub host: String,
    /// With its query, if any.
    pub path: String,
    /// A name may repeat.
    pub headers: Vec<Header>,
    #[cfg_attr(feature = "schema", schema(value_type = Option<String>))]
    pub ip: Option<IpAddr>,
    /// Verified claims, by the name that rules use for them.
    pub jwt: BTreeMap<String, Vec<String>>,
    pub peer: Option<String>,
    pub route: Option<String>,
    /// The group of the proxy that receives it.
    pub group: String,
}

impl Default for Probe {
    fn default() -> Self {
        Self {
            method: "GET".to_owned(),
            host: "localhost".to_owned(),
            path: "/".to_owned(),
            headers: Vec::new(),
            ip: Some(IpAddr::from([192, 0, 2, 1])),
            jwt: BTreeMap::new(),
            peer: None,
            route: None,
            group: crate::config::DEFAULT_GROUP.to_owned(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Header {
    pub name: String,
    pub value: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Explanation {
    /// The path as rules see it.
    pub path: String,
    /// Every rule, in the order of the file.
    pub rules: Vec<RuleExplanation>,
    /// What a client that has used nothing yet would get. Status 200 stands for the upstream's reply.
    pub reply: Reply,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct RuleExplanation {
    pub name: String,
    #[cfg_attr(feature = "schema", schema(value_type = String))]
    pub mode: Mode,
    pub applies: bool,
    /// If it does not apply, the condition that failed. Otherwise anything worth knowing, or empty.
    pub reason: String,
    /// The buckets that the request is charged to.
    pub keys: Vec<KeyExplanation>,
    /// The reply once this rule's limit is used up. None where it can never refuse.
    pub refusal: Option<Reply>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct KeyExplanation {
    /// The key in full: the caller described it, so it is no secret from them.
    pub label: String,
    /// Known only where the server's secret is.
    pub fingerprint: Option<Fingerprint>,
    /// As in the rule file.
    pub limit: String,
    /// The position in `overrides`, from 0, of the one that sets the limit.
    pub by_override: Option<usize>,
    pub cost: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<Header>,
    pub body: String,
}
