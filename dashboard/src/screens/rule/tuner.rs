//! Clients by their peak rate, under a limit that can be moved.

use std::cmp::Reverse;

use gloo_net::http::Method;
use leptos::prelude::*;
use penstock_engine::rules::describe_limit;
use penstock_protocol::{
    api::{KeyActivity, TopKeys},
    rules::{Cost, Limit, Mode, Period, Rule, Scope, parse_count},
};
use serde_json::json;

use super::Current;
use crate::{
    app::{
        api::{self, Call},
        app, edit,
        poll::{Pace, Polled, poll},
    },
    kit::*,
    model::{
        format::{client_name, counted, duration, exact, percent, share, total},
        tuner::{Basis, Scale},
    },
    screens::{clients, shared::set_mode},
};

const CLIENTS: usize = 200;
const BARS: usize = 10;

pub fn panel(name: String, rule: Current) -> AnyView {
    let top: Polled<TopKeys> =
        poll(Pace::Range(2), move || clients::top("peak", CLIENTS).with("rule", &name));
    // Fixed when the counts arrive, so that a pause does not stretch it.
    let window = memo(move || {
        top.read().as_ref().map_or(0, |top| app().now().saturating_sub(top.since_ms)).max(1_000)
    });
    // None until the user moves the limit, and again once the saved one changes.
    let typed = RwSignal::new(None::<String>);
    let saved = memo(move || rule.read().as_ref().map(|rule| rule.limit));
    effect(move || saved.with(|_| typed.set(None)));
    live(move || match (&*rule.read(), &*top.read()) {
        (Some(rule @ Rule { limit: Limit::Rate { count, period }, .. }), Some(top))
            if !top.keys.is_empty() =>
        {
            card("Tuner", Vec::new(), tuner(rule, (*count, *period), (top, window.get()), typed))
        }
        _ => nothing(),
    })
}

fn tuner(
    rule: &Rule,
    (saved, period): (u64, Period),
    (top, window): (&TopKeys, u64),
    typed: RwSignal<Option<String>>,
) -> AnyView {
    let basis = Basis {
        period_seconds: period.nominal().as_micros() as f64 / 1e6,
        window_seconds: window as f64 / 1e3,
        buckets: if rule.effective_scope() == Scope::Fleet { 1 } else { app().proxies_of(rule) },
    };
    let mut clients: Vec<_> = top.keys.iter().map(|client| (basis.peak(client), client)).collect();
    clients.sort_by_key(|(peak, client)| (Reverse(*peak), client.key.fingerprint));
    let scale = Scale::reaching(clients.first().map_or(0, |(peak, _)| *peak).max(saved));

    let written = typed.get().unwrap_or_else(|| saved.to_string());
    let parsed = parse_count(&written).map_err(|error| error.to_string());
    let count = *parsed.as_ref().unwrap_or(&saved);
    let limit = Limit::Rate { count, period };

    let slide = move |stop: String| {
        typed.set(Some(scale.moved(count, stop.parse().unwrap_or(0)).to_string()));
    };
    let slider = input("Move the limit", &scale.stop_of(count).to_string(), slide);
    let bar = |(peak, client): &(u64, &KeyActivity)| {
        let tone = if *peak > count { "orange" } else { "blue" };
        let label = clipped("mono", &client_name(&client.key));
        div(
            "bar",
            [
                label,
                meter(tone, scale.place_of(*peak)),
                text("small", &format!("{}/{period}", total(*peak))),
            ],
        )
    };
    let bars = [
        div(
            "bar",
            [
                text("muted small", "Peak by client"),
                slider.hint(&describe_limit(limit)).slider(Scale::STOPS),
            ],
        ),
        all(clients.iter().take(BARS).map(bar).collect::<Vec<_>>()),
        div("limit-track", [placed("limit-line", "left", scale.place_of(count), Vec::new())]),
    ];

    let words = describe_limit(Limit::Rate { count: 1, period });
    let number =
        input(&words.replacen('1', "Limit", 1), &written, move |text| typed.set(Some(text)));
    let verdict = [
        number.error(parsed.as_ref().err().map(String::as_str)).line(),
        announced("", estimate(&top.keys, basis, count, window)),
        para("hint", &caveats(rule, basis)),
        when(app().can_edit_rules.get() && parsed.is_ok(), || actions(rule, limit, typed)),
    ];
    div("padded tuner", [div("bars", bars), div("stack close", verdict)])
}

fn estimate(clients: &[KeyActivity], basis: Basis, count: u64, window: u64) -> AnyView {
    let refusals =
        clients.iter().map(|client| basis.refused(client, count)).filter(|count| *count > 0);
    let (over, refused) = (refusals.clone().count(), refusals.sum());
    let seen = counted(clients.len(), "client", "clients");
    let requests = clients.iter().map(|client| client.requests).sum();
    let (headline, detail) = match over {
        0 => (
            "No one would be refused".to_owned(),
            format!("Of {seen} in the last {}, none peaked above this.", duration(window)),
        ),
        _ => (
            format!("{over} of {seen} would be refused"),
            format!(
                "About {} of their requests in the last {}, or {} of all.",
                exact(refused),
                duration(window),
                percent(share(refused, requests))
            ),
        ),
    };
    all([para("sentence", &headline), para("muted", &detail)])
}

fn caveats(rule: &Rule, basis: Basis) -> String {
    let mut words = "An estimate from the heaviest clients, on a logarithmic scale.".to_owned();
    if basis.window_seconds < basis.period_seconds {
        words += " The counts cover less than the rule's period, so a whole one will hold more.";
    }
    if basis.buckets > 1 {
        words += &format!(
            " It takes their requests to be spread evenly over {} proxies.",
            basis.buckets
        );
    }
    let ignored = [
        (rule.burst.is_some(), "the burst"),
        (rule.cost != Cost::default(), "costs"),
        (rule.count.is_some(), "response statuses"),
        (!rule.overrides.is_empty(), "overrides"),
    ];
    let ignored: Vec<_> =
        ignored.iter().filter(|(applies, _)| *applies).map(|(_, what)| *what).collect();
    if !ignored.is_empty() {
        words += &format!(" It leaves out {}.", ignored.join(" and "));
    }
    words
}

fn actions(rule: &Rule, limit: Limit, typed: RwSignal<Option<String>>) -> AnyView {
    let review = |label, title: String, call: Call| {
        button(label).class("primary").on(move || {
            if let Some(rules) = app().rules.get_untracked() {
                edit::review(&title, "Save", call.clone().based_on(&rules.revision), || ());
            }
        })
    };
    let name = &rule.name;
    if limit == rule.limit {
        let enforce =
            || review("Enforce this limit", format!("Enforce {name}?"), set_mode(name, "enforce"));
        return div("row", [when(rule.mode == Mode::Shadow, enforce)]);
    }
    let call = api::on_rule(Method::PATCH, name).json(&json!({ "limit": limit }));
    let apply = review("Apply this limit", format!("Change the limit of {name}?"), call);
    div("row", [apply, button("Reset").on(move || typed.set(None))])
}
