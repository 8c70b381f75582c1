//! One rule: its traffic, its clients, and what a different limit would do.

mod adaptive;
mod tuner;

use leptos::prelude::*;
use penstock_engine::rules::{describe, describe_fully, describe_limit, describe_match};
use penstock_protocol::{
    api::TopKeys,
    rules::{Mode, Override, Rule},
};

use super::{clients, shared::*, traffic};
use crate::{
    app::{
        app,
        poll::{Pace, Polled, poll, ranged},
    },
    kit::*,
    model::{format::exact, route::Screen},
};

type Current = Memo<Option<Rule>>;

pub fn screen(name: String) -> AnyView {
    let titles = vec![live(|| crumb("Rules", Screen::Rules)), title(&name)];
    let name = StoredValue::new(name);
    let rule: Current = memo(move || app().rule(&name.read_value()));
    let series = poll(Pace::Range(1), move || ranged("/series").with("rule", &name.read_value()));
    let top: Polled<TopKeys> =
        poll(Pace::Range(2), move || clients::top("requests", 10).with("rule", &name.read_value()));
    let idle = move || {
        if rule.read().as_ref().is_some_and(|rule| rule.mode == Mode::Off) {
            return empty(
                "This rule is off",
                "In shadow mode it would count requests and refuse none.",
                Vec::new(),
            );
        }
        let advice = format!(
            "Proxies are reporting, but no request met its conditions in {}.",
            range_words()
        );
        empty(
            "No request matched",
            &advice,
            vec![button("Explain a request").to(app().href(Screen::Explain))],
        )
    };
    let adapts = memo(move || rule.read().as_ref().is_some_and(|rule| rule.adaptive.is_some()));
    let tuning = live(move || match adapts.get() {
        true => untrack(|| adaptive::panel(name.get_value(), rule)),
        false => untrack(|| tuner::panel(name.get_value(), rule)),
    });
    let top_clients = live(move || match &*rule.read() {
        Some(rule) if rule.key.is_empty() => empty(
            "One count for all",
            "This rule has no key, so it does not tell clients apart.",
            Vec::new(),
        ),
        _ => clients::ranking(top.read().as_ref(), clients::Columns::OfRule),
    });
    let details = live(move || rule.read().as_ref().map_or_else(nothing, details));
    let body = vec![
        live(move || rule.read().as_ref().map_or_else(missing, header)),
        traffic::panel(series, idle),
        tuning,
        div("pair top", [card("Top clients", Vec::new(), top_clients), details]),
    ];
    page(titles, vec![time_tools()], body)
}

fn missing() -> AnyView {
    let detail = "It was deleted or renamed, or it stands only in a filter's own configuration.";
    // Just after a save, the rules at hand are not yet the newest.
    let newest = app().session.get().map(|session| session.revision);
    let known = app().rules.get().map(|rules| rules.revision.clone()) == newest;
    when(known, || notice(Level::Info, "The server has no rule of this name", detail, Vec::new()))
}

fn header(rule: &Rule) -> AnyView {
    let words = div(
        "grow headline",
        [para("sentence", &describe(rule)), para("muted wrap lines", &rule.description)],
    );
    let editable = app().can_edit_rules.get();
    let open = if editable { button("Edit").icon(Icon::Edit) } else { button("View") };
    let copy = app().href(Screen::Duplicate(rule.name.clone()));
    let tools = [
        mode_switch(rule),
        when(editable, || button("Duplicate").icon(Icon::Copy).class("wide").to(copy)),
        open.to(app().href(Screen::Edit(rule.name.clone()))),
    ];
    div("card padded row", [words, div("row", tools)])
}

fn details(rule: &Rule) -> AnyView {
    const SHOWN: usize = 10;
    let sentences = describe_fully(rule, Some(app().proxies_of(rule)));
    let sentences: Vec<_> = sentences.iter().map(|sentence| para("muted wrap", sentence)).collect();
    let row = |entry: &Override| {
        let whom = match (&entry.when, entry.fingerprint) {
            (Some(when), _) => clipped("", &format!("Requests {}", describe_match(when))),
            (None, Some(fingerprint)) => clipped("mono", &fingerprint.to_string()),
            (None, None) => clipped("mono", &entry.key.join(", ")),
        };
        let burst =
            entry.burst.map(|burst| format!(", burst {}", exact(burst))).unwrap_or_default();
        vec![whom, clipped("", &format!("{}{burst}", describe_limit(entry.limit)))]
    };
    let rows = rule.overrides.iter().take(SHOWN).map(row).collect();
    let hidden = rule.overrides.len().saturating_sub(SHOWN);
    let overrides = all([
        table("Overrides", &[("For", ""), ("Limit", "w-l")], rows),
        when(hidden > 0, || {
            div(
                "card-foot",
                [text("", &format!("And {} more, in the editor.", exact(hidden as u64)))],
            )
        }),
    ]);
    div(
        "stack",
        [
            card("What it does", Vec::new(), div("padded stack close", sentences)),
            when(!rule.overrides.is_empty(), || card("Overrides", Vec::new(), overrides)),
        ],
    )
}
