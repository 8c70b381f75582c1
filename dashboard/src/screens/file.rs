//! The whole rule file as YAML: to read, to edit, or to replace with a file.

use std::{sync::Arc, time::Duration};

use gloo_net::http::Method;
use leptos::prelude::*;
use penstock_engine::rules::{MAX_FILE_BYTES, diff, parse, to_yaml};

use super::shared::*;
use crate::{
    app::{
        Rules, api, app,
        drafts::{self, Draft},
        edit, toast,
    },
    browser,
    kit::*,
    model::{format::counted, route::Screen},
};

struct FileDraft {
    text: String,
    /// The saved rules that it will replace, and their text.
    base: Arc<Rules>,
    untouched: String,
}

impl FileDraft {
    fn of(base: Arc<Rules>) -> Self {
        let text = to_yaml(&base.file);
        Self { untouched: text.clone(), text, base }
    }

    /// The saved rules, if they are no longer those that the draft started from.
    fn overtaken_by(&self) -> Option<Arc<Rules>> {
        app().rules.get().filter(|rules| rules.revision != self.base.revision)
    }
}

impl Draft for FileDraft {
    fn is_unsaved(&self) -> bool {
        self.text != self.untouched
    }
}

pub fn screen() -> AnyView {
    let Some(draft) = drafts::open(|| app().rules.get_untracked().map(FileDraft::of)) else {
        return loading();
    };
    // While nothing is typed, the text follows the saved rules.
    effect(move || {
        let newest = draft.with_untracked(|it| it.base.revision.clone());
        let newest = app().rules.get().filter(|rules| rules.revision != newest);
        if let Some(newest) = newest.filter(|_| !draft.read_untracked().is_unsaved()) {
            draft.set(FileDraft::of(newest));
        }
    });

    // A file of thousands of rules is too long to check at every key.
    let check = move || {
        let draft = draft.try_read_untracked()?;
        Some(parse(&draft.text).map(|file| (file.rules.len(), diff(&draft.base.file, &file))))
    };
    let checked = RwSignal::new(check());
    let mut check_soon = debounce(Duration::from_millis(150), move |()| {
        checked.try_set(check());
    });
    effect(move || draft.with(|_| check_soon(())));

    let tools = live(move || {
        let has_problems = matches!(*checked.read(), Some(Err(_)));
        let tools = [
            file_button("Import a file", MAX_FILE_BYTES, move |text| import(draft, text)),
            button("Cancel").on(|| drafts::cancel(Screen::Rules)),
            button("Review and save")
                .class("primary")
                .disabled(has_problems)
                .on(move || save(draft)),
        ];
        when(app().can_edit_rules.get(), || all(tools))
    });
    let editor = live(move || {
        let area = input("Rule file", &draft.read().text, move |text| draft.write().text = text);
        group("", "YAML", !app().can_edit_rules.get(), vec![area.bare().area("code")])
    });
    let verdict = live(move || match &*checked.read() {
        Some(Ok((count, changes))) => {
            let headline = format!("{}, no problems", counted(*count, "rule", "rules"));
            all([
                notice(Level::Done, &headline, "", Vec::new()),
                when(!changes.is_empty(), || edit::changes(changes)),
            ])
        }
        Some(Err(problems)) => problem_list(&problems.0),
        None => nothing(),
    });
    let body = div("split", [editor, announced("stack close aside", verdict)]);
    let titles = vec![crumb("Rules", Screen::Rules), title("YAML")];
    page(titles, vec![tools], vec![live(read_only_notice), live(move || conflict(draft)), body])
}

fn import(draft: RwSignal<FileDraft>, text: Result<String, String>) {
    match text {
        Ok(text) => drafts::before_losing(&Screen::File, move || {
            draft.try_update(|draft| draft.text.clone_from(&text));
        }),
        Err(reason) => toast::error("The file was not imported", &reason),
    }
}

fn save(draft: RwSignal<FileDraft>) {
    let draft = draft.read_untracked();
    if untrack(|| draft.overtaken_by()).is_some() {
        return browser::focus(".conflict button");
    }
    let call = api::call(Method::PUT, "/rules").yaml(draft.text.clone());
    let saved = || drafts::finish(&Screen::File, Screen::Rules);
    edit::review("Replace the rules?", "Save", call.based_on(&draft.base.revision), saved);
}

fn conflict(draft: RwSignal<FileDraft>) -> AnyView {
    let Some(newest) = draft.read().overtaken_by() else { return nothing() };
    let theirs = edit::changes(&diff(&draft.read().base.file, &newest.file));
    let resolve = |label, keeps_text: bool| {
        let newest = newest.clone();
        button(label).class("compact").on(move || {
            let mut draft = draft.write();
            let old = std::mem::replace(&mut *draft, FileDraft::of(newest.clone()));
            if keeps_text {
                draft.text = old.text;
            }
        })
    };
    let choices = vec![resolve("Keep only my text", true), resolve("Take their version", false)];
    let headline = "Someone changed the rules while you were editing them";
    let detail = "Keeping your text undoes their change, below, when you save.";
    announced(
        "stack close conflict",
        all([notice(Level::Warning, headline, detail, choices), theirs]),
    )
}
