//! What a worker asks of Envoy.

use crate::{reply::Refusal, time::Micros};

pub type StreamId = u32;

/// What to do with the request at hand.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    Pass {
        note: Option<Note>,
        /// Whether the worker needs to hear of the response and of the stream's end.
        is_followed: bool,
    },
    Refuse(Refusal),
    /// An [`Effect`] will end the pause. The worker needs to hear of the rest of the stream.
    Pause,
}

/// For the access log. A request that simply passes has none, which saves it two host calls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    pub outcome: Outcome,
    pub rule: String,
}

/// In rising order of what there is to know about a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Allowed,
    Delayed,
    ShadowDenied,
    Denied,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Delayed => "delayed",
            Self::ShadowDenied => "shadow_denied",
            Self::Denied => "denied",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    Resume {
        stream: StreamId,
        note: Option<Note>,
    },
    Refuse {
        stream: StreamId,
        refusal: Refusal,
    },
    Call(Call),
    SetTick(Micros),
    /// Adds to one of Envoy's own counters.
    Count {
        stat: String,
        by: u64,
    },
    /// Sets one of Envoy's own gauges.
    Gauge {
        stat: String,
        value: u64,
    },
    Info(String),
    Warn(String),
}

/// A POST of JSON. At most one of each kind is under way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub kind: CallKind,
    pub cluster: String,
    pub path: &'static str,
    pub token: String,
    pub body: Vec<u8>,
    pub timeout: Micros,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    Sync,
    Quota,
}

impl CallKind {
    /// A longer reply is not worth copying into the VM, whose memory never shrinks.
    pub fn largest_reply(self) -> usize {
        match self {
            Self::Sync => 2 * crate::rules::MAX_FILE_BYTES,
            Self::Quota => 2 << 20,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CallResult {
    Reply {
        status: u16,
        body: Vec<u8>,
    },
    TooLarge,
    /// Reset, or timed out.
    NoReply,
    /// Envoy would not make the call.
    NotSent,
}

impl CallResult {
    /// The reply's message, or what went wrong in words.
    pub(super) fn message<T>(&self, decode: fn(&[u8]) -> Option<T>) -> Result<T, String> {
        let trouble = match self {
            Self::Reply { status: 200, body } => match decode(body) {
                Some(message) => return Ok(message),
                None => "its reply is not Penstock's",
            },
            Self::Reply { status: 401, .. } => {
                "it refused the token: set admin.token or PENSTOCK_PROXY_TOKEN to a proxy token"
            }
            Self::Reply { status: 403, .. } => "the token is not a proxy token for this group",
            Self::Reply { status: 503, .. } => "it is not available (503)",
            Self::Reply { status: 504, .. } | Self::NoReply => "it did not answer in time",
            Self::Reply { status, .. } => return Err(format!("it answered with status {status}")),
            Self::TooLarge => "its reply is too large",
            Self::NotSent => "Envoy has no such cluster, or no healthy host in it",
        };
        Err(trouble.to_owned())
    }
}
