//! The way of every change to the rules: a dry run, its diff for review, then the save.

use std::sync::Arc;

use leptos::prelude::*;
use penstock_protocol::{
    api::{Failure, Saved},
    rules::{Diff, Mode},
};

use super::{
    api::{Answer, Call},
    app,
    dialog::{self, Dialog},
    toast,
};
use crate::{browser, kit::*, model::format::some_of};

const NOTE: &str = "Note for the history";
const UNCHANGED: &str = "Nothing to save: the rules are like this already";

/// `after` runs once the change is saved.
pub fn review(
    title: &str,
    confirm: &'static str,
    call: Call,
    after: impl Fn() + Send + Sync + 'static,
) {
    check(title.to_owned(), confirm, call, Arc::new(after));
}

type After = Arc<dyn Fn() + Send + Sync>;

fn check(title: String, confirm: &'static str, call: Call, after: After) {
    let (heading, dry_run) = (title.clone(), call.clone().with("dry_run", "true"));
    let done = move |answer: Result<Answer, Failure>| match answer.and_then(|it| it.read()) {
        Ok(preview @ Saved { changed: true, .. }) => offer(title, confirm, preview, call, after),
        Ok(_) => {
            dialog::close();
            toast::done(UNCHANGED);
        }
        Err(failure) => {
            dialog::close();
            toast::error("Nothing was saved", &failure.detail);
            app().refresh();
        }
    };
    dialog::wait_for(&heading, confirm, dry_run, Box::new(done));
}

fn offer(title: String, confirm: &'static str, preview: Saved, call: Call, after: After) {
    let Saved { diff, revision, .. } = preview;
    let dangerous = !diff.removed.is_empty();
    let is_first = revision.number == 0 && app().fleet.read_untracked().live > 0;
    let body = move || {
        let first = || {
            let detail =
                "They replace all rules in the configuration of every proxy that reports here.";
            notice(Level::Warning, "These are the first saved rules", detail, Vec::new())
        };
        let note = dialog::question(NOTE).placeholder("Optional").line();
        all([changes(&diff), when(is_first, first), consequence(&diff), note])
    };
    let act = move || {
        let after = after.clone();
        let done = move |answer: Answer| {
            announce("", answer.read());
            after();
        };
        dialog::send(call.clone().with("note", dialog::answer(NOTE).trim()), Box::new(done));
    };
    Dialog { title, body: Box::new(body), confirm, dangerous, act: Box::new(act) }.open(Vec::new());
    browser::focus("dialog input");
}

/// For a change that one more click takes back. `news` names it, in case the click went astray.
pub fn save_at_once(call: Call, news: String) {
    call.then(move |answer| announce(&news, answer));
}

fn announce(news: &str, answer: Result<Saved, Failure>) {
    match answer {
        Ok(Saved { changed: false, .. }) => toast::done(UNCHANGED),
        Ok(Saved { revision, .. }) => {
            if let Some(session) = &mut *app().session.write() {
                session.revision = revision.clone();
            }
            toast::saved(&format!("{news}Saved as revision {}", revision.number), revision);
        }
        Err(failure) => toast::refused(&failure),
    }
    app().refresh();
}

/// A diff with each old value above its new one.
pub fn changes(diff: &Diff) -> AnyView {
    const MOST_LINES: usize = 400;
    let mut lines = Vec::new();
    lines.extend(diff.added.iter().map(|rule| format!("+ {}: {}", rule.name, rule.sentence)));
    lines.extend(diff.removed.iter().map(|rule| format!("- {}: {}", rule.name, rule.sentence)));
    let settings = (!diff.settings.is_empty()).then_some(("settings", &diff.settings));
    let rules = diff.changed.iter().map(|rule| (&*rule.name, &rule.fields));
    for (name, fields) in settings.into_iter().chain(rules) {
        lines.push(format!("  {name}"));
        for change in fields {
            // A diff leaves defaults out, but this one is what the reader most needs to see.
            let default = (change.field == "mode").then(|| Mode::default().to_string());
            for (sign, value) in [('-', &change.before), ('+', &change.after)] {
                let value = value.as_ref().or(default.as_ref());
                lines.extend(value.map(|value| format!("{sign}   {}: {value}", change.field)));
            }
        }
    }
    if diff.reordered {
        lines.push("  The rules stand in another order.".to_owned());
    }
    if let Some(more @ 1..) = lines.len().checked_sub(MOST_LINES) {
        lines.truncate(MOST_LINES);
        lines.push(format!("  … and {more} more lines"));
    }
    diff_listing(&lines.join("\n"))
}

fn consequence(diff: &Diff) -> AnyView {
    let restarted: Vec<&str> = diff.restarted().collect();
    if !restarted.is_empty() {
        let detail = format!(
            "The key, algorithm or scope of {} changes, so its clients start with a full allowance.",
            some_of(&restarted)
        );
        notice(Level::Warning, "Counts restart", &detail, Vec::new())
    } else if diff.restarts_ipv6 {
        let detail = "They are grouped differently, so they start with a full allowance.";
        notice(Level::Warning, "Counts of IPv6 clients restart", detail, Vec::new())
    } else if !diff.added.is_empty() && !diff.removed.is_empty() {
        para("muted", "Counts follow a rule's name: under a new name they start afresh.")
    } else {
        when(!diff.changed.is_empty(), || para("muted", "Counts are kept."))
    }
}
