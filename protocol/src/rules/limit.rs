use serde::{Deserialize, Serialize};

/// The largest count, burst or cost: every whole number up to it is exact in JSON and Lua.
pub const MAX_COUNT: u64 = 1 << 53;

/// A length of time, in microseconds. Written `200ms`, `30s`, `15m`.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Span(u64);

impl Span {
    pub const ZERO: Self = Self(0);

    pub const fn from_micros(micros: u64) -> Self {
        Self(micros)
    }

    pub const fn from_millis(millis: u64) -> Self {
        Self(millis.saturating_mul(1_000))
    }

    pub const fn from_secs(secs: u64) -> Self {
        Self(secs.saturating_mul(1_000_000))
    }

    pub const fn as_micros(self) -> u64 {
        self.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Limit {
    /// `100/min`. A count of 0 blocks.
    Rate { count: u64, period: Period },
    /// `20`: requests in flight, for `concurrency`. A bare `0` blocks under any algorithm.
    Count(u64),
    /// `unlimited`, in an override.
    Unlimited,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Period {
    Every(Span),
    /// Follows the calendar under `fixed_window`; otherwise lasts [`Period::nominal`].
    Calendar(CalendarPeriod),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CalendarPeriod {
    Day,
    /// Starts on Monday.
    Week,
    Month,
}

impl Period {
    /// The length where no calendar applies. A month counts as 30 days.
    pub const fn nominal(self) -> Span {
        const DAY: u64 = 86_400;
        match self {
            Self::Every(span) => span,
            Self::Calendar(CalendarPeriod::Day) => Span::from_secs(DAY),
            Self::Calendar(CalendarPeriod::Week) => Span::from_secs(7 * DAY),
            Self::Calendar(CalendarPeriod::Month) => Span::from_secs(30 * DAY),
        }
    }
}
