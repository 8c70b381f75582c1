use serde::{Deserialize, Serialize};

/// One part of a rule's key. Written `ip`, `header:x-api-key`, `jwt:sub`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CostSource {
    Header(String),
    ResponseHeader(String),
    Trailer(String),
}
