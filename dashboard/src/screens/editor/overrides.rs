//! The rows of `overrides`.

use leptos::prelude::*;

use super::{
    conditions::{Block, block},
    draft::Editor,
};
use crate::{
    kit::*,
    model::form::{Form, OverrideRow, condition::Condition},
};

pub fn inputs(editor: Editor, form: &Form) -> Vec<AnyView> {
    /// A rule may have thousands, which no one can read at once.
    const BATCH: usize = 20;
    let shown = editor.draft.read().overrides_shown.max(BATCH);
    let rows = form.overrides.iter().enumerate().take(shown);
    let add = move || {
        editor.draft.update(|draft| {
            let by = if draft.form.key.is_empty() { "match" } else { "key" };
            let row = OverrideRow { when: vec![Condition::on("ips")], ..OverrideRow::by(by, "") };
            let place = draft.form.overrides.len().min(shown);
            draft.form.overrides.insert(place, row);
            draft.overrides_shown = shown + 1;
        });
    };
    let hidden = form.overrides.len().saturating_sub(shown);
    let more = button(&format!("Show more of the other {hidden}")).class("add");
    let more = more.on(move || editor.draft.update(|draft| draft.overrides_shown = shown + BATCH));
    vec![
        note(editor),
        all(rows.map(|(index, row)| override_row(editor, index, row)).collect::<Vec<_>>()),
        div("row adders", [add_button("Add an override").on(add), when(hidden > 0, || more)]),
    ]
}

pub fn note(editor: Editor) -> AnyView {
    let note = &editor.draft.read().override_note;
    when(!note.is_empty(), || notice(Level::Info, "", note, Vec::new()))
}

fn override_row(editor: Editor, index: usize, row: &OverrideRow) -> AnyView {
    const KINDS: [(&str, &str); 3] =
        [("key", "Key"), ("fingerprint", "Fingerprint"), ("match", "Requests")];
    let path = format!("overrides[{index}]");
    let part = |name: &str, field: &str, value: &str, slot: fn(&mut OverrideRow) -> &mut String| {
        let write = move |text| editor.change(|form| *slot(&mut form.overrides[index]) = text);
        input(name, value, write).error(editor.problem(&format!("{path}.{field}")).as_deref())
    };
    let client = part("Its value", &row.by, &row.client, |row| &mut row.client);
    let example = if row.by == "key" { "One for each key part" } else { "From the Clients screen" };
    let rearrange = move |change: fn(&mut Vec<OverrideRow>, usize)| {
        let mut draft = editor.draft.write();
        change(&mut draft.form.overrides, index);
        // It names overrides by their places.
        draft.override_note.clear();
    };
    let raise = move || rearrange(|rows, index| rows.swap(index - 1, index));
    let remove = move || rearrange(|rows, index| _ = rows.remove(index));
    let inputs = [
        part("For", "by", &row.by, |row| &mut row.by).select(&KINDS),
        when(row.by != "match", || div("double", [client.placeholder(example).line()])),
        part("Limit for them", "limit", &row.limit, |row| &mut row.limit)
            .placeholder("e.g. unlimited")
            .line(),
        part("Their burst", "burst", &row.burst, |row| &mut row.burst)
            .placeholder("Default")
            .line(),
    ];
    let tools = [
        icon_button(Icon::Up, "Move this override up").disabled(index == 0).on(raise),
        icon_button(Icon::Close, "Remove this override").on(remove),
    ];
    let conditions =
        when(row.by == "match", || block(editor, Block::Override(index), &row.when, nothing()));
    div(
        "inset stack close",
        [div("override", [div("parts", inputs), div("row tight snug", tools)]), conditions],
    )
}
