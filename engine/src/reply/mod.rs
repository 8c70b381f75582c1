//! What a client is told: where it stands, and why it is refused.

mod headers;

use std::fmt::NumBuffer;

use penstock_protocol::{
    quota::{Answer, Quota, Verdict},
    rules::HeaderStyle,
};
use serde::Serialize;
use smallvec::SmallVec;

pub use self::headers::{Merge, quota_headers};
use crate::{
    key::{MAX_VALUES, NoKey},
    policy::CompiledRule,
    request::Headers,
    time::{Micros, SECOND},
};

const PROBLEM_TYPES: &str = "https://iana.org/assignments/http-problem-types#";
const GRPC_INVALID_ARGUMENT: u32 = 3;
const GRPC_RESOURCE_EXHAUSTED: u32 = 8;
const GRPC_UNAVAILABLE: u32 = 14;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// The rule that the client has to wait longest for.
    pub rule: String,
    pub status: u16,
    /// Envoy uses it for gRPC callers only.
    pub grpc_status: u32,
    pub headers: Headers,
    pub body: Vec<u8>,
}

/// Why a rule refuses a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The answer says how.
    Limit,
    NoKey(NoKey),
    /// The quota service is out of reach, and the rule says `on_outage: deny`.
    Outage,
    /// An adaptive rule's circuit is open.
    Tripped,
}

/// Where a request stands under one rule.
#[derive(Clone, Copy)]
pub struct Standing<'a> {
    pub rule: &'a CompiledRule,
    /// None where no bucket was consulted.
    pub quota: Option<&'a Quota>,
    pub answer: Answer,
}

impl Standing<'_> {
    /// Whole seconds until the request would pass, or be given a turn. None: never.
    fn retry_after(&self) -> Option<u64> {
        (self.answer.verdict != Verdict::Never).then(|| seconds(self.answer.wait).max(1))
    }

    fn reset(&self) -> u64 {
        match self.answer.verdict {
            Verdict::Granted => seconds(self.answer.reset),
            _ => self.retry_after().unwrap_or(0),
        }
    }
}

/// The reply to a request that these rules refuse. None if there are none.
pub fn refusal(style: HeaderStyle, violations: &[(Cause, Standing)]) -> Option<Refusal> {
    let (cause, worst) = violations.iter().rev().max_by_key(|(cause, standing)| {
        (*cause == Cause::NoKey(NoKey::TooManyValues), standing.retry_after().unwrap_or(u64::MAX))
    })?;
    let is_malformed = *cause == Cause::NoKey(NoKey::TooManyValues);
    let is_tripped = *cause == Cause::Tripped;
    // The rule's own response speaks of its limit.
    let custom = worst.rule.response.as_ref().filter(|_| !is_malformed && !is_tripped);
    let (status, grpc_status) = match custom.and_then(|custom| custom.status) {
        _ if is_malformed => (400, GRPC_INVALID_ARGUMENT),
        _ if is_tripped => (503, GRPC_UNAVAILABLE),
        stated => (stated.unwrap_or(429), GRPC_RESOURCE_EXHAUSTED),
    };

    let mut own = SmallVec::<(&str, SmallVec<u8, 48>), 6>::new();
    let mut push = |name, value: &[u8]| own.push((name, SmallVec::from(value)));
    if let Some(seconds) = worst.retry_after() {
        push("retry-after", seconds.format_into(&mut NumBuffer::new()).as_bytes());
    }
    let standings: SmallVec<Standing, 2> =
        violations.iter().map(|(_, standing)| *standing).collect();
    quota_headers(style, &standings, |name, value, _| push(name, value));
    let body = match custom.and_then(|custom| custom.body.as_ref()) {
        Some(body) => {
            push("content-type", b"text/plain; charset=utf-8");
            body.clone().into_bytes()
        }
        None => {
            push("content-type", b"application/problem+json");
            problem(status, *cause, worst, &standings)
        }
    };

    let is_replaced = |name: &str| custom.is_some_and(|custom| custom.headers.contains_key(name));
    let own = own
        .iter()
        .filter(|(name, _)| !is_replaced(name))
        .map(|(name, value)| (name.as_bytes(), value.as_slice()));
    let theirs = custom.into_iter().flat_map(|custom| &custom.headers);
    let pairs: SmallVec<_, 8> =
        own.chain(theirs.map(|(name, value)| (name.as_bytes(), value.as_bytes()))).collect();
    Some(Refusal {
        rule: worst.rule.name.clone(),
        status,
        grpc_status,
        headers: Headers::from_pairs(&pairs),
        body,
    })
}

fn problem(status: u16, cause: Cause, worst: &Standing, standings: &[Standing]) -> Vec<u8> {
    #[derive(Serialize)]
    struct Problem<'a> {
        #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
        kind: Option<String>,
        title: &'a str,
        status: u16,
        #[serde(skip_serializing_if = "Option::is_none")]
        detail: Option<String>,
        #[serde(rename = "violated-policies")]
        violated: SmallVec<&'a str, 2>,
    }

    let (kind, title, detail) = match (cause, worst.answer.verdict) {
        (Cause::NoKey(NoKey::TooManyValues), _) => (
            None,
            "Bad Request",
            Some(format!("The rate limit's key was sent with more than {MAX_VALUES} values.")),
        ),
        (Cause::NoKey(NoKey::Missing(part)), _) => {
            let detail = worst.rule.key.get(part).map(|part| format!("The request has no {part}."));
            (Some("quota-exceeded"), "No quota without a key", detail)
        }
        (Cause::Outage, _) => (Some("temporary-reduced-capacity"), "Quota cannot be checked", None),
        (Cause::Tripped, _) => {
            (Some("temporary-reduced-capacity"), "The service is overloaded", None)
        }
        (Cause::Limit, Verdict::Banned) => {
            (Some("abnormal-usage-detected"), "Temporarily banned", None)
        }
        (Cause::Limit, Verdict::Never) if worst.quota.is_some_and(|quota| quota.count == 0) => {
            (Some("quota-exceeded"), "Blocked", None)
        }
        (Cause::Limit, Verdict::Never) => (
            Some("quota-exceeded"),
            "Quota exceeded",
            Some("The request costs more than the limit ever allows.".to_owned()),
        ),
        (Cause::Limit, _) => (Some("quota-exceeded"), "Quota exceeded", None),
    };
    let mut violated: SmallVec<&str, 2> =
        standings.iter().map(|standing| standing.rule.name.as_str()).collect();
    violated.dedup();
    let kind = kind.map(|kind| [PROBLEM_TYPES, kind].concat());
    let mut body = Vec::with_capacity(256);
    let _ = serde_json::to_writer(&mut body, &Problem { kind, title, status, detail, violated });
    body
}

fn seconds(span: Micros) -> u64 {
    span.div_ceil(SECOND)
}
