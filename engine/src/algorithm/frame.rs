//! Where the present falls among a quota's windows.

use jiff::{Span, Timestamp, civil::Date, tz::TimeZone};
use penstock_protocol::{
    quota::{Calendar, Quota},
    rules::CalendarPeriod,
};
use serde::{Deserialize, Serialize};

use crate::time::{MILLISECOND, Micros};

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

/// Unix time, as an offset from the store's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WallClock {
    pub offset: i64,
    /// When it last stepped, and the offset before each step, newest first.
    steps: [Option<(Micros, i64)>; 8],
}

impl WallClock {
    pub fn new(offset: i64) -> Self {
        Self { offset, ..Self::default() }
    }

    /// Two clocks are never read at the same instant, so a small difference is no step. Following it
    /// would move a window's end, and open a scrap of a window with a whole quota of its own.
    pub fn has_stepped_to(&self, offset: i64) -> bool {
        offset.abs_diff(self.offset) > 10 * MILLISECOND
    }

    pub fn step_to(&mut self, offset: i64, now: Micros) {
        // The two oldest become one, which keeps the scrap of either while they are in one window.
        if let [.., Some((_, kept)), Some((_, dropped))] = &mut self.steps {
            *kept = *dropped.max(kept);
        }
        self.steps.rotate_right(1);
        self.steps[0] = Some((now, std::mem::replace(&mut self.offset, offset)));
    }

    /// Also gives the time until which the same window is the answer.
    ///
    /// The window that was open at a step still ends by the old clock. If that leaves only a scrap
    /// of a window by the new clock, it joins the next one: alone it would be a whole extra quota.
    pub fn frame(&self, quota: &Quota, now: Micros) -> (Frame, Micros) {
        let mut frame = Frame::new(quota, now, self.offset);
        let steps = self.steps.iter().flatten();
        let old_ends = steps.map(|&(at, offset)| Frame::new(quota, at, offset).end);
        match old_ends.filter(|end| *end < frame.end && frame.end - end < frame.length / 2).min() {
            Some(scrap) if now < scrap => return (frame, scrap),
            Some(_) => {
                frame.end += frame.next_length;
                frame.length += frame.next_length;
            }
            None => {}
        }
        (frame, frame.end)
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
