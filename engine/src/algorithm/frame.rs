//! Where the present falls among a quota's windows.

use jiff::{Span, Timestamp, civil::Date, tz::TimeZone};
use penstock_protocol::{
    quota::{Calendar, Quota},
    rules::CalendarPeriod,
};

use crate::time::Micros;

/// The present, and the window around it, on the store's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    pub now: Micros,
    pub end: Micros,
    pub length: Micros,
    /// Differs from `length` only on a calendar.
    pub next_length: Micros,
}

impl Frame {
    /// `wall_offset` is what to add to `now` to get Unix time, to which windows are aligned.
    pub fn new(quota: &Quota, now: Micros, wall_offset: i64) -> Self {
        let wall = now.saturating_add_signed(wall_offset);
        let period = quota.period.max(1);
        let bounds = quota.calendar.as_ref().and_then(|calendar| calendar_bounds(calendar, wall));
        let (left, length, next_length) = match bounds {
            Some([start, end, next_end]) => {
                (end.saturating_sub(wall), end.saturating_sub(start), next_end.saturating_sub(end))
            }
            None => (period - wall % period, period, period),
        };
        Self { now, end: now.saturating_add(left), length, next_length }
    }

    /// The same window at another instant, if that lies within it. Saves working out a calendar.
    pub fn at(&self, now: Micros) -> Option<Self> {
        (now < self.end && self.end - now <= self.length).then_some(Self { now, ..*self })
    }
}

/// The start and end of the calendar period around an instant, and the end of the next.
fn calendar_bounds(calendar: &Calendar, wall: Micros) -> Option<[Micros; 3]> {
    let zone = TimeZone::get(&calendar.timezone).ok()?;
    let instant = Timestamp::from_microsecond(i64::try_from(wall).ok()?).ok()?;
    let today = zone.to_datetime(instant).date();
    let (first, step) = match calendar.period {
        CalendarPeriod::Day => (today, Span::new().days(1)),
        CalendarPeriod::Week => {
            let since_monday = Span::new().days(today.weekday().to_monday_zero_offset());
            (today.checked_sub(since_monday).ok()?, Span::new().weeks(1))
        }
        CalendarPeriod::Month => (today.first_of_month(), Span::new().months(1)),
    };
    let bounds_from = |first: Date| {
        let midnight = |periods: i64| {
            let day = first.checked_add(step.checked_mul(periods).ok()?).ok()?;
            let start = zone.to_timestamp(day.into()).ok()?;
            Some(u64::try_from(start.as_microsecond()).unwrap_or(0))
        };
        Some([midnight(0)?, midnight(1)?, midnight(2)?])
    };
    // Where clocks go back across midnight, the date returns after its period has ended.
    bounds_from(first)
        .filter(|[_, end, _]| *end > wall)
        .or_else(|| bounds_from(first.checked_add(step).ok()?))
}
