//! Controls and notices that several screens have.

use gloo_net::http::Method;
use leptos::prelude::*;
use penstock_protocol::rules::{Mode, Problem, Rule};
use serde_json::json;

use crate::{
    app::{
        api::{self, Call},
        app, edit,
    },
    kit::*,
    model::{
        format::exact,
        route::{RANGES, Screen},
        trouble::{self, Trouble},
    },
};

pub const MODES: [(&str, &str); 3] = [("enforce", "Enforce"), ("shadow", "Shadow"), ("off", "Off")];

/// The group filter, the time range, and pause.
pub fn time_tools() -> AnyView {
    live(|| {
        let (fleet, chosen) = (app().fleet.read(), app().param("group"));
        let mut groups = vec![("", "All groups")];
        groups.extend(fleet.groups.iter().map(|group| (&*group.name, &*group.name)));
        if !groups.iter().any(|(name, _)| *name == chosen) {
            groups.push((&chosen, &chosen));
        }
        let group = input("Group", &chosen, |group| app().set_param("group", &group));
        let range = app().route.read().range().0;
        let range = input("Time range", range, |range| app().set_param("range", &range));
        let (label, sign, class) = match app().paused.get() {
            true => ("Resume", Icon::Play, "primary"),
            false => ("Pause", Icon::Pause, ""),
        };
        all([
            when(groups.len() > 2 || !chosen.is_empty(), || group.bare().select(&groups)),
            range.segments(&RANGES.map(|(name, ..)| (name, name))),
            button(label).icon(sign).class(class).on(|| app().paused.update(bool::toggle)),
        ])
    })
}

/// `the last 5 minutes`.
pub fn range_words() -> String {
    format!("the last {}", app().route.read().range().1)
}

pub fn crumb(name: &str, screen: Screen) -> AnyView {
    link("", app().href(screen), [text("", name)])
}

pub fn rule_link(name: &str) -> AnyView {
    link("", app().href(Screen::Rule(name.to_owned())), [clipped("", name)])
}

pub fn new_rule_button() -> AnyView {
    let new = || button("New rule").icon(Icon::Plus).class("primary").to(app().href(Screen::New));
    when(app().can_edit_rules.get(), new)
}

pub fn mode_badge(mode: Mode) -> AnyView {
    match mode {
        Mode::Enforce => badge("blue", "Enforce"),
        Mode::Shadow => badge("violet", "Shadow"),
        Mode::Off => badge("grey", "Off"),
    }
}

pub fn set_mode(rule: &str, mode: &str) -> Call {
    api::on_rule(Method::PATCH, rule).json(&json!({ "mode": mode }))
}

pub fn mode_switch(rule: &Rule) -> AnyView {
    if !app().can_edit_rules.get() {
        return mode_badge(rule.mode);
    }
    let name = rule.name.clone();
    // Sent even for the mode that is shown: a second click may come before the first has shown.
    input(&format!("Mode of {name}"), &rule.mode.to_string(), move |mode| {
        edit::save_at_once(set_mode(&name, &mode), format!("Switched {name} to {mode}. "));
    })
    .segments(&MODES)
}

pub fn problem_list(problems: &[Problem]) -> AnyView {
    let entry = |problem: &Problem| {
        let line = problem.line.map(|line| format!("Line {line}"));
        let place: Vec<_> =
            line.into_iter().chain([problem.path.clone()]).filter(|it| !it.is_empty()).collect();
        notice(Level::Error, &place.join(": "), &problem.message, Vec::new())
    };
    all(problems.iter().map(entry).collect::<Vec<_>>())
}

/// Says why the rules cannot be edited here, if they cannot.
pub fn read_only_notice() -> AnyView {
    if app().can_edit_rules.get() {
        return nothing();
    }
    let file = app().session.read_untracked().as_ref().and_then(|it| it.rules_file.clone());
    let detail = match file {
        Some(file) => format!("The rules come from {}: edit them there.", file.path),
        None => "You are signed in as a viewer.".to_owned(),
    };
    notice(Level::Info, "Read-only", &detail, Vec::new())
}

pub fn trouble_notice(level: Level, trouble: &Trouble, actions: Vec<AnyView>) -> AnyView {
    notice(level, &trouble.headline, trouble.fix, actions)
}

pub fn fleet_notices(actions: fn() -> Vec<AnyView>) -> Vec<AnyView> {
    let troubles = trouble::of_fleet(&app().fleet.read());
    troubles.iter().map(|it| trouble_notice(Level::Warning, it, actions())).collect()
}

/// The page of a long list that the address names, and the controls to turn it.
pub fn paged<T>(entries: &[T]) -> (&[T], AnyView) {
    const PAGE: usize = 50;
    let count = entries.len();
    let pages = count.div_ceil(PAGE).max(1);
    let page = app().param("page").parse().unwrap_or(1).clamp(1, pages);
    let (first, last) = ((page - 1) * PAGE, (page * PAGE).min(count));
    (&entries[first..last], when(pages > 1, || pager(page, pages, [first + 1, last, count])))
}

fn pager(page: usize, pages: usize, place: [usize; 3]) -> AnyView {
    let turn = |label, to: usize| {
        let button = button(label).class("compact").disabled(!(1..=pages).contains(&to));
        button.on(move || app().set_param("page", &to.to_string()))
    };
    let [from, to, all] = place.map(|number| exact(number as u64));
    let place = text("grow", &format!("{from} to {to} of {all}"));
    div("card-foot row", [place, turn("Previous", page - 1), turn("Next", page + 1)])
}

/// Narrows a list by the parameter `q`.
pub fn search_box(name: &str) -> AnyView {
    let search = |words: String| {
        app().set_param("page", "");
        app().set_param("q", &words);
    };
    input(name, &app().param("q"), search).placeholder(name).bare().typed("search")
}

/// Whether `text`, in lower case, has every word that was searched for.
pub fn search_test() -> impl Fn(&str) -> bool {
    let words = app().param("q").to_lowercase();
    move |text| words.split_whitespace().all(|word| text.contains(word))
}
