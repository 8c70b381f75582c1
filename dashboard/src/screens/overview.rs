//! Is anyone being limited, who, and by which rule?

use std::cmp::Reverse;

use leptos::prelude::*;
use penstock_protocol::api::{Activity, RuleActivity, TopKeys};

use super::{clients, shared::*, traffic};
use crate::{
    app::{
        app,
        poll::{Pace, Polled, poll, ranged},
    },
    chart::sparkline,
    kit::*,
    model::{
        route::Screen,
        traffic::{requests, trend},
        trouble,
    },
};

const ROWS: usize = 5;

pub fn screen() -> AnyView {
    let series = poll(Pace::Range(1), || ranged("/series"));
    let activity: Polled<Activity> = poll(Pace::Range(2), || ranged("/activity"));
    let keys = |order| poll(Pace::Range(2), move || clients::top(order, ROWS));
    let (heaviest, refused): (Polled<TopKeys>, Polled<TopKeys>) =
        (keys("requests"), keys("refused"));
    let idle = || {
        let advice = format!("Proxies are reporting, but saw no request in {}.", range_words());
        empty("No traffic", &advice, Vec::new())
    };
    let see_all = |words, screen: Screen| {
        vec![live(move || link("small", app().href(screen.clone()), [text("", words)]))]
    };
    let top_clients = live(move || {
        // Those being refused come first; the heaviest of the rest fill the list.
        let mut top = refused.get();
        if let (Some(top), Some(heaviest)) = (&mut top, &*heaviest.read()) {
            top.keys.extend(heaviest.keys.iter().filter(|key| key.refused == 0).cloned());
            top.keys.truncate(ROWS);
        }
        clients::ranking(top.as_ref(), clients::Columns::Brief)
    });
    let body = vec![
        live(move || notices(activity, heaviest)),
        traffic::panel(series, idle),
        div(
            "pair",
            [
                card(
                    "Top rules",
                    see_all("All rules", Screen::Rules),
                    live(move || top_rules(activity)),
                ),
                card("Top clients", see_all("All clients", Screen::Clients), top_clients),
            ],
        ),
    ];
    page(vec![title("Overview")], vec![time_tools()], body)
}

fn notices(activity: Polled<Activity>, heaviest: Polled<TopKeys>) -> AnyView {
    let mut notices = fleet_notices(|| {
        vec![button("See proxies").class("compact").to(app().href(Screen::Proxies))]
    });
    if let (Some(activity), Some(top)) = (&*activity.read(), &*heaviest.read())
        && let Some(hop) = trouble::untrusted_hop(top, activity)
    {
        notices.push(trouble_notice(Level::Warning, &hop, Vec::new()));
    }
    div("stack close", notices)
}

fn top_rules(activity: Polled<Activity>) -> AnyView {
    let (Some(rules), Some(activity)) = (app().rules.get(), &*activity.read()) else {
        return loading();
    };
    if rules.file.rules.is_empty() && activity.rules.is_empty() {
        let advice = "A first rule takes a name, a path and a limit.";
        return empty("No rules yet", advice, vec![new_rule_button()]);
    }
    let mut active: Vec<_> = activity.rules.iter().filter(|it| requests(&it.counts) > 0).collect();
    if active.is_empty() {
        let advice = format!("No request met the conditions of any rule in {}.", range_words());
        return empty(
            "No rule matched",
            &advice,
            vec![button("Explain a request").to(app().href(Screen::Explain))],
        );
    }
    active.sort_by_key(|rule| Reverse((rule.counts.denied, rule.counts.shadow_denied)));
    let row = |rule: &&RuleActivity| {
        let counts = &rule.counts;
        let refused = match (counts.denied, counts.shadow_denied) {
            (0, shadow @ 1..) => {
                div("row tight end", [text("unseen", "would deny"), count("ink violet", shadow)])
            }
            (denied, _) => count("ink orange", denied),
        };
        let shadow =
            when(counts.denied == 0 && counts.shadow_denied > 0, || badge("violet", "Shadow"));
        let name = div("row tight", [rule_link(&rule.name), shadow]);
        vec![name, sparkline(&trend(rule)), count("", requests(counts)), refused]
    };
    let columns =
        [("Rule", ""), ("Trend", "trend wide"), ("Requests", "number"), ("Refused", "number")];
    table("Top rules", &columns, active.iter().take(ROWS).map(row).collect())
}
