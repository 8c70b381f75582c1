//! The way of every change to the rules: a dry run, its diff for review, then the save.

use std::sync::Arc;

use leptos::prelude::*;
use penstock_protocol::{
    api::{Failure, Saved},
    rules::Diff,
};

use super::{
    api::Call,
    app,
    dialog::{self, Dialog},
    toast,
};
use crate::{kit::*, model::format::some_of};

const NOTE: &str = "Note for the history";

/// `after` runs once the change is saved.
pub fn review(
    title: &str,
    confirm: &'static str,
    call: Call,
    after: impl Fn() + Send + Sync + 'static,
) {
    dry_run(title.to_owned(), confirm, call, Arc::new(after));
}

fn dry_run(title: String, confirm: &'static str, call: Call, after: Arc<dyn Fn() + Send + Sync>) {
    call.clone().with("dry_run", "true").then(move |answer: Result<Saved, _>| {
        let diff = match answer {
            Ok(Saved { changed: true, diff, .. }) => diff,
            Ok(_) => {
                dialog::close();
                return toast::done("Nothing to save: the rules are like this already");
            }
            Err(failure) => {
                dialog::close();
                return refused(&failure);
            }
        };
        let dangerous = !diff.removed.is_empty();
        let body = move || {
            let note = dialog::question(NOTE).placeholder("Optional").line();
            all([changes(&diff), consequence(&diff), note])
        };
        let act = move || {
            let after = after.clone();
            let call = call.clone().with("note", dialog::answer(NOTE).trim());
            call.then(move |answer| match answer {
                Ok(saved) => {
                    dialog::close();
                    announce(saved);
                    after();
                }
                Err(failure) => dialog::fail(&failure),
            });
        };
        Dialog { title, body: Box::new(body), confirm, dangerous, act: Box::new(act) }
            .open(Vec::new());
    });
}

/// For a change that one more click takes back.
pub fn save_at_once(call: Call) {
    call.then(|answer| answer.map_or_else(|failure| refused(&failure), announce));
}

fn announce(saved: Saved) {
    if let Some(session) = &mut *app().session.write() {
        session.revision = saved.revision.clone();
    }
    toast::saved(saved.revision);
    app().refresh();
}

fn refused(failure: &Failure) {
    toast::failure("Nothing was saved", failure);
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
            for (sign, value) in [('-', &change.before), ('+', &change.after)] {
                lines.extend(
                    value.iter().map(|value| format!("{sign}   {}: {value}", change.field)),
                );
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
