//! The heaviest and most refused keys, and the bans in force.

mod actions;
mod lookup;

use leptos::prelude::*;
use penstock_protocol::{
    api::{Ban, Key, KeyActivity, TopKeys},
    rules::Mode,
};

use super::shared::*;
use crate::{
    app::{
        api::{self, Call},
        app,
        poll::{Pace, Polled, poll, ranged},
    },
    browser,
    kit::*,
    model::{
        format::{client_name, duration, share, total},
        route::Screen,
    },
};

const ORDERS: [(&str, &str); 3] =
    [("", "Heaviest"), ("refused", "Most refused"), ("peak", "Highest peak")];

pub fn screen() -> AnyView {
    let keys: Polled<TopKeys> =
        poll(Pace::Range(2), || top(&app().param("order"), 50).with("rule", &app().param("rule")));
    let bans: Polled<Vec<Ban>> = poll(Pace::Seconds(3), || api::get("/bans"));
    let filters = live(|| {
        let order = input("Order", &app().param("order"), |order| app().set_param("order", &order));
        let rule = input("Rule", &app().param("rule"), |rule| app().set_param("rule", &rule));
        div("row", [rule_choice(rule.bare(), Some("All rules")), order.segments(&ORDERS)])
    });
    let coverage = live(move || {
        let Some(since) =
            keys.read().as_ref().filter(|top| !top.keys.is_empty()).map(|top| top.since_ms)
        else {
            return nothing();
        };
        let words = format!(
            "Since {}. Counts come from a bounded summary, so they may be too low, never too high.",
            browser::moment(since)
        );
        div("card-foot", [text("", &words)])
    });
    let list = all([live(move || ranking(keys.read().as_ref(), Columns::Full)), coverage]);
    let body = vec![
        lookup::panel(),
        live(move || {
            bans.read().as_deref().filter(|bans| !bans.is_empty()).map_or_else(nothing, ban_list)
        }),
        card("Top clients", vec![filters], list),
    ];
    page(vec![title("Clients")], vec![time_tools()], body)
}

fn rule_choice(choice: Input, none: Option<&str>) -> AnyView {
    let rules = app().rules.get();
    let names =
        rules.iter().flat_map(|rules| &rules.file.rules).map(|rule| (&*rule.name, &*rule.name));
    choice.select(&none.map(|label| ("", label)).into_iter().chain(names).collect::<Vec<_>>())
}

pub fn top(order: &str, limit: usize) -> Call {
    ranged("/keys").with("order", order).with("limit", &limit.to_string())
}

fn client_link(key: &Key) -> AnyView {
    let route = app().route.get();
    // On its own screen, the ranking keeps its filters.
    let route = if route.screen == Screen::Clients { route } else { route.to(Screen::Clients) };
    let route = route.with("of", &key.rule).with("client", &key.fingerprint.to_string());
    link("", route.href(), [clipped("mono", &client_name(key))])
}

/// A narrow screen has no room for the rule's column, but a ban is under one rule.
fn rule_on_phones(key: &Key) -> AnyView {
    clipped("muted small narrow", &key.rule)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Columns {
    Brief,
    OfRule,
    Full,
}

pub fn ranking(top: Option<&TopKeys>, which: Columns) -> AnyView {
    let Some(top) = top else { return loading() };
    if top.keys.is_empty() {
        let advice = format!("None to list for {}.", range_words());
        return empty("No clients", &advice, Vec::new());
    }
    let (full, rules) = (which == Columns::Full, app().rules.get());
    let columns = [
        (true, ("Client", "")),
        (which != Columns::OfRule, ("Rule", if full { "wide" } else { "w-m wide" })),
        (true, ("Requests", "number")),
        (true, ("Refused", "number")),
        (full, ("Share refused", "trend roomy")),
        (full, ("Peak", "number roomy")),
        (app().can_act.get(), ("(Actions)", if full { "w-tools" } else { "w-s" })),
    ];
    let row = |client: &KeyActivity| {
        let (key, banned) = (&client.key, client.banned_until_ms.is_some());
        let rule = rules.as_ref().and_then(|rules| rules.find(&key.rule));
        let is_shadow = rule.is_some_and(|rule| rule.mode == Mode::Shadow);
        let tone = if is_shadow { "ink violet" } else { "ink orange" };
        let tools = [
            when(full, || div("row tight wide", [actions::adjust(key, "compact quiet")])),
            actions::ban_or_unban(key, banned, "compact"),
        ];
        let cells = [
            div(
                "",
                [
                    div("row tight", [client_link(key), when(banned, || badge("red", "Banned"))]),
                    when(which != Columns::OfRule, || rule_on_phones(key)),
                ],
            ),
            div(
                "row tight subtle",
                [rule_link(&key.rule), when(full && is_shadow, || badge("violet", "Shadow"))],
            ),
            count("", client.requests),
            count(tone, client.refused),
            meter(tone, share(client.refused, client.requests)),
            text("muted", &format!("{}/s", total(client.peak_second))),
            div("row tight end", tools),
        ];
        cells
            .into_iter()
            .zip(&columns)
            .filter(|(_, column)| column.0)
            .map(|(cell, _)| cell)
            .collect()
    };
    let heads: Vec<_> = columns.iter().filter(|column| column.0).map(|column| column.1).collect();
    table("Top clients", &heads, top.keys.iter().map(row).collect())
}

fn ban_list(bans: &[Ban]) -> AnyView {
    let row = |ban: &Ban| {
        vec![
            div("", [client_link(&ban.key), rule_on_phones(&ban.key)]),
            div("subtle", [rule_link(&ban.key.rule)]),
            clipped("muted", &ban.reason),
            clipped("muted", &ban.author),
            text("", &duration(ban.until_ms.saturating_sub(app().now()))),
            div("row end", [actions::ban_or_unban(&ban.key, true, "compact")]),
        ]
    };
    let columns = [
        ("Client", ""),
        ("Rule", "wide"),
        ("Reason", "roomy"),
        ("By", "w-m roomy"),
        ("Ends in", "number"),
        ("(Actions)", "w-s"),
    ];
    let (shown, pager) = paged(bans);
    card("Bans", Vec::new(), all([table("Bans", &columns, shown.iter().map(row).collect()), pager]))
}
