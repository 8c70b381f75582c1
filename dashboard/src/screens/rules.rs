//! Every rule, a row each.

use std::{cmp::Reverse, collections::BTreeMap};

use gloo_net::http::Method;
use leptos::prelude::*;
use penstock_engine::rules::{describe, parse, to_yaml};
use penstock_protocol::{
    api::{Activity, RuleActivity},
    rules::{Mode, Problems, Rule, RuleFile, Scope},
    sync::Counts,
};
use serde_json::json;

use super::shared::*;
use crate::{
    app::{
        api, app,
        dialog::{self, Dialog},
        edit,
        poll::{Pace, Polled, poll, ranged},
    },
    browser,
    chart::sparkline,
    kit::*,
    model::{
        format::{ago, counted},
        route::Screen,
        traffic::{requests, trend},
        trouble,
    },
};

pub fn screen() -> AnyView {
    let activity: Polled<Activity> = poll(Pace::Range(2), || ranged("/activity"));
    // Made once for each revision, so that a search of thousands of rules costs nothing to speak of.
    let searchable = memo(|| {
        let words = |rule: &Rule| {
            let (name, description, groups) =
                (&rule.name, &rule.description, rule.groups.join(" "));
            let paths = rule.when.paths.join(" ");
            format!("{name} {description} {} {paths} {groups} {}", describe(rule), rule.mode)
                .to_lowercase()
        };
        let rules = app().rules.get();
        rules.iter().flat_map(|rules| &rules.file.rules).map(words).collect::<Vec<_>>()
    });
    // Rows keep their places under the pointer and the focus, or a click could switch another rule.
    let ranked_by = RwSignal::new(BTreeMap::new());
    effect(move || {
        let activity = activity.read();
        if ranked_by.read_untracked().is_empty()
            || !browser::has("tbody:hover, tbody :focus-visible")
        {
            let rules = activity.iter().flat_map(|activity| &activity.rules);
            ranked_by.set(rules.map(|rule| (rule.name.clone(), rule.counts)).collect());
        }
    });
    let list = live(move || list(&searchable.read(), activity.read().as_ref(), &ranked_by.read()));
    let body = vec![
        live(move || div("stack close", [read_only_notice(), idle_notice(activity)])),
        live(toolbar),
        div("card", [list]),
    ];
    page(vec![title("Rules")], vec![time_tools()], body)
}

fn idle_notice(activity: Polled<Activity>) -> AnyView {
    let (Some(rules), Some(activity)) = (app().rules.get(), &*activity.read()) else {
        return nothing();
    };
    let idle = trouble::never_matched(&rules.file.rules, activity, &app().param("group"));
    let explain = || vec![button("Explain").class("compact").to(app().href(Screen::Explain))];
    idle.filter(|_| activity.rules.iter().any(|rule| requests(&rule.counts) > 0))
        .map_or_else(nothing, |idle| trouble_notice(Level::Info, &idle, explain()))
}

fn toolbar() -> AnyView {
    const ORDERS: [(&str, &str); 4] = [
        ("", "File order"),
        ("name", "By name"),
        ("requests", "Busiest first"),
        ("refused", "Most refusals first"),
    ];
    let order = input("Order", &app().param("order"), |order| app().set_param("order", &order));
    let export = || {
        if let Some(rules) = app().rules.get_untracked() {
            browser::download("rules.yaml", &to_yaml(&rules.file));
        }
    };
    let editable = app().can_edit_rules.get();
    let file = button(if editable { "Import / YAML" } else { "View YAML" });
    div(
        "row toolbar",
        [
            search_box("Search rules"),
            order.bare().select(&ORDERS),
            div("grow wide", []),
            when(editable, || button("Settings").on(open_settings)),
            file.to(app().href(Screen::File)),
            button("Export").on(export),
            new_rule_button(),
        ],
    )
}

