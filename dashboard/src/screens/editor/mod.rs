//! The rule editor. The form is redrawn from its draft at each key, and nothing else touches that.

mod adaptive;
mod conditions;
mod draft;
mod overrides;
mod sections;

use gloo_net::http::Method;
use leptos::{ev, prelude::*};
use penstock_engine::rules::{describe, describe_fully, diff, parse_rule, restarts_counts};
use penstock_protocol::rules::{Problem, Rule, RuleFile};

use super::shared::*;
use crate::{
    app::{api, app, edit},
    browser,
    kit::*,
    model::{form::presets::PRESETS, route::Screen},
};
use draft::{Draft, Editor};

pub fn screen() -> AnyView {
    let Some(draft) = Draft::for_address() else {
        return empty(
            "No such rule",
            "It may have been renamed or deleted.",
            vec![crumb("All rules", Screen::Rules)],
        );
    };
    let titles = match &draft.base {
        Some(rule) => vec![crumb("Rules", Screen::Rules), title(&format!("Edit {}", rule.name))],
        None => vec![crumb("Rules", Screen::Rules), title("New rule")],
    };
    let restored = when(draft.restored, || {
        notice(
            Level::Info,
            "Your unsaved draft is as you left it",
            "Cancel discards it.",
            Vec::new(),
        )
    });
    let editor = Editor::open(draft);
    let inputs = live(move || {
        let body = match &editor.draft.read().yaml {
            Some(yaml) => {
                let write = move |text| editor.draft.update(|draft| draft.yaml = Some(text));
                input("Rule as YAML", yaml, write).bare().area("code")
            }
            None => sections::all_sections(editor),
        };
        group("stack", "Rule", !app().can_edit_rules.get(), vec![presets(editor), body])
    });
    let split = vec![inputs, div("stack aside", [live(move || summary(editor))])];
    let body = vec![
        live(read_only_notice),
        restored,
        live(move || conflict(editor)),
        form("split", split, move || save(editor)),
    ];
    page(titles, vec![live(move || view_switch(editor))], body)
}

/// Has the browser ask before a tab with unsaved work is closed.
pub fn guard_draft(is_unsaved: impl Fn() -> bool + 'static) {
    let listener = window_event_listener(ev::beforeunload, move |event| {
        if is_unsaved() {
            event.prevent_default();
        }
    });
    on_cleanup(|| listener.remove());
}

fn view_switch(editor: Editor) -> AnyView {
    let current = if editor.draft.read().yaml.is_some() { "yaml" } else { "form" };
    let switch = move |to: String| editor.draft.update(|draft| draft.show_yaml(to == "yaml"));
    input("View", current, switch).segments(&[("form", "Form"), ("yaml", "YAML")])
}

fn presets(editor: Editor) -> AnyView {
    let preset = |(label, rule): &(&str, &'static str)| {
        let rule = *rule;
        button(label).class("compact").on(move || {
            if let Ok(rule) = parse_rule(rule) {
                editor.draft.update(|draft| draft.replace(&rule));
            }
        })
    };
    when(editor.draft.read().base.is_none(), || {
        div(
            "row",
            [
                text("muted small", "Start from"),
                all(PRESETS.iter().map(preset).collect::<Vec<_>>()),
            ],
        )
    })
}

fn summary(editor: Editor) -> AnyView {
    let (draft, checked) = (editor.draft.read(), editor.checked.read());
    let mut parts = Vec::new();
    if let Some(rule) = &checked.rule {
        parts.push(para("sentence", &describe(rule)));
        let details = describe_fully(rule, Some(app().proxies_of(rule)));
        parts.extend(details.iter().map(|sentence| para("muted wrap", sentence)));
        if draft.base.as_ref().is_some_and(|base| restarts_counts(base, rule)) {
            let detail = "The key, algorithm or scope changes, so every client starts with a full allowance.";
            parts.push(notice(Level::Warning, "Counts will restart", detail, Vec::new()));
        }
    } else if editor.problems.read().is_empty() {
        parts.push(para("muted", "Type a limit, and this says in words what the rule will do."));
    }
    parts.push(announced("stack close", problem_list(&editor.problems.read())));
    let delete = draft.base.as_ref().map_or_else(nothing, |rule| {
        let call = api::on_rule(Method::DELETE, &rule.name).based_on(&draft.revision);
        let title = format!("Delete {}?", rule.name);
        let review = move || {
            edit::review(&title, "Delete", call.clone(), move || editor.leave(Screen::Rules))
        };
        button("Delete").class("quiet").on(review)
    });
    let back = draft.base.as_ref().map_or(Screen::Rules, |rule| Screen::Rule(rule.name.clone()));
    let actions = [
        button("Review and save").class("primary").submit(),
        button("Cancel").on(move || editor.leave(back.clone())),
        div("grow", []),
        delete,
    ];
    let actions = when(app().can_edit_rules.get(), || div("card-foot row actions", actions));
    card("What it will do", Vec::new(), all([div("padded stack close", parts), actions]))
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

/// Shown when the saved rule is no longer the one that the draft started from.
fn conflict(editor: Editor) -> AnyView {
    let (draft, Some(rules)) = (editor.draft.read(), app().rules.get()) else { return nothing() };
    let Some(base) = draft.base.as_ref().filter(|_| !draft.finished) else { return nothing() };
    let theirs = rules.find(&base.name).cloned();
    if theirs.as_ref() == Some(base) {
        return nothing();
    }
    let file = |rule: Option<&Rule>| RuleFile {
        rules: rule.into_iter().cloned().collect(),
        ..RuleFile::default()
    };
    let changes = edit::changes(&diff(&file(Some(base)), &file(theirs.as_ref())));
    let headline = match theirs {
        Some(_) => "Someone changed this rule while you were editing it",
        None => "Someone deleted or renamed this rule while you were editing it",
    };
    let resolve = |label, take_theirs: bool| {
        let (theirs, revision) = (theirs.clone(), rules.revision.clone());
        button(label).class("compact").on(move || {
            editor.draft.update(|draft| {
                (draft.base, draft.revision) = (theirs.clone(), revision.clone());
                theirs.iter().filter(|_| take_theirs).for_each(|rule| draft.replace(rule));
            });
        })
    };
    let choices = vec![
        resolve("Keep my draft", false),
        when(theirs.is_some(), || resolve("Take their version", true)),
    ];
    let detail = "Your draft is untouched. If you keep it, you will see what it overwrites before it is saved.";
    announced(
        "stack close conflict",
        all([notice(Level::Warning, headline, detail, choices), changes]),
    )
}

fn save(editor: Editor) {
    editor.draft.update(|draft| draft.submitted = true);
    let (draft, checked) = (editor.draft.read_untracked(), editor.checked.read_untracked());
    let Some(rule) = checked.rule.as_ref().filter(|_| checked.problems.is_empty()) else {
        return browser::focus("[aria-invalid=true]");
    };
    if untrack(|| {
        draft.base.as_ref().is_some_and(|base| app().rule(&base.name).as_ref() != Some(base))
    }) {
        return browser::focus(".conflict button");
    }
    // Without a revision the server refuses to replace a rule, which is what a new one needs.
    let call = match &draft.base {
        Some(base) => api::on_rule(Method::PUT, &base.name).based_on(&draft.revision),
        None => api::on_rule(Method::PUT, &rule.name),
    };
    let name = rule.name.clone();
    let title = format!("Save {name}?");
    edit::review(&title, "Save", call.json(rule), move || editor.leave(Screen::Rule(name.clone())));
}
