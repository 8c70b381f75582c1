//! The whole rule file as YAML: to read, to edit, or to replace with a file.

use std::time::Duration;

use gloo_net::http::Method;
use leptos::prelude::*;
use penstock_engine::rules::{diff, parse, to_yaml};

use super::{
    editor::{guard_draft, problem_list},
    shared::*,
};
use crate::{
    app::{api, app, edit},
    kit::*,
    model::{format::counted, route::Screen},
};

pub fn screen() -> AnyView {
    let Some(rules) = app().rules.get_untracked() else { return loading() };
    let original = StoredValue::new(to_yaml(&rules.file));
    let source = RwSignal::new(original.get_value());
    let base = RwSignal::new(rules);
    guard_draft(move || *source.read_untracked() != *original.read_value());

    // A file of thousands of rules is too long to check at every key.
    let checked = RwSignal::new(source.get_untracked());
    let mut check_soon = debounce(Duration::from_millis(150), move |()| {
        _ = source.try_get_untracked().map(|text| checked.set(text));
    });
    Effect::new(move || source.with(|_| check_soon(())));
    let parsed = Memo::new(move |_| parse(&checked.read()));

    let save = move || {
        let call = api::call(Method::PUT, "/rules").yaml(source.get_untracked());
        let call = call.based_on(&base.read_untracked().revision);
        edit::review("Replace the rules?", "Save", call, || app().go(Screen::Rules));
    };
    let tools = live(move || {
        let save =
            button("Review and save").class("primary").disabled(parsed.read().is_err()).on(save);
        let open = file_button("Import a file", move |text| _ = source.try_set(text));
        when(app().can_edit_rules.get(), || all([open, save]))
    });
    let overtaken = live(move || {
        let Some(newest) = app().rules.get().filter(|it| it.revision != base.read().revision)
        else {
            return nothing();
        };
        let theirs = edit::changes(&diff(&base.read().file, &newest.file));
        let keep = button("Keep my text").class("compact").on(move || base.set(newest.clone()));
        let detail = "Your text is untouched. Saving it would undo the changes below.";
        all([
            notice(Level::Warning, "The rules changed after you opened them", detail, vec![keep]),
            theirs,
        ])
    });
    let editor = live(move || {
        let area = input("Rule file", &source.read(), move |text| source.set(text)).bare();
        group("", "YAML", !app().can_edit_rules.get(), vec![area.area("code")])
    });
    let verdict = live(move || match &*parsed.read() {
        Ok(file) => {
            let changes = diff(&base.read().file, file);
            let headline = format!("{}, no problems", counted(file.rules.len(), "rule", "rules"));
            all([
                notice(Level::Done, &headline, "", Vec::new()),
                when(!changes.is_empty(), || edit::changes(&changes)),
            ])
        }
        Err(problems) => problem_list(&problems.0),
    });
    let body = div("split", [editor, announced("stack aside", verdict)]);
    let titles = vec![crumb("Rules", Screen::Rules), title("YAML")];
    page(titles, vec![tools], vec![live(read_only_notice), overtaken, body])
}
