//! An adaptive rule's limit and signals over time, and where each proxy stands.

use leptos::prelude::*;
use penstock_protocol::{
    api::{AdaptivePoint, AdaptiveState, Series},
    rules::Algorithm,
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
    let in_flight =
        move || rule.read().as_ref().is_some_and(|it| it.algorithm == Some(Algorithm::Concurrency));
    let graph = |name, of: fn(&Series<AdaptivePoint>, bool) -> Plot| {
        let plot = Memo::new(move |_| {
            series.read().as_ref().map(|it| of(it, in_flight())).unwrap_or_default()
        });
        card(name, vec![live(move || legend(&plot.read()))], chart(name, "medium", plot, nothing()))
    };
    let signals = [
        graph("Latency", |series, _| traffic::adaptive_latency(series)),
        graph("Errors and load", |series, _| traffic::adaptive_load(series)),
    ];
    let proxies = live(move || {
        let unit = if in_flight() { Unit::Count } else { Unit::PerSecond };
        states
            .read()
            .as_deref()
            .filter(|states| !states.is_empty())
            .map_or_else(nothing, |states| standing(states, unit))
    });
    all([graph("Limit on each proxy", traffic::adaptive_limit), div("pair", signals), proxies])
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
