//! Steps on buckets. The filter applies them to its own table for proxy rules, and sends them to
//! the quota service for fleet rules. All times are microseconds.

use serde::{Deserialize, Serialize};

use crate::{
    Fingerprint, is_default,
    rules::{Algorithm, CalendarPeriod},
};

/// `POST`, with a proxy token.
pub const PATH: &str = "/api/v1/quota";

/// The most asks in one call.
pub const MAX_ASKS: usize = 4_096;

/// Asks are independent of each other, and applied in order. The call carries its limits, so the
/// service needs no rules.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Call {
    pub quotas: Vec<Quota>,
    pub asks: Vec<Ask>,
}

/// An index into [`Call::quotas`], a key, and the step to apply to that key's bucket.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ask(pub u32, pub Fingerprint, pub Step);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    /// One for each ask. None: the part of the store that holds this bucket failed.
    pub answers: Vec<Option<Answer>>,
    /// Some of a cluster's nodes are down and others up, so even no answer at all is no outage.
    #[serde(skip_serializing_if = "is_default")]
    pub is_partly_down: bool,
}

/// One limit of one rule, with every default filled in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Quota {
    pub rule: String,
    /// A hash of the rule's name, key, algorithm and scope. With a key, it names a bucket.
    pub counter: u64,
    /// A hash of the rule's limits. A bucket last used under another edition is fitted to this one.
    pub edition: u16,
    pub algorithm: Algorithm,
    pub count: u64,
    /// For a calendar period, its nominal length. Unused by `concurrency`.
    pub period: u64,
    /// The most that the bucket holds: the burst of a token or leaky bucket, otherwise `count`.
    pub capacity: u64,
    /// The part of a token or leaky bucket's capacity that does not refill. An adaptive rule, which
    /// is never a fleet rule, moves its burst with this: a changed capacity would free or take
    /// tokens in a lump.
    #[serde(skip)]
    pub withheld: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub calendar: Option<Calendar>,
    /// How long a key stays refused once over the limit. 0: no ban.
    #[serde(skip_serializing_if = "is_default")]
    pub ban: u64,
    /// The longest wait for a turn. An unsettled charge has that much longer to be settled.
    #[serde(skip_serializing_if = "is_default")]
    pub max_delay: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Calendar {
    pub period: CalendarPeriod,
    pub timezone: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// Answers as a take of this cost would, and changes nothing.
    Peek(u64),
    Take(Take),
    Settle(Settle),
    /// `concurrency`: states how many slots a holder has, and keeps them alive.
    Hold {
        holder: u32,
        slots: u64,
    },
    /// Empties the bucket and lifts its ban.
    Reset,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Take {
    pub cost: u64,
    /// A turn at most this far ahead is reserved instead of refused.
    #[serde(skip_serializing_if = "is_default")]
    pub max_delay: u64,
    /// The charge may yet be given back, so it cannot lead to a ban until it is settled.
    #[serde(skip_serializing_if = "is_default")]
    pub unsettled: bool,
    /// `concurrency`: who holds the slots.
    #[serde(skip_serializing_if = "is_default")]
    pub holder: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub lease: Option<LeaseAsk>,
}

/// Asks for tokens beyond the cost, to be spent without a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LeaseAsk {
    pub want: u64,
    /// The lease is at most what remains divided by this. One smaller than the cost is not given.
    pub divisor: u64,
}

/// Replaces an earlier charge by what is really owed: gives back the difference, or charges it,
/// into debt if need be. With `charged` at 0 it is a plain forced charge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settle {
    pub charged: u64,
    pub owed: u64,
    /// [`Answer::mark`] of the earlier charge.
    pub mark: u64,
    /// [`Answer::round`], if the earlier [`Take`] was unsettled.
    #[serde(skip_serializing_if = "is_default")]
    pub round: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub holder: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Answer {
    #[serde(skip_serializing_if = "is_default")]
    pub verdict: Verdict,
    /// Granted: until the reserved turn. Otherwise: until the same take would be granted.
    #[serde(skip_serializing_if = "is_default")]
    pub wait: u64,
    /// What is left after the step.
    pub remaining: u64,
    /// Until the current window ends or, where there is none, until the bucket is full again.
    pub reset: u64,
    /// Places a granted charge in time, on the store's clock, so that a charge which has already
    /// lapsed is not given back as well.
    #[serde(skip_serializing_if = "is_default")]
    pub mark: u64,
    /// Tokens charged beyond the cost.
    #[serde(skip_serializing_if = "is_default")]
    pub leased: u64,
    /// Places an unsettled charge among the bucket's others.
    #[serde(skip_serializing_if = "is_default")]
    pub round: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    #[default]
    Granted,
    NotYet,
    Banned,
    /// The cost is more than the bucket can ever hold.
    Never,
}
