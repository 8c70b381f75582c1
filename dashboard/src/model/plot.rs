//! What a chart shows, and where its axes' ticks fall.

use super::format;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plot {
    /// Milliseconds since the epoch at which the first step begins.
    pub start: u64,
    pub step: u64,
    pub unit: Unit,
    pub lines: Vec<Line>,
    /// Moments to point out, each with its caption.
    pub marks: Vec<(u64, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    pub name: &'static str,
    /// The CSS classes that give its colour and dashes.
    pub tone: &'static str,
    pub filled: bool,
    /// None is a gap: nothing was reported.
    pub values: Vec<Option<f64>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unit {
    #[default]
    PerSecond,
    Count,
    Share,
    Millis,
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        match self {
            Self::PerSecond => format!("{}/s", format::short(value)),
            Self::Count => format::short(value),
            Self::Share => format::percent(value),
            Self::Millis => format!("{} ms", format::short(value)),
        }
    }
}

impl Plot {
    pub fn steps(&self) -> usize {
        self.lines.first().map_or(0, |line| line.values.len())
    }

    pub fn time_of(&self, index: usize) -> u64 {
        self.start + self.step * index as u64
    }

    /// Where a moment falls across the chart, from 0 to 1.
    pub fn place_of(&self, time: u64) -> f64 {
        let span = self.step * self.steps().saturating_sub(1).max(1) as u64;
        (time.saturating_sub(self.start) as f64 / span.max(1) as f64).min(1.0)
    }

    pub fn highest(&self) -> f64 {
        self.lines.iter().flat_map(|line| line.values.iter().flatten()).fold(0.0, |a, b| b.max(a))
    }

    /// Round values from zero up to the top of the chart, in at most `most` intervals.
    pub fn value_ticks(&self, most: u32) -> Vec<f64> {
        let fallback = if self.unit == Unit::Share { 0.1 } else { 1.0 };
        let highest = Some(self.highest()).filter(|highest| *highest > 0.0).unwrap_or(fallback);
        let interval = round_up(highest / f64::from(most));
        let intervals = (highest / interval - 1e-9).ceil() as u32;
        (0..=intervals).map(|index| f64::from(index) * interval).collect()
    }

    /// Round moments of local time, at most `most` of them, and the interval between them.
    pub fn time_ticks(&self, most: u64, utc_offset: i64) -> (Vec<u64>, u64) {
        const SECONDS: [u64; 19] = [
            5, 10, 15, 30, 60, 120, 300, 600, 900, 1_800, 3_600, 7_200, 10_800, 21_600, 43_200,
            86_400, 172_800, 432_000, 864_000,
        ];
        let end = self.time_of(self.steps().saturating_sub(1));
        let least = (end - self.start) / most.max(1);
        let fits = SECONDS.iter().map(|seconds| seconds * 1_000).find(|every| *every >= least);
        let every = fits.unwrap_or(least);
        let local = self.start.saturating_add_signed(utc_offset);
        let first = self.start + (local.next_multiple_of(every) - local);
        let ticks = std::iter::successors(Some(first), |time| Some(time + every));
        (ticks.take_while(|time| *time <= end).collect(), every)
    }
}

impl Line {
    /// The stretches between gaps, as (step, value).
    pub fn runs(&self) -> Vec<Vec<(f64, f64)>> {
        let points: Vec<_> = self.values.iter().enumerate().collect();
        let runs = points.split(|(_, value)| value.is_none()).filter(|run| !run.is_empty());
        let point = |(index, value): &(usize, &Option<f64>)| (*index as f64, value.unwrap_or(0.0));
        runs.map(|run| run.iter().map(point).collect()).collect()
    }

    pub fn is_flat_zero(&self) -> bool {
        self.values.iter().flatten().all(|value| *value == 0.0)
    }
}

/// The least of 1, 2, 2.5 and 5 times a power of ten that reaches `value`.
pub fn round_up(value: f64) -> f64 {
    let power = 10f64.powf(value.log10().floor());
    let mut round = [1.0, 2.0, 2.5, 5.0].into_iter().map(|factor| factor * power);
    round.find(|round| *round >= value).unwrap_or(10.0 * power)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plot(step: u64, values: Vec<Option<f64>>) -> Plot {
        let line = Line { name: "", tone: "", filled: false, values };
        Plot { start: 1_000 * 86_400_000, step, lines: vec![line], ..Plot::default() }
    }

    #[test]
    fn a_gap_splits_the_line() {
        let plot = plot(1_000, vec![None, Some(1.0), Some(0.0), None, Some(3.0)]);
        assert_eq!(plot.lines[0].runs(), [vec![(1.0, 1.0), (2.0, 0.0)], vec![(4.0, 3.0)]]);
    }

    #[test]
    fn the_value_axis_ends_on_a_round_number_above_the_data() {
        assert_eq!(plot(1, vec![Some(130.0)]).value_ticks(4), [0.0, 50.0, 100.0, 150.0]);
        assert_eq!(plot(1, vec![Some(100.0)]).value_ticks(2), [0.0, 50.0, 100.0]);
        assert_eq!(plot(1, vec![None]).value_ticks(2), [0.0, 0.5, 1.0]);
    }

    #[test]
    fn day_ticks_fall_on_local_midnight() {
        let week = plot(3_600_000, vec![None; 168]);
        let (ticks, every) = week.time_ticks(8, 2 * 3_600_000);
        assert_eq!((ticks.len(), every), (7, 86_400_000));
        assert_eq!(ticks[0], week.start + 22 * 3_600_000);
    }
}
