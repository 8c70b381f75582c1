//! Rows of conditions, wherever a rule has a `match` block.

use super::draft::Editor;
use crate::{
    kit::*,
    model::form::{
        Form,
        condition::{Condition, SUBJECTS, TESTS},
    },
};

#[derive(Clone, Copy)]
pub enum Block {
    Match,
    Unless(usize),
    Override(usize),
}

impl Block {
    fn path(self) -> String {
        match self {
            Self::Match => "match".to_owned(),
            Self::Unless(index) => format!("unless[{index}]"),
            Self::Override(index) => format!("overrides[{index}].match"),
        }
    }

    fn rows(self, form: &mut Form) -> &mut Vec<Condition> {
        match self {
            Self::Match => &mut form.when,
            Self::Unless(index) => &mut form.unless[index],
            Self::Override(index) => &mut form.overrides[index].when,
        }
    }
}

/// `extra` stands beside the button that adds a row.
pub fn block(editor: Editor, block: Block, rows: &[Condition], extra: AnyView) -> AnyView {
    let mut views: Vec<_> = (0..rows.len()).map(|index| row(editor, block, rows, index)).collect();
    let add = move || {
        editor.change(|form| {
            let rows = block.rows(form);
            rows.push(Condition::after(rows));
        });
    };
    views.push(div("row adders", [add_button("Add a condition").on(add), extra]));
    div("stack close", views)
}

fn row(editor: Editor, block: Block, rows: &[Condition], index: usize) -> AnyView {
    let row = &rows[index];
    let path = format!("{}.{}", block.path(), row.field());
    let part = |name: &str, value: &str, slot: fn(&mut Condition) -> &mut String| {
        let write = move |text| editor.change(|form| *slot(&mut block.rows(form)[index]) = text);
        input(name, value, write).bare()
    };
    let (_, label, example) =
        SUBJECTS.iter().find(|it| it.0 == row.subject).unwrap_or(&SUBJECTS[0]);
    let word = match (index, block) {
        (0, Block::Unless(_)) => "unless",
        (0, _) => "if",
        _ if rows[..index].iter().any(|earlier| earlier.joins(row)) => "or",
        _ => "and",
    };
    let example = match (row.is_named(), &*row.test) {
        (true, "regex") => "v[0-9]+".to_owned(),
        _ => format!("e.g. {example}"),
    };
    let values = part(&format!("{label} values"), &row.values, |row| &mut row.values);
    let values = values.placeholder(&example).error(editor.problem(&path).as_deref()).line();
    let detail = if row.is_named() {
        vec![
            part(&format!("{label} name"), &row.name, |row| &mut row.name)
                .placeholder("name")
                .line(),
            part("Test", &row.test, |row| &mut row.test).select(&TESTS),
            when(row.test != "present", || values),
        ]
    } else {
        vec![values]
    };
    let remove = move || {
        editor.change(|form| {
            block.rows(form).remove(index);
            form.unless.retain(|rows| !rows.is_empty());
        });
    };
    let subjects = SUBJECTS.map(|(subject, label, _)| (subject, label));
    div(
        "entry",
        [
            text("joint", word),
            part("Condition on", &row.subject, |row| &mut row.subject).select(&subjects),
            div("parts", detail),
            icon_button(Icon::Close, "Remove this condition").on(remove),
            editor.error_line(&path),
        ],
    )
}
