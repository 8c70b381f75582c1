use std::{fmt, str::FromStr};

use super::{
    BadValue, closest,
    text::{read_as_text, refuse, write_as_text},
};

/// One part of a rule's key. Written `ip`, `header:x-api-key`, `jwt:sub`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum KeyPart {
    Ip,
    /// The name is in lower case.
    Header(String),
    Query(String),
    Cookie(String),
    /// A claim verified by Envoy's jwt_authn. Dots reach into nested claims.
    Jwt(String),
    /// The identity in the client's verified TLS certificate.
    Peer,
    Path,
    Method,
    Host,
    Route,
}

/// Where a cost is read. Written `header:NAME`, `response_header:NAME`, `trailer:NAME`.
/// Names are in lower case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CostSource {
    Header(String),
    ResponseHeader(String),
    Trailer(String),
}

impl fmt::Display for KeyPart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip => f.write_str("ip"),
            Self::Header(name) => write!(f, "header:{name}"),
            Self::Query(name) => write!(f, "query:{name}"),
            Self::Cookie(name) => write!(f, "cookie:{name}"),
            Self::Jwt(claim) => write!(f, "jwt:{claim}"),
            Self::Peer => f.write_str("peer"),
            Self::Path => f.write_str("path"),
            Self::Method => f.write_str("method"),
            Self::Host => f.write_str("host"),
            Self::Route => f.write_str("route"),
        }
    }
}

impl FromStr for KeyPart {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        const KINDS: &[&str] =
            &["header", "query", "cookie", "jwt", "ip", "peer", "path", "method", "host", "route"];
        if text.contains(',') {
            refuse!(text, "looks like several key parts: write a list, such as `[ip, path]`");
        }
        let (kind, name) = split_source(text);
        Ok(match (kind.as_str(), name) {
            ("ip", "") => Self::Ip,
            ("peer", "") => Self::Peer,
            ("path", "") => Self::Path,
            ("method", "") => Self::Method,
            ("host", "") => Self::Host,
            ("route", "") => Self::Route,
            ("header" | "query" | "cookie" | "jwt", "") => {
                refuse!(text, "needs a name: write `{kind}:NAME`")
            }
            ("header", _) => Self::Header(name.to_ascii_lowercase()),
            ("query", _) => Self::Query(name.to_owned()),
            ("cookie", _) => Self::Cookie(name.to_owned()),
            ("jwt", _) => Self::Jwt(name.to_owned()),
            _ if KINDS.contains(&kind.as_str()) => refuse!(text, "takes no name: write `{kind}`"),
            _ => {
                let guess = closest(&kind, KINDS).map(|kind| format!(" (did you mean `{kind}`?)"));
                refuse!(
                    text,
                    "is not a key part{}: use ip, header:NAME, query:NAME, cookie:NAME, jwt:CLAIM, \
                     peer, path, method, host or route",
                    guess.unwrap_or_default()
                )
            }
        })
    }
}

write_as_text!(KeyPart);
read_as_text!(KeyPart, "a key part, such as `ip` or `header:x-api-key`");

impl CostSource {
    pub fn name(&self) -> &str {
        match self {
            Self::Header(name) | Self::ResponseHeader(name) | Self::Trailer(name) => name,
        }
    }
}

impl fmt::Display for CostSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Header(name) => write!(f, "header:{name}"),
            Self::ResponseHeader(name) => write!(f, "response_header:{name}"),
            Self::Trailer(name) => write!(f, "trailer:{name}"),
        }
    }
}

impl FromStr for CostSource {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let (kind, name) = split_source(text);
        let name = name.to_ascii_lowercase();
        Ok(match (kind.as_str(), name.is_empty()) {
            ("header", false) => Self::Header(name),
            ("response_header", false) => Self::ResponseHeader(name),
            ("trailer", false) => Self::Trailer(name),
            _ => refuse!(
                text,
                "is not a source of cost: use header:NAME, response_header:NAME or trailer:NAME"
            ),
        })
    }
}

write_as_text!(CostSource);
read_as_text!(CostSource, "a source of cost, such as `header:x-cost`");

/// Splits `Response-Header: X-Cost` into `response_header` and `X-Cost`.
fn split_source(text: &str) -> (String, &str) {
    let (kind, name) = text.split_once(':').unwrap_or((text, ""));
    (kind.trim().to_ascii_lowercase().replace(['-', ' '], "_"), name.trim())
}
