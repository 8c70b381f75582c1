use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize, Serializer};

use super::{
    BadValue, Span, parse_count,
    span::{DAY, HOUR, MINUTE, SECOND, WEEK, unit_length},
    text::{Decimal, read_as_text, refuse},
};

/// The largest count, burst or cost: every whole number up to it is exact in JSON and Lua.
pub const MAX_COUNT: u64 = 1 << 53;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Limit {
    /// `100/min`. A count of 0 blocks.
    Rate { count: u64, period: Period },
    /// `20`: requests in flight, for `concurrency`. A bare `0` blocks under any algorithm.
    Count(u64),
    /// `unlimited`, in an override.
    Unlimited,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Period {
    Every(Span),
    /// Follows the calendar under `fixed_window`; otherwise lasts [`Period::nominal`].
    Calendar(CalendarPeriod),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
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
        match self {
            Self::Every(span) => span,
            Self::Calendar(CalendarPeriod::Day) => Span::from_micros(DAY),
            Self::Calendar(CalendarPeriod::Week) => Span::from_micros(WEEK),
            Self::Calendar(CalendarPeriod::Month) => Span::from_micros(30 * DAY),
        }
    }
}

impl Limit {
    /// None for `unlimited`.
    pub const fn count(self) -> Option<u64> {
        match self {
            Self::Rate { count, .. } | Self::Count(count) => Some(count),
            Self::Unlimited => None,
        }
    }

    pub const fn period(self) -> Option<Period> {
        match self {
            Self::Rate { period, .. } => Some(period),
            Self::Count(_) | Self::Unlimited => None,
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rate { count, period } => write!(f, "{count}/{period}"),
            Self::Count(count) => write!(f, "{count}"),
            Self::Unlimited => f.write_str("unlimited"),
        }
    }
}

impl FromStr for Limit {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        // The form that servers write, a hundred thousand times in a large file.
        if let Some((Ok(count), period)) = text.split_once('/').map(|(n, rest)| (n.parse(), rest)) {
            return Ok(Self::Rate { count, period: period.parse()? });
        }
        let trimmed = text.trim();
        if trimmed.eq_ignore_ascii_case("unlimited") {
            return Ok(Self::Unlimited);
        }
        if Decimal::split(trimmed).is_none() {
            refuse!(text, "is not a limit: write a count and a period, such as `100/min`");
        }
        let Some((count, period)) = split_rate(trimmed) else {
            let Ok(count) = parse_count(trimmed) else {
                refuse!(text, "is not a limit: write a count and a period, such as `100/min`");
            };
            return Ok(Self::Count(count));
        };
        let period: Period = period.parse()?;
        let count = ["requests", "request", "reqs", "req", "r"]
            .iter()
            .find_map(|noun| strip_suffix_any_case(count.trim_end(), noun))
            .unwrap_or(count)
            .trim_end();
        if let Some(whole) = whole_equivalent(count, period) {
            refuse!(text, "has a fraction of a request: for the same rate, write `{whole}`");
        }
        // Before a period, `m` can only be millions.
        Ok(Self::Rate { count: parse_count(&count.replace('m', "M"))?, period })
    }
}

impl Serialize for Limit {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Count(count) => serializer.serialize_u64(*count),
            _ => serializer.collect_str(self),
        }
    }
}

read_as_text!(Limit, "a limit, such as `100/min`");

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Every(span) => match span.as_micros() {
                SECOND => "s",
                MINUTE => "min",
                HOUR => "hour",
                _ => return span.fmt(f),
            },
            Self::Calendar(CalendarPeriod::Day) => "day",
            Self::Calendar(CalendarPeriod::Week) => "week",
            Self::Calendar(CalendarPeriod::Month) => "month",
        })
    }
}

impl FromStr for Period {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let text = text.trim();
        if text.is_empty() {
            refuse!("/", "needs a period after it, such as `100/min`");
        }
        let one = text.strip_prefix('1').map(str::trim_start);
        let calendar = match one.unwrap_or(text).to_ascii_lowercase().as_str() {
            "d" | "day" | "days" => Self::Calendar(CalendarPeriod::Day),
            "w" | "wk" | "week" | "weeks" => Self::Calendar(CalendarPeriod::Week),
            "mo" | "month" | "months" => Self::Calendar(CalendarPeriod::Month),
            _ if Decimal::split(text).is_some() => return text.parse().map(Self::Every),
            _ => return Ok(Self::Every(Span::from_micros(unit_length(text)?))),
        };
        if one.is_some() {
            let length = calendar.nominal();
            refuse!(
                text,
                "is ambiguous: write `/{calendar}` to follow the calendar, or `/{length}` not to"
            );
        }
        Ok(calendar)
    }
}

/// Splits `100/min`, `100 per min` or `100rpm` into its count and its period.
fn split_rate(text: &str) -> Option<(&str, &str)> {
    let lower = text.to_ascii_lowercase();
    let at_word = |word: &&str| {
        let start = lower.find(word)?;
        Some((text.get(..start)?, text.get(start + word.len()..)?))
    };
    let by_suffix =
        |(suffix, unit): &(&str, &'static str)| Some((strip_suffix_any_case(text, suffix)?, *unit));
    ["/", " per ", " every ", " a ", " an "].iter().find_map(at_word).or_else(|| {
        [("rps", "s"), ("qps", "s"), ("rpm", "min"), ("qpm", "min"), ("rph", "h")]
            .iter()
            .find_map(by_suffix)
    })
}

fn strip_suffix_any_case<'a>(text: &'a str, suffix: &str) -> Option<&'a str> {
    let (start, end) = text.split_at_checked(text.len().checked_sub(suffix.len())?)?;
    end.eq_ignore_ascii_case(suffix).then_some(start)
}

/// For a fractional count, the same rate in whole requests: `1/5s` for `0.2/s`. It is offered and
/// not assumed, because the count is also the burst.
fn whole_equivalent(count: &str, period: Period) -> Option<Limit> {
    let (number, "") = Decimal::split(count)? else { return None };
    if number.may_be_thousands() {
        return None;
    }
    let times = (1..=1_000).find(|times| number.times(*times).is_some()).filter(|t| *t > 1)?;
    let span = Span::from_micros(period.nominal().as_micros().checked_mul(times)?);
    Some(Limit::Rate { count: number.times(times)?.try_into().ok()?, period: Period::Every(span) })
}