fn list(
    searchable: &[String],
    activity: Option<&Activity>,
    ranked_by: &BTreeMap<String, Counts>,
) -> AnyView {
    let Some(rules) = app().rules.get() else { return loading() };
    if rules.file.rules.is_empty() {
        let advice = match rules.revision.number {
            0 => {
                "A first rule takes a name, a path and a limit. Rules saved here replace any in a filter's own configuration."
            }
            _ => "Proxies let every request through.",
        };
        return empty("No rules yet", advice, vec![new_rule_button()]);
    }
    let by_name: BTreeMap<&str, &RuleActivity> =
        activity.iter().flat_map(|all| &all.rules).map(|rule| (&*rule.name, rule)).collect();
    let (wanted, group) = (search_test(), app().param("group"));
    let mut found: Vec<_> = (rules.file.rules.iter().zip(searchable))
        .filter(|(rule, words)| wanted(words) && (group.is_empty() || rule.applies_to(&group)))
        .map(|(rule, _)| (rule, by_name.get(&*rule.name).copied()))
        .collect();
    if found.is_empty() {
        let advice = format!("None of {} fits.", counted(searchable.len(), "rule", "rules"));
        return empty("Nothing found", &advice, Vec::new());
    }
    let order = app().param("order");
    found.sort_by_cached_key(|(rule, _)| {
        let counts = ranked_by.get(&rule.name).copied().unwrap_or_default();
        match &*order {
            "name" => (Reverse(0), &*rule.name),
            "requests" => (Reverse(requests(&counts)), ""),
            "refused" => (Reverse(counts.denied.saturating_add(counts.shadow_denied)), ""),
            _ => (Reverse(0), ""),
        }
    });
    let columns = [
        ("Rule", "lead"),
        ("Mode", if app().can_edit_rules.get() { "w-mode" } else { "w-m" }),
        ("Trend", "trend roomy"),
        ("Requests", "number wide"),
        ("Refused", "number"),
        ("Last match", "number w-m roomy"),
        ("(Actions)", "w-actions"),
    ];
    let (shown, pager) = paged(&found);
    let rows = shown.iter().map(|(rule, seen)| row(rule, *seen, activity.is_some()));
    div("stacking", [table("Rules", &columns, rows.collect()), pager])
}

fn row(rule: &Rule, activity: Option<&RuleActivity>, loaded: bool) -> Vec<AnyView> {
    let name = &rule.name;
    let heading = [
        rule_link(name),
        when(rule.effective_scope() == Scope::Fleet, || badge("grey", "Fleet")),
        when(rule.adaptive.is_some(), || badge("teal", "Adaptive")),
        when(!rule.groups.is_empty(), || {
            badge("grey", &format!("Only {}", rule.groups.join(", ")))
        }),
    ];
    let counts = activity.map(|activity| activity.counts).unwrap_or_default();
    let last_match = match activity {
        Some(activity) => ago(app().now().saturating_sub(activity.last_match_ms)),
        None => if loaded { "never" } else { "" }.to_owned(),
    };
    let copy = app().href(Screen::Duplicate(name.clone()));
    let actions = || {
        let edit = icon_button(Icon::Edit, &format!("Edit {name}"));
        let duplicate = icon_button(Icon::Copy, &format!("Duplicate {name}"));
        div(
            "row tight end snug",
            [edit.to(app().href(Screen::Edit(name.clone()))), duplicate.to(copy)],
        )
    };
    let tone = if rule.mode == Mode::Shadow { "ink violet" } else { "ink orange" };
    vec![
        div("", [div("row tight", heading), clipped("muted small", &describe(rule))]),
        mode_switch(rule),
        activity.map_or_else(nothing, |activity| sparkline(&trend(activity))),
        count("", requests(&counts)),
        count(tone, counts.denied.saturating_add(counts.shadow_denied)),
        text("muted", &last_match),
        when(app().can_edit_rules.get(), actions),
    ]
}

fn open_settings() {
    const HEADERS: &str = "Rate limit headers in responses";
    const PREFIX: &str = "IPv6 prefix length";
    const STYLES: [(&str, &str); 4] = [
        ("ietf", "RateLimit and RateLimit-Policy"),
        ("x-ratelimit", "X-RateLimit-*"),
        ("both", "Both"),
        ("none", "None"),
    ];
    let Some(rules) = app().rules.get_untracked() else { return };
    let settings = &rules.file.settings;
    let answers =
        vec![(HEADERS, settings.headers.to_string()), (PREFIX, settings.ipv6_prefix.to_string())];
    let body = || {
        let hint = "IPv6 addresses that agree in this many leading bits count as one client.";
        all([dialog::question(HEADERS).select(&STYLES), dialog::question(PREFIX).hint(hint).line()])
    };
    let act = move || {
        let typed = json!({"rules": [], "settings": {"headers": dialog::answer(HEADERS), "ipv6_prefix": dialog::answer(PREFIX)}});
        match parse(&typed.to_string()) {
            Ok(RuleFile { settings, .. }) => {
                let file = RuleFile { settings, rules: rules.file.rules.clone() };
                let call = api::call(Method::PUT, "/rules").json(&file).based_on(&rules.revision);
                edit::review("Save the settings?", "Save", call, || ());
            }
            Err(Problems(problems)) => {
                dialog::fail(problems.into_iter().map(|problem| problem.message).collect());
            }
        }
    };
    let title = "Settings for all rules".to_owned();
    Dialog { title, body: Box::new(body), confirm: "Review", dangerous: false, act: Box::new(act) }
        .open(answers);
}
