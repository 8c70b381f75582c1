use penstock_protocol::rules::{Adaptive, Controller, Limit, Period, Rule, Scope, Span};

use super::{Report, name};
use crate::adaptive::Signal;

pub(super) fn check(report: &mut Report, rule: &Rule, adaptive: &Adaptive) {
    if rule.effective_scope() == Scope::Fleet {
        note!(report, "", "each proxy adapts alone: use `scope: proxy`, or remove `adaptive`");
    }
    if rule.limit.count() == Some(0) || matches!(rule.limit.period(), Some(Period::Calendar(_))) {
        note!(report, "", "cannot adapt `{}`: give the rule a limit like `500/s`", rule.limit);
    } else if let Some(min) = adaptive.min {
        floor(report, min, rule.limit);
    }
    targets(report, rule, adaptive);
    tuning(report, adaptive);

    let ten_minutes = Span::from_secs(600);
    report.span_within("window", adaptive.window, [Span::from_millis(250), ten_minutes]);
    report.span_within("cooldown", adaptive.cooldown, [Span::ZERO, ten_minutes]);
    report.span_within(
        "open_for",
        adaptive.open_for,
        [Span::from_millis(100), Span::from_secs(3_600)],
    );
    if adaptive.open_for.is_some() && adaptive.trip.is_none() {
        note!(report, "open_for", "is for a circuit that trips: add `trip`, or remove it");
    }
    if let Some(source) = &adaptive.source {
        name(report, &"source", source);
        let mut watched =
            Signal::each_in(&adaptive.target).chain(adaptive.trip.iter().flat_map(Signal::each_in));
        if !watched.any(|(signal, _)| signal.is_load()) {
            note!(report, "source", "supplies `cpu` and `memory`: add such a target, or remove it");
        }
    }
}

fn floor(report: &mut Report, min: Limit, limit: Limit) {
    let scaled = |own: Limit, other: Limit| {
        let period = other.period().map_or(1, |period| period.nominal().as_micros());
        u128::from(own.count().unwrap_or(0)) * u128::from(period)
    };
    if min.period().is_some() != limit.period().is_some() || min.count().unwrap_or(0) == 0 {
        note!(report, "min", "must be above 0, and written like the rule's limit, `{limit}`");
    } else if scaled(min, limit) > scaled(limit, min) {
        note!(
            report,
            "min",
            "is above the rule's limit, `{limit}`, which is the ceiling: lower it"
        );
    }
}

fn targets(report: &mut Report, rule: &Rule, adaptive: &Adaptive) {
    let controller = adaptive.controller;
    match controller {
        Controller::Gradient if rule.limit.period().is_some() => note!(
            report,
            "controller",
            "`gradient` limits requests in flight: add `algorithm: concurrency`, or use `aimd`"
        ),
        Controller::Gradient => {}
        _ if Signal::each_in(&adaptive.target).next().is_some() => {}
        Controller::Load => note!(report, "target", "is missing: add one, such as `{{cpu: 85%}}`"),
        _ => note!(report, "target", "is missing: add one, such as `{{latency_p95: 200ms}}`"),
    }
    for (signal, value) in Signal::each_in(&adaptive.target) {
        let field = format!("target.{}", signal.field());
        threshold(report, &field, signal, value);
        if controller == Controller::Load && !signal.is_load() {
            note!(report, field, "`load` follows `cpu` and `memory`: remove it, or use `aimd`");
        } else if controller == Controller::Gradient && signal.is_latency() {
            note!(report, field, "`gradient` finds the latency itself: remove it, or use `aimd`");
        }
    }
    let Some(trip) = &adaptive.trip else { return };
    if Signal::each_in(trip).next().is_none() {
        note!(report, "trip", "is empty: add a threshold, such as `{{error_rate: 50%}}`");
    }
    for (signal, value) in Signal::each_in(trip) {
        let field = format!("trip.{}", signal.field());
        threshold(report, &field, signal, value);
        if Signal::each_in(&adaptive.target)
            .any(|(other, target)| other == signal && value <= target)
        {
            let signal = signal.field();
            note!(report, field, "must be above `target.{signal}`, so that the limit adapts first");
        }
    }
}

fn threshold(report: &mut Report, field: &str, signal: Signal, value: f64) {
    if value.is_nan() || value <= 0.0 {
        note!(report, field, "must be above 0");
    } else if value > 1.0 && !signal.is_latency() {
        note!(report, field, "must be at most 100%");
    }
}

fn tuning(report: &mut Report, adaptive: &Adaptive) {
    let owners = [
        ("decrease", adaptive.decrease.is_some(), Controller::Aimd),
        ("increase", adaptive.increase.is_some(), Controller::Aimd),
        ("gains", adaptive.gains.is_some(), Controller::Pid),
        ("weights", adaptive.weights.is_some(), Controller::Load),
    ];
    for (field, is_set, owner) in owners {
        if is_set && adaptive.controller != owner {
            note!(report, field, "tunes `{owner}`: add `controller: {owner}`, or remove it");
        }
    }

    let gains = adaptive.gains.unwrap_or_default();
    let weights = adaptive.weights.unwrap_or_default();
    let ranges = [
        ("decrease", adaptive.decrease, 0.1..=1_f64.next_down(), "at least 0.1 and below 1"),
        ("increase", adaptive.increase, 1_f64.next_up()..=2.0, "above 1 and at most 2"),
        ("gains.p", gains.p, 0.0..=10.0, "from 0 to 10"),
        ("gains.i", gains.i, f64::MIN_POSITIVE..=10.0, "above 0 and at most 10"),
        ("gains.d", gains.d, 0.0..=10.0, "from 0 to 10"),
        ("weights.cpu", weights.cpu, 0.0..=100.0, "from 0 to 100"),
        ("weights.memory", weights.memory, 0.0..=100.0, "from 0 to 100"),
    ];
    for (field, value, range, in_words) in ranges {
        if value.is_some_and(|value| !range.contains(&value)) {
            note!(report, field, "must be {in_words}");
        }
    }
    let target = adaptive.target;
    let is_ignored = |(target, weight): (Option<_>, _)| target.is_none() || weight == Some(0.0);
    let weighted = [(target.cpu, weights.cpu), (target.memory, weights.memory)];
    if adaptive.weights.is_some() && weighted.into_iter().all(is_ignored) {
        note!(report, "weights", "give a weight above 0 to a signal that has a target");
    }
}
