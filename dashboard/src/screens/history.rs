//! Who changed what, and the way back.

use gloo_net::http::Method;
use leptos::prelude::*;
use penstock_engine::rules::to_yaml;
use penstock_protocol::api::{AuditEntry, HistoryDetail, HistoryEntry};

use crate::{
    app::{
        api::{self, Answer, Call},
        app, edit,
        poll::{Pace, Polled, poll, repeat},
    },
    browser,
    kit::*,
};

const PAGE: usize = 25;

pub fn screen() -> AnyView {
    let tab = memo(|| app().param("tab"));
    let tabs = live(move || {
        let switch = |tab: String| {
            app().set_param("before", "");
            app().set_param("tab", &tab);
        };
        input("Kind", &tab.read(), switch)
            .segments(&[("", "Rule changes"), ("audit", "Other actions")])
    });
    let body = scoped(tab, || if app().param("tab").is_empty() { revisions() } else { audit() });
    page(vec![title("History")], vec![tabs], vec![body])
}

/// One more than a page is asked for, to learn whether another follows.
fn page_of(path: &str) -> Call {
    api::get(path).with("limit", &(PAGE + 1).to_string()).with("before", &app().param("before"))
}

/// `older` is the last entry shown, if there are more.
fn pager(older: Option<u64>) -> AnyView {
    let first = app().param("before").is_empty();
    let turn = |label, to: Option<String>| {
        let button = button(label).class("compact").disabled(to.is_none());
        button.on(move || app().set_param("before", to.as_deref().unwrap_or("")))
    };
    let buttons =
        [turn("Newest", (!first).then(String::new)), turn("Older", older.map(|it| it.to_string()))];
    when(!first || older.is_some(), || div("card-foot row end", buttons))
}

fn revisions() -> AnyView {
    let entries: Polled<Vec<HistoryEntry>> = poll(Pace::OnChange, || page_of("/history"));
    let chosen = memo(move || {
        let newest = || Some(entries.read().as_ref()?.first()?.number);
        app().param("revision").parse().ok().or_else(newest)
    });
    let detail = RwSignal::new(None::<HistoryDetail>);
    let call = move || chosen.get().map(|number| api::get(&format!("/history/{number}")));
    let store = move |answer: Result<Answer, _>| answer?.read().map(|read| detail.set(Some(read)));
    repeat(Pace::OnChange, Box::new(call), Box::new(store));
    live(move || match entries.read().as_deref() {
        None => loading(),
        Some([]) => div(
            "card",
            [empty(
                "No changes yet",
                "Each saved change appears here, and can be rolled back.",
                Vec::new(),
            )],
        ),
        Some(entries) => {
            let lines: Vec<_> =
                entries.iter().take(PAGE).map(|entry| line(entry, chosen.get())).collect();
            let older = entries.get(PAGE).map(|_| entries[PAGE - 1].number);
            let list = div("card revisions", [all(lines), pager(older)]);
            div("history", [list, detail.read().as_ref().map_or_else(nothing, revision)])
        }
    })
}

fn is_in_force(number: u64) -> bool {
    app().rules.read().as_ref().is_some_and(|rules| rules.revision.number == number)
}

fn line(entry: &HistoryEntry, chosen: Option<u64>) -> AnyView {
    let href = app().route.get().with("revision", &entry.number.to_string()).href();
    let note = if entry.note.is_empty() { String::new() } else { format!(": {}", entry.note) };
    let headline = format!("{}{note}", entry.summary);
    let origin = format!("{} · {}", entry.author, browser::moment(entry.at_ms));
    let children = [
        text("revision-number", &entry.number.to_string()),
        div("grow", [clipped("", &headline), clipped("muted small", &origin)]),
        when(is_in_force(entry.number), || badge("teal", "In force")),
    ];
    link(if chosen == Some(entry.number) { "revision chosen" } else { "revision" }, href, children)
}

fn revision(detail: &HistoryDetail) -> AnyView {
    let (entry, number) = (&detail.entry, detail.entry.number);
    // The revision in force cannot be rolled back to, but it is the one most often regretted.
    let (label, target) = match is_in_force(number) {
        true => ("Undo this change", number - 1),
        false => ("Roll back to this", number),
    };
    let roll_back = app().rules.get().filter(|_| target > 0 && app().can_edit_rules.get());
    let roll_back = roll_back.map_or_else(nothing, |rules| {
        let call = api::call(Method::POST, &format!("/history/{target}/rollback"));
        let call = call.based_on(&rules.revision);
        let title = format!("Put all rules back as they were in revision {target}?");
        let show_newest = || {
            app().set_param("before", "");
            app().set_param("revision", "");
        };
        button(label)
            .class("compact")
            .on(move || edit::review(&title, "Roll back", call.clone(), show_newest))
    });
    let file = detail.file.clone();
    let download = move || browser::download(&format!("rules-{number}.yaml"), &to_yaml(&file));
    let tools = vec![button("Export").class("compact").on(download), roll_back];
    let mut about =
        vec![("By", text("", &entry.author)), ("When", text("", &browser::moment(entry.at_ms)))];
    if !entry.note.is_empty() {
        about.push(("Note", text("", &entry.note)));
    }
    let changes =
        || div("stack close", [para("label", "What it changed"), edit::changes(&detail.diff)]);
    let body = div("padded stack", [facts(about), when(!detail.diff.is_empty(), changes)]);
    div("aside", [card(&format!("Revision {number}"), tools, body)])
}

fn audit() -> AnyView {
    let entries: Polled<Vec<AuditEntry>> = poll(Pace::Seconds(5), || page_of("/audit"));
    let row = |entry: &AuditEntry| {
        let tone = if entry.action == "ban" { "red" } else { "grey" };
        let action = || badge(tone, &entry.action.replace('_', " "));
        vec![
            text("muted", &browser::moment(entry.at_ms)),
            clipped("", &entry.actor),
            action(),
            all([
                div("row tight narrow", [action(), clipped("muted", &entry.actor)]),
                text("wrap", &entry.detail),
            ]),
        ]
    };
    let columns = [("When", "w-when"), ("Who", "w-m wide"), ("Action", "w-m wide"), ("What", "")];
    let list = live(move || match entries.read().as_deref() {
        None => loading(),
        Some([]) => empty(
            "Nothing yet",
            "Bans, resets, sign-ins and changes to tokens appear here.",
            Vec::new(),
        ),
        Some(entries) => all([
            table("Other actions", &columns, entries.iter().take(PAGE).map(row).collect()),
            pager(entries.get(PAGE).map(|_| entries[PAGE - 1].id)),
        ]),
    });
    div("card", [list])
}
