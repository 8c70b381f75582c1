//! The server's series, as plots and headline figures.

use penstock_protocol::{
    api::{AdaptivePoint, RuleActivity, Series},
    rules::Thresholds,
    sync::Counts,
};

use super::{
    format::share,
    plot::{Line, Plot, Unit},
};

type Reading<Point> = (&'static str, &'static str, fn(&Point) -> Option<f64>);

/// The unfinished last step is left out, unless it is all there is.
fn shown<Point>(series: &Series<Point>) -> &[Option<Point>] {
    match series.points.split_last() {
        Some((_, done)) if series.last_step_ms < series.step_ms => {
            if done.iter().any(Option::is_some) { done } else { &series.points }
        }
        _ => &series.points,
    }
}

fn seconds_in<Point>(series: &Series<Point>, index: usize) -> f64 {
    let last = index + 1 == series.points.len();
    (if last { series.last_step_ms } else { series.step_ms }).max(1) as f64 / 1_000.0
}

/// The first line is filled, and is kept even with nothing to show.
fn plot<Point>(series: &Series<Point>, unit: Unit, readings: &[Reading<Point>]) -> Plot {
    let line = |(index, (name, tone, read)): (usize, &Reading<Point>)| {
        let values = shown(series).iter().map(|point| point.as_ref().and_then(read)).collect();
        Line { name, tone, filled: index == 0, values }
    };
    let mut lines: Vec<_> = readings.iter().enumerate().map(line).collect();
    lines.retain(|line| line.filled || line.values.iter().any(Option::is_some));
    let marks = series.marks.iter().map(|mark| {
        (mark.at_ms, format!("Revision {} by {}: {}", mark.number, mark.author, mark.summary))
    });
    Plot { start: series.start_ms, step: series.step_ms, unit, lines, marks: marks.collect() }
}

/// Requests a second. Those delayed, and those that shadow mode would deny, are among the allowed.
pub fn rates(series: &Series<Counts>) -> Plot {
    let readings: [Reading<Counts>; 4] = [
        ("Allowed", "blue", |counts| Some(counts.passed() as f64)),
        ("Denied", "orange", |counts| Some(counts.denied as f64)),
        ("Would deny", "violet dashed", |counts| Some(counts.shadow_denied as f64)),
        ("Delayed", "teal", |counts| Some(counts.delayed as f64)),
    ];
    let mut plot = plot(series, Unit::PerSecond, &readings);
    plot.lines.retain(|line| line.name != "Delayed" || !line.is_flat_zero());
    for line in &mut plot.lines {
        line.filled |= line.name == "Denied";
        for (index, value) in line.values.iter_mut().enumerate() {
            *value = value.map(|count| count / seconds_in(series, index));
        }
    }
    plot
}

pub fn requests(counts: &Counts) -> u64 {
    counts.passed().saturating_add(counts.denied)
}

pub fn deny_share(series: &Series<Counts>) -> Plot {
    fn of(part: u64, counts: &Counts) -> Option<f64> {
        (requests(counts) > 0).then(|| share(part, requests(counts)))
    }
    let readings: [Reading<Counts>; 2] = [
        ("Denied", "orange", |counts| of(counts.denied, counts)),
        ("Would deny", "violet dashed", |counts| of(counts.shadow_denied, counts)),
    ];
    plot(series, Unit::Share, &readings)
}

pub fn total(series: &Series<Counts>) -> Counts {
    let mut total = Counts::default();
    series.points.iter().flatten().for_each(|counts| total += *counts);
    total
}

/// What the newest few seconds hold, and how many seconds those are. None while nothing reports.
pub fn latest(series: &Series<Counts>) -> Option<(Counts, f64)> {
    const SECONDS: f64 = 5.0;
    let (mut counts, mut reported, mut seen) = (Counts::default(), 0.0, 0.0);
    for (index, point) in series.points.iter().enumerate().rev() {
        if seen >= SECONDS {
            break;
        }
        seen += seconds_in(series, index);
        if let Some(point) = point {
            counts += *point;
            reported += seconds_in(series, index);
        }
    }
    (reported > 0.0).then_some((counts, reported))
}

