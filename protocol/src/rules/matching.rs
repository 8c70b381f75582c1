use std::{collections::BTreeMap, fmt, str::FromStr};

use ipnet::IpNet;
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, MapAccess, Visitor},
};

use super::{
    BadValue, read,
    text::{read_as_text, refuse},
};
use crate::is_default;

/// A condition on a request. Every field that is set must hold; within a list, any entry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Match {
    /// In lower case, without a port. `*.example.org` stands for any name below `example.org`.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "read::hosts")]
    #[cfg_attr(feature = "schema", schema(value_type = super::schema::TextList))]
    pub hosts: Vec<String>,
    /// In upper case.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "read::methods")]
    #[cfg_attr(feature = "schema", schema(value_type = super::schema::TextList))]
    pub methods: Vec<String>,
    /// `*` stands for one segment; `**` for any number of them, none included.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "read::entries")]
    #[cfg_attr(feature = "schema", schema(value_type = super::schema::TextList))]
    pub paths: Vec<String>,
    /// Names are in lower case.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "read::header_patterns")]
    #[cfg_attr(feature = "schema", schema(value_type = super::schema::ValuesByName))]
    pub headers: BTreeMap<String, Vec<ValuePattern>>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "read::patterns")]
    #[cfg_attr(feature = "schema", schema(value_type = super::schema::ValuesByName))]
    pub query: BTreeMap<String, Vec<ValuePattern>>,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "read::patterns")]
    #[cfg_attr(feature = "schema", schema(value_type = super::schema::ValuesByName))]
    pub jwt: BTreeMap<String, Vec<ValuePattern>>,
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "read::networks")]
    #[cfg_attr(feature = "schema", schema(value_type = super::schema::TextList))]
    pub ips: Vec<IpNet>,
    /// Envoy route names.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "read::entries")]
    #[cfg_attr(feature = "schema", schema(value_type = super::schema::TextList))]
    pub routes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ValuePattern {
    /// `"*"`: present, with any value.
    Any,
    /// A lone star is written `{exact: "*"}`.
    Exact(String),
    /// `{regex: ...}`: must match the whole value.
    Regex(String),
}

/// Response statuses from `first` to `last`. Written `401`, `5xx` or `500-504`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StatusRange {
    pub first: u16,
    pub last: u16,
}

impl Match {
    /// Whether it sets no condition, and so holds for every request.
    pub fn is_empty(&self) -> bool {
        is_default(self)
    }
}

impl Serialize for ValuePattern {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Any => serializer.serialize_str("*"),
            Self::Exact(value) if value != "*" => serializer.serialize_str(value),
            Self::Exact(value) => serializer.collect_map([("exact", value)]),
            Self::Regex(regex) => serializer.collect_map([("regex", regex)]),
        }
    }
}

impl<'de> Deserialize<'de> for ValuePattern {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        reader.deserialize_any(PatternVisitor)
    }
}

struct PatternVisitor;

impl<'de> Visitor<'de> for PatternVisitor {
    type Value = ValuePattern;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value, `\"*\"` or `{regex: ...}`")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<ValuePattern, E> {
        Ok(if text == "*" { ValuePattern::Any } else { ValuePattern::Exact(text.to_owned()) })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<ValuePattern, A::Error> {
        let (Some((kind, text)), None) =
            (map.next_entry::<String, String>()?, map.next_key::<String>()?)
        else {
            return Err(de::Error::custom("write one `regex`, and put several in a list"));
        };
        match kind.to_ascii_lowercase().as_str() {
            "regex" => Ok(ValuePattern::Regex(text)),
            "exact" => Ok(ValuePattern::Exact(text)),
            _ => Err(de::Error::unknown_field(&kind, &["regex", "exact"])),
        }
    }
}

impl StatusRange {
    pub fn contains(self, status: u16) -> bool {
        (self.first..=self.last).contains(&status)
    }
}

impl fmt::Display for StatusRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { first, last } = *self;
        match last.checked_sub(first) {
            Some(0) => write!(f, "{first}"),
            Some(99) if first.is_multiple_of(100) => write!(f, "{}xx", first / 100),
            _ => write!(f, "{first}-{last}"),
        }
    }
}

impl FromStr for StatusRange {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let lower = text.to_ascii_lowercase();
        let (first, last) = lower.split_once('-').unwrap_or((&lower, &lower));
        let status = |text: &str, wild: &str| {
            let text = text.trim();
            let digits = text.trim_end_matches('x');
            let filled = format!("{digits}{}", wild.repeat(text.len() - digits.len()));
            filled.parse().ok().filter(|status| (100..600).contains(status))
        };
        match (status(first, "0"), status(last, "9")) {
            (Some(first), Some(last)) if first <= last => Ok(Self { first, last }),
            _ => refuse!(text, "is not a status: write it like `401`, `5xx` or `500-504`"),
        }
    }
}

impl Serialize for StatusRange {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.first == self.last {
            serializer.serialize_u16(self.first)
        } else {
            serializer.collect_str(self)
        }
    }
}

read_as_text!(StatusRange, "a status, such as `401` or `5xx`");
