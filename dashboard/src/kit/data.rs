//! Tables, figures and listings.

use leptos::prelude::*;

use super::{Class, div, dot, placed, text};
use crate::model::format;

/// `columns` are (heading, classes). A heading in brackets is only for screen readers.
pub fn table(name: &str, columns: &[(&str, Class)], rows: Vec<Vec<AnyView>>) -> AnyView {
    let head = |(heading, class): &(&str, Class)| {
        let hidden = heading.strip_circumfix('(', ')');
        let words = hidden.map_or_else(|| text("", heading), |hidden| text("unseen", hidden));
        view! { <th scope="col" class=*class>{words}</th> }
    };
    let cell =
        |(body, (_, class)): (AnyView, &(&str, Class))| view! { <td class=*class>{body}</td> };
    let row = |cells: Vec<AnyView>| {
        view! { <tr>{cells.into_iter().zip(columns).map(cell).collect::<Vec<_>>()}</tr> }
    };
    view! {
        <table aria-label=name.to_owned()>
            <thead><tr>{columns.iter().map(head).collect::<Vec<_>>()}</tr></thead>
            <tbody>{rows.into_iter().map(row).collect::<Vec<_>>()}</tbody>
        </table>
    }
    .into_any()
}

/// A total in a table. Zero fades, so that the eye finds the rest.
pub fn count(class: Class, count: u64) -> AnyView {
    text(if count == 0 { "muted" } else { class }, &format::total(count))
}

pub fn stat(tone: Class, name: &str, value: &str, unit: &str, note: &str) -> AnyView {
    let name = div("row", [dot(tone), text("", name)]);
    let value = div("stat-value", [text("", value), text("muted", unit)]);
    div("card stat", [name, value, text("clip muted small", note)])
}

pub fn meter(class: Class, share: f64) -> AnyView {
    div("meter", [placed(class, "width", share, Vec::new())])
}

pub fn facts(facts: Vec<(&'static str, AnyView)>) -> AnyView {
    let fact = |(name, value): (&'static str, AnyView)| view! { <dt>{name}</dt><dd>{value}</dd> };
    view! { <dl class="facts">{facts.into_iter().map(fact).collect::<Vec<_>>()}</dl> }.into_any()
}

pub fn listing(source: &str) -> AnyView {
    lines(source.lines().map(|line| text("", line)).collect())
}

/// Lines that start with `+` or `-` take the colours of an addition or a removal.
pub fn diff_listing(diff: &str) -> AnyView {
    let line = |line: &str| match line.as_bytes().first() {
        Some(b'+') => text("blue", line),
        Some(b'-') => text("orange", line),
        _ => text("muted", line),
    };
    lines(diff.lines().map(line).collect())
}

fn lines(lines: Vec<AnyView>) -> AnyView {
    view! { <pre tabindex="0">{lines}</pre> }.into_any()
}
