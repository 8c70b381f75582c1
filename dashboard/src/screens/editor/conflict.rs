//! What happens when the saved rule is no longer the one that the draft started from.

use leptos::prelude::*;
use penstock_engine::rules::diff;
use penstock_protocol::rules::{Rule, RuleFile};

use super::draft::Editor;
use crate::{
    app::{app, edit},
    kit::*,
    model::form::Form,
};

/// While nothing is typed there is no conflict: the form follows the saved rule.
pub fn follow(editor: Editor) {
    effect(move || {
        let name = editor.draft.read_untracked().base.as_ref().map(|base| base.name.clone());
        let Some(theirs) = name.and_then(|name| app().rule(&name)) else { return };
        editor.draft.maybe_update(|draft| {
            let follows = draft.base.as_ref() != Some(&theirs) && !draft.is_edited();
            if follows {
                draft.rebase(Some(&theirs));
                draft.fill(Form::of(&theirs));
            }
            follows
        });
    });
}

pub fn view(editor: Editor) -> AnyView {
    let (draft, Some(rules)) = (editor.draft.read(), app().rules.get()) else { return nothing() };
    let Some(base) = &draft.base else { return nothing() };
    let theirs = rules.find(&base.name);
    if theirs == Some(base) {
        return nothing();
    }
    let resolve = |button: Button, form: Option<Form>| {
        let theirs = theirs.cloned();
        button.on(move || {
            let mut draft = editor.draft.write();
            draft.rebase(theirs.as_ref());
            if let Some(form) = &form {
                draft.fill(form.clone());
            }
        })
    };
    let choice = |label| button(label).class("compact");
    let merged = theirs.and_then(|theirs| draft.merged_with(theirs));
    let (headline, detail) = match (theirs, &merged) {
        (None, _) => (
            "Someone deleted or renamed this rule while you were editing it",
            "Keep your draft to save it as a new rule.",
        ),
        (Some(_), merged) => (
            "Someone changed this rule while you were editing it",
            match merged {
                Some(_) => "Their change, below, fits with yours.",
                None => "Keeping your draft undoes their change, below, when you save.",
            },
        ),
    };
    let choices = vec![
        when(merged.is_some(), || resolve(button("Keep both").class("compact primary"), merged)),
        resolve(choice("Keep only my draft"), None),
        when(theirs.is_some(), || resolve(choice("Take their version"), theirs.map(Form::of))),
    ];
    let file = |rule: Option<&Rule>| RuleFile {
        rules: rule.into_iter().cloned().collect(),
        ..RuleFile::default()
    };
    let changes = edit::changes(&diff(&file(Some(base)), &file(theirs)));
    let parts = [notice(Level::Warning, headline, detail, choices), changes];
    announced("stack close conflict", all(parts))
}
