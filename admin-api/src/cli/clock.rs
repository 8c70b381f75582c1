//! Times, as people read them.

use jiff::{Timestamp, tz::TimeZone};
use penstock_protocol::rules::Span;

/// A moment in the local time zone.
pub fn moment(unix_ms: u64) -> String {
    let time = i64::try_from(unix_ms).ok().and_then(|ms| Timestamp::from_millisecond(ms).ok());
    time.unwrap_or(Timestamp::MAX)
        .to_zoned_datetime(TimeZone::system())
        .strftime("%F %T %Z")
        .to_string()
}

/// A length of time in its two largest units, rounded up to a second first: `3h 20m`.
pub fn length(ms: u64) -> String {
    let seconds = ms.div_ceil(1_000);
    let (large, unit, small, small_unit) = match seconds {
        0..60 => (seconds, 's', 0, ' '),
        60..3_600 => (seconds / 60, 'm', seconds % 60, 's'),
        3_600..86_400 => (seconds / 3_600, 'h', seconds / 60 % 60, 'm'),
        _ => (seconds / 86_400, 'd', seconds / 3_600 % 24, 'h'),
    };
    match small {
        0 => format!("{large}{unit}"),
        _ => format!("{large}{unit} {small}{small_unit}"),
    }
}

pub fn millis(span: Span) -> u64 {
    span.as_micros().div_ceil(1_000)
}

#[cfg(test)]
mod tests {
    #[test]
    fn lengths_use_their_two_largest_units() {
        let lengths = [0, 1, 59_001, 61_000, 12_000_000, 90_061_000].map(super::length);
        assert_eq!(lengths, ["0s", "1s", "1m", "1m 1s", "3h 20m", "1d 1h"]);
    }
}