pub fn trend(activity: &RuleActivity) -> Plot {
    let line = |name, tone, counts: &[u64]| {
        let finished = &counts[..counts.len().saturating_sub(1)];
        let values = finished.iter().map(|count| Some(*count as f64)).collect();
        Line { name, tone, filled: true, values }
    };
    let tone = if activity.counts.denied == 0 { "violet" } else { "orange" };
    let matched = line("Matched", "blue", &activity.matched);
    Plot { lines: vec![matched, line("Refused", tone, &activity.refused)], ..Plot::default() }
}

/// An adaptive rule's limit on one proxy, beside what it admitted.
pub fn adaptive_limit(series: &Series<AdaptivePoint>, in_flight: bool) -> Plot {
    let readings: [Reading<AdaptivePoint>; 2] = [
        ("Limit", "teal", |point| Some(point.limit)),
        ("Admitted", "blue", |point| point.signals.rate),
    ];
    if in_flight {
        plot(series, Unit::Count, &readings[..1])
    } else {
        plot(series, Unit::PerSecond, &readings)
    }
}

/// Of several latency targets, the one drawn is the first of p95, p99 and mean.
pub fn adaptive_latency(series: &Series<AdaptivePoint>, target: &Thresholds) -> Plot {
    let readings: [Reading<AdaptivePoint>; 3] = [
        ("p95", "blue", |point| point.signals.latency_p95_ms),
        ("p99", "violet", |point| point.signals.latency_p99_ms),
        ("Mean", "grey", |point| point.signals.latency_mean_ms),
    ];
    let mut plot = plot(series, Unit::Millis, &readings);
    if let Some(target) = target.latency_p95.or(target.latency_p99).or(target.latency_mean) {
        let values = vec![Some(target.as_micros() as f64 / 1_000.0); plot.steps()];
        plot.lines.push(Line { name: "Target", tone: "orange dashed", filled: false, values });
    }
    plot
}

pub fn adaptive_load(series: &Series<AdaptivePoint>) -> Plot {
    let readings: [Reading<AdaptivePoint>; 4] = [
        ("Errors", "orange", |point| point.signals.error_rate),
        ("CPU", "blue", |point| point.signals.cpu),
        ("Memory", "violet dashed", |point| point.signals.memory),
        ("Circuits open", "grey", |point| Some(point.open)),
    ];
    plot(series, Unit::Share, &readings)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn series(allowed: &[Option<u64>], last_step_ms: u64) -> Series<Counts> {
        let point =
            |count: &Option<u64>| count.map(|allowed| Counts { allowed, ..Counts::default() });
        let points = allowed.iter().map(point).collect();
        Series { step_ms: 10_000, last_step_ms, points, ..Series::default() }
    }

    #[test]
    fn an_unfinished_step_is_left_out_and_a_gap_is_not_zero() {
        let plot = rates(&series(&[Some(50), None, Some(0), Some(4)], 2_000));
        assert_eq!(plot.lines[0].values, [Some(5.0), None, Some(0.0)]);
    }

    #[test]
    fn an_unfinished_step_that_is_all_there_is_shows_its_true_rate() {
        assert_eq!(rates(&series(&[None, Some(4)], 2_000)).lines[0].values, [None, Some(2.0)]);
    }

    #[test]
    fn there_is_no_latest_rate_once_reports_have_stopped() {
        assert_eq!(latest(&series(&[Some(50), None], 10_000)), None);
        let (counts, seconds) = latest(&series(&[Some(9), Some(50), Some(10)], 2_000)).unwrap();
        assert_eq!((counts.allowed, seconds), (60, 12.0));
    }
}
