use std::collections::BTreeMap;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

/// A condition on a request. Every field that is set must hold; within a list, any entry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Match {
    /// In lower case, without a port. `*.example.org` stands for any name below `example.org`.
    pub hosts: Vec<String>,
    /// In upper case.
    pub methods: Vec<String>,
    /// `*` stands for one segment; `**` for any number of them, none included.
    pub paths: Vec<String>,
    /// Names are in lower case.
    pub headers: BTreeMap<String, Vec<ValuePattern>>,
    pub query: BTreeMap<String, Vec<ValuePattern>>,
    pub jwt: BTreeMap<String, Vec<ValuePattern>>,
    pub ips: Vec<IpNet>,
    /// Envoy route names.
    pub routes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ValuePattern {
    /// `"*"`: present, with any value.
    Any,
    Exact(String),
    /// `{regex: ...}`: must match the whole value.
    Regex(String),
}

/// Response statuses from `first` to `last`. Written `401` or `5xx`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StatusRange {
    pub first: u16,
    pub last: u16,
}
