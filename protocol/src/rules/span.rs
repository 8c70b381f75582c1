use std::{fmt, str::FromStr};

use super::{
    BadValue,
    text::{Decimal, read_as_text, refuse, write_as_text},
};

pub(super) const SECOND: u64 = 1_000_000;
pub(super) const MINUTE: u64 = 60 * SECOND;
pub(super) const HOUR: u64 = 60 * MINUTE;
pub(super) const DAY: u64 = 24 * HOUR;
pub(super) const WEEK: u64 = 7 * DAY;

/// A length of time, in microseconds. Written `200ms`, `30s`, `15m`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
        Self(secs.saturating_mul(SECOND))
    }

    pub const fn as_micros(self) -> u64 {
        self.0
    }

    /// The span in the largest unit that keeps it whole: the amount, its symbol and its name.
    pub fn in_largest_unit(self) -> (u64, &'static str, &'static str) {
        let (length, symbol, name) = match self.0 {
            0 => (SECOND, "s", "second"),
            // One day stays `24h`, which nobody takes for the calendar's day.
            micros if micros > DAY && micros.is_multiple_of(DAY) => (DAY, "d", "day"),
            micros if micros.is_multiple_of(HOUR) => (HOUR, "h", "hour"),
            micros if micros.is_multiple_of(MINUTE) => (MINUTE, "m", "minute"),
            micros if micros.is_multiple_of(SECOND) => (SECOND, "s", "second"),
            micros if micros.is_multiple_of(1_000) => (1_000, "ms", "millisecond"),
            _ => (1, "us", "microsecond"),
        };
        (self.0 / length, symbol, name)
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (amount, symbol, _) = self.in_largest_unit();
        write!(f, "{amount}{symbol}")
    }
}

impl FromStr for Span {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let mut rest = text.trim();
        if rest == "0" {
            return Ok(Self::ZERO);
        }
        let mut total = 0_u128;
        loop {
            let Some((amount, after)) = Decimal::split(rest) else {
                refuse!(text, "is not a length of time: write it like `200ms`, `30s` or `15m`");
            };
            let after = after.trim_start();
            rest = after.trim_start_matches(char::is_alphabetic);
            let unit = after.strip_suffix(rest).unwrap_or_default();
            if unit.is_empty() {
                refuse!(text, "has no unit: add `ms`, `s`, `m`, `h` or `d`");
            }
            let Some(micros) = amount.times(unit_length(unit)?) else {
                refuse!(text, "is finer than a microsecond");
            };
            total = total.saturating_add(micros);
            rest = rest.trim_start();
            if rest.is_empty() {
                let Ok(total) = u64::try_from(total) else { refuse!(text, "is too long") };
                return Ok(Self(total));
            }
        }
    }
}

write_as_text!(Span);
read_as_text!(Span, "a length of time, such as `30s`");

/// The microseconds in one `unit`.
pub(super) fn unit_length(unit: &str) -> Result<u64, BadValue> {
    if unit == "M" {
        refuse!(unit, "could be minutes or months: write `min`, or `month` in a limit");
    }
    Ok(match unit.to_ascii_lowercase().as_str() {
        "us" | "µs" | "μs" | "microsecond" | "microseconds" => 1,
        "ms" | "msec" | "millisecond" | "milliseconds" => 1_000,
        "s" | "sec" | "secs" | "second" | "seconds" => SECOND,
        "m" | "min" | "mins" | "minute" | "minutes" => MINUTE,
        "h" | "hr" | "hrs" | "hour" | "hours" => HOUR,
        "d" | "day" | "days" => DAY,
        "w" | "wk" | "week" | "weeks" => WEEK,
        "mo" | "month" | "months" | "y" | "yr" | "year" | "years" => {
            refuse!(unit, "has no fixed length: write days, such as `30d` or `365d`")
        }
        _ => refuse!(unit, "is not a unit of time: use `ms`, `s`, `min`, `h` or `d`"),
    })
}
