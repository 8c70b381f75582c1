//! The headline figures and the large chart, for all requests or for one rule.

use leptos::prelude::*;
use penstock_protocol::{api::Series, sync::Counts};

use super::shared::range_words;
use crate::{
    app::{app, poll::Polled},
    chart::{chart, legend},
    kit::*,
    model::{
        format::{exact, percent, share, short},
        route::Screen,
        traffic,
    },
};

pub type Traffic = Polled<Series<Counts>>;

/// `idle` says why there may be nothing to show although proxies report.
pub fn panel(series: Traffic, idle: impl Fn() -> AnyView + Send + 'static) -> AnyView {
    let plot = |of: fn(&Series<Counts>) -> _| {
        memo(move || series.read().as_ref().map(of).unwrap_or_default())
    };
    let (rates, shares) = (plot(traffic::rates), plot(traffic::deny_share));
    let cover = live(move || match &*series.read() {
        None if app().is_away() => nothing(),
        None => loading(),
        Some(series) if traffic::requests(&traffic::total(series)) > 0 => nothing(),
        Some(_) if app().fleet.read().live == 0 => empty(
            "No proxy is reporting",
            "Traffic appears here a few seconds after an Envoy with the Penstock filter connects.",
            vec![button("Connect a proxy").class("primary").to(app().href(Screen::Proxies))],
        ),
        Some(_) => idle(),
    });
    let charts = all([
        chart("Requests per second", "", rates, cover),
        div("card-head minor", [heading("Deny share")]),
        chart("Share of requests denied", "short", shares, nothing()),
    ]);
    all([
        live(move || figures(series.read().as_ref())),
        card("Requests per second", vec![live(move || legend(&rates.read()))], charts),
    ])
}

fn figures(series: Option<&Series<Counts>>) -> AnyView {
    let total = series.map(traffic::total).unwrap_or_default();
    let latest = series.and_then(traffic::latest);
    let rate = |tone, name, of: fn(&Counts) -> u64| {
        let note = format!("{} in {}", exact(of(&total)), range_words());
        match latest {
            Some((counts, seconds)) => {
                stat(tone, name, &short(of(&counts) as f64 / seconds), "/s", &note)
            }
            None => stat(tone, name, "–", "", &note),
        }
    };
    let denied = |counts: &Counts| percent(share(counts.denied, traffic::requests(counts)));
    let busy = latest.filter(|(counts, _)| traffic::requests(counts) > 0);
    let share_now = busy.map_or("–".to_owned(), |(counts, _)| denied(&counts));
    div(
        "stats",
        [
            rate("blue", "Allowed", Counts::passed),
            rate("orange", "Denied", |counts| counts.denied),
            rate("violet", "Would deny", |counts| counts.shadow_denied),
            stat(
                "grey",
                "Deny share",
                &share_now,
                "",
                &format!("{} in {}", denied(&total), range_words()),
            ),
        ],
    )
}
