//! An adaptive rule's limit and signals over time, and where each proxy stands.

use leptos::prelude::*;
use penstock_protocol::{
    api::{AdaptivePoint, AdaptiveState, Series},
    rules::{Algorithm, Rule},
    sync::Circuit,
};

use super::Current;
use crate::{
    app::{
        api, app,
        poll::{Pace, Polled, poll, ranged},
    },
    chart::{chart, legend},
    kit::*,
    model::{
        plot::{Plot, Unit},
        traffic,
    },
    screens::shared::paged,
};

pub fn panel(name: String, rule: Current) -> AnyView {
    let name = StoredValue::new(name);
    let series: Polled<Series<AdaptivePoint>> =
        poll(Pace::Range(1), move || ranged("/adaptive/series").with("rule", &name.read_value()));
    let states: Polled<Vec<AdaptiveState>> = poll(Pace::Seconds(2), move || {
        api::get("/adaptive").with("rule", &name.read_value()).with("group", &app().param("group"))
    });
    let graph = |name, of: fn(&Series<AdaptivePoint>, &Rule) -> Plot| {
        let plot = memo(move || match (&*series.read(), &*rule.read()) {
            (Some(series), Some(rule)) => of(series, rule),
            _ => Plot::default(),
        });
        card(name, vec![live(move || legend(&plot.read()))], chart(name, "medium", plot, nothing()))
    };
    let signals = [
        graph("Latency", |series, rule| {
            let target = rule.adaptive.as_ref().map(|adaptive| adaptive.target);
            traffic::adaptive_latency(series, &target.unwrap_or_default())
        }),
        graph("Errors and load", |series, _| traffic::adaptive_load(series)),
    ];
    let proxies = live(move || {
        let unit = if rule.read().as_ref().is_some_and(counts_in_flight) {
            Unit::Count
        } else {
            Unit::PerSecond
        };
        states
            .read()
            .as_deref()
            .filter(|states| !states.is_empty())
            .map_or_else(nothing, |states| standing(states, unit))
    });
    all([
        graph("Limit on each proxy", |series, rule| {
            traffic::adaptive_limit(series, counts_in_flight(rule))
        }),
        div("pair", signals),
        proxies,
    ])
}

fn counts_in_flight(rule: &Rule) -> bool {
    rule.algorithm == Some(Algorithm::Concurrency)
}

fn standing(states: &[AdaptiveState], unit: Unit) -> AnyView {
    let row = |state: &AdaptiveState| {
        let circuit = match state.status.circuit {
            Circuit::Closed => badge("teal", "Closed"),
            Circuit::Open => badge("red", "Open"),
            Circuit::Probing => badge("orange", "Probing"),
        };
        let limit = text("", &unit.show(state.status.limit));
        vec![clipped("", &state.node), limit, circuit, text("muted wrap", &state.status.reason)]
    };
    let columns =
        [("Proxy", "w-name"), ("Limit", "number"), ("Circuit", "w-s"), ("Last change", "")];
    let (shown, pager) = paged(states);
    card(
        "Limits in force",
        Vec::new(),
        all([table("Limits in force", &columns, shown.iter().map(row).collect()), pager]),
    )
}
