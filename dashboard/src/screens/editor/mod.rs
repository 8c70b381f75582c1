//! The rule editor. The form is redrawn from its draft at each key.

mod adaptive;
mod conditions;
mod conflict;
mod draft;
mod overrides;
mod sections;

use gloo_net::http::Method;
use leptos::prelude::*;
use penstock_engine::rules::{describe, describe_fully, restarts_counts};
use penstock_protocol::{api::Key, rules::Rule, sync::Revision};

use super::shared::*;
use crate::{
    app::{api, app, drafts, edit},
    browser,
    kit::*,
    model::{
        draft::RuleDraft,
        form::{Form, presets},
        route::Screen,
    },
};
use draft::Editor;

pub fn screen() -> AnyView {
    let Some(draft) = drafts::open(|| fresh(&app().screen())) else {
        let back = vec![crumb("All rules", Screen::Rules)];
        return empty("No such rule", "It may have been renamed or deleted.", back);
    };
    let heading = match &draft.read_untracked().base {
        Some(rule) => title(&format!("Edit {}", rule.name)),
        None => title("New rule"),
    };
    if !draft.read_untracked().override_note.is_empty() {
        browser::focus(".override [aria-label='Limit for them']");
    }
    let editor = Editor::open(draft);
    conflict::follow(editor);
    let inputs = live(move || {
        let body = match &editor.draft.read().yaml {
            Some(yaml) => {
                let write = move |text| editor.draft.update(|draft| draft.yaml = Some(text));
                all([
                    overrides::note(editor),
                    input("Rule as YAML", yaml, write).bare().area("code"),
                ])
            }
            None => sections::all_sections(editor),
        };
        group("stack", "Rule", !app().can_edit_rules.get(), vec![body])
    });
    let offers_presets = app().screen() == Screen::New && app().can_edit_rules.get_untracked();
    let inputs = div("stack", [when(offers_presets, || preset_buttons(editor)), inputs]);
    let split = vec![inputs, div("stack aside", [live(move || summary(editor))])];
    let body = vec![
        live(read_only_notice),
        live(move || conflict::view(editor)),
        form("split", split, move || save(editor)),
    ];
    let titles = vec![crumb("Rules", Screen::Rules), heading];
    page(titles, vec![live(move || view_switch(editor))], body)
}

/// Opens the client's rule, at an override for the client.
pub fn start_override(client: &Key) {
    let screen = Screen::Edit(client.rule.clone());
    if let Some(rules) = app().rules.get_untracked()
        && let Some(draft) = drafts::of(&screen, || fresh(&screen))
    {
        draft.write().start_override(client, &rules.file.settings);
    }
    app().go(screen);
}

/// None if the screen names a rule that does not exist.
fn fresh(screen: &Screen) -> Option<RuleDraft> {
    let rules = app().rules.get_untracked()?;
    match screen {
        Screen::Edit(name) => rules.find(name).map(RuleDraft::of),
        Screen::Duplicate(name) => rules.find(name).map(RuleDraft::copy_of),
        _ => Some(RuleDraft::blank()),
    }
}

fn view_switch(editor: Editor) -> AnyView {
    let current = if editor.draft.read().yaml.is_some() { "yaml" } else { "form" };
    let switch = move |to: String| editor.draft.update(|draft| draft.show_yaml(to == "yaml"));
    input("View", current, switch).segments(&[("form", "Form"), ("yaml", "YAML")])
}

fn preset_buttons(editor: Editor) -> AnyView {
    let preset = |(label, rule): (&str, Rule)| {
        button(label).class("compact").on(move || {
            let form = Form::of(&rule);
            let fill = move || editor.draft.write().fill(form.clone());
            if editor.draft.read_untracked().is_preset() {
                fill();
            } else {
                drafts::before_losing(&Screen::New, fill);
            }
        })
    };
    let buttons: Vec<_> = presets::all().map(preset).collect();
    div("row", [text("muted small", "Start from"), all(buttons)])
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
        if draft.strands_overrides(rule) {
            let detail =
                "A fingerprint stands for a value of the old key. Make those overrides again.";
            parts.push(notice(
                Level::Warning,
                "Some overrides will stop fitting",
                detail,
                Vec::new(),
            ));
        }
    } else if editor.problems.read().is_empty() {
        parts.push(para("muted", "Type a limit, and this says in words what the rule will do."));
    }
    parts.push(announced("stack close", problem_list(&editor.problems.read())));
    let delete =
        when(draft.base.is_some(), || button("Delete").class("quiet").on(move || delete(editor)));
    let back = draft.base.as_ref().map_or(Screen::Rules, |rule| Screen::Rule(rule.name.clone()));
    let actions = [
        button("Review and save").class("primary").submit(),
        button("Cancel").on(move || drafts::cancel(back.clone())),
        div("grow", []),
        delete,
    ];
    let actions = when(app().can_edit_rules.get(), || div("card-foot row actions", actions));
    card("What it will do", Vec::new(), all([div("padded stack close", parts), actions]))
}

/// The revision that an edit of the draft's rule starts from. During a conflict there is none, and
/// the user is led to it.
fn basis(draft: &RuleDraft) -> Option<Revision> {
    let rules = app().rules.get_untracked()?;
    if draft.base.as_ref().is_some_and(|base| rules.find(&base.name) != Some(base)) {
        browser::focus(".conflict button");
        return None;
    }
    Some(rules.revision.clone())
}

fn save(editor: Editor) {
    editor.draft.write().submitted = true;
    let (draft, checked) = (editor.draft.read_untracked(), editor.checked.read_untracked());
    let Some(rule) = checked.rule.as_ref().filter(|_| checked.problems.is_empty()) else {
        // The first input at fault that is in view, or else the list of problems.
        let first = "[aria-invalid=true]:not(details:not([open]) *), .aside [role=status]";
        return browser::focus(first);
    };
    let Some(revision) = basis(&draft) else { return };
    // Without a revision the server refuses to replace a rule, which is what a new one needs.
    let call = match &draft.base {
        Some(base) => api::on_rule(Method::PUT, &base.name).based_on(&revision),
        None => api::on_rule(Method::PUT, &rule.name),
    };
    let (screen, next) = (app().screen(), Screen::Rule(rule.name.clone()));
    let saved = move || drafts::finish(&screen, next.clone());
    edit::review(&format!("Save {}?", rule.name), "Save", call.json(rule), saved);
}

fn delete(editor: Editor) {
    let draft = editor.draft.read_untracked();
    let (Some(base), Some(revision)) = (&draft.base, basis(&draft)) else { return };
    let call = api::on_rule(Method::DELETE, &base.name).based_on(&revision);
    let screen = app().screen();
    let deleted = move || drafts::finish(&screen, Screen::Rules);
    edit::review(&format!("Delete {}?", base.name), "Delete", call, deleted);
}
