//! Boxes, text and messages.

use leptos::prelude::*;

use super::{Icon, icon};

pub type Class = &'static str;

pub fn nothing() -> AnyView {
    ().into_any()
}

pub fn when(shown: bool, draw: impl FnOnce() -> AnyView) -> AnyView {
    if shown { draw() } else { nothing() }
}

/// Several views with no element around them.
pub fn all(children: impl Into<Vec<AnyView>>) -> AnyView {
    children.into().into_any()
}

pub fn div(class: Class, children: impl Into<Vec<AnyView>>) -> AnyView {
    fn build(class: Class, children: Vec<AnyView>) -> AnyView {
        view! { <div class=class>{children}</div> }.into_any()
    }
    build(class, children.into())
}

/// A box placed or sized by one CSS property, as a share of its parent.
pub fn placed(class: Class, property: &'static str, share: f64, children: Vec<AnyView>) -> AnyView {
    let style = (property, format!("{}%", (share.clamp(0.0, 1.0) * 1e4).round() / 100.0));
    leptos::html::div().class(class).style(style).child(children).into_any()
}

pub fn text(class: Class, words: &str) -> AnyView {
    view! { <span class=class>{words.to_owned()}</span> }.into_any()
}

/// One line that is cut to fit, with the whole of it as a tooltip.
pub fn clipped(class: Class, words: &str) -> AnyView {
    let (title, words) = (words.to_owned(), words.to_owned());
    view! { <span class=format!("clip {class}") title=title>{words}</span> }.into_any()
}

pub fn para(class: Class, words: &str) -> AnyView {
    view! { <p class=class>{words.to_owned()}</p> }.into_any()
}

/// A message, in which words between backticks are set as code.
pub fn message(class: Class, words: &str) -> AnyView {
    if !words.matches('`').count().is_multiple_of(2) {
        return para(class, words);
    }
    let part = |(index, part): (usize, &str)| text(["", "mono"][index % 2], part);
    view! { <p class=class>{words.split('`').enumerate().map(part).collect::<Vec<_>>()}</p> }
        .into_any()
}

pub fn heading(words: &str) -> AnyView {
    view! { <h2>{words.to_owned()}</h2> }.into_any()
}

pub fn title(words: &str) -> AnyView {
    view! { <h1 class="clip">{words.to_owned()}</h1> }.into_any()
}

pub fn link(class: Class, href: String, children: impl Into<Vec<AnyView>>) -> AnyView {
    fn build(class: Class, href: String, children: Vec<AnyView>) -> AnyView {
        view! { <a class=class href=href>{children}</a> }.into_any()
    }
    build(class, href, children.into())
}

pub fn badge(tone: Class, words: &str) -> AnyView {
    view! { <span class=format!("badge {tone}")>{words.to_owned()}</span> }.into_any()
}

pub fn dot(tone: Class) -> AnyView {
    view! { <span class=format!("dot {tone}")></span> }.into_any()
}

pub fn page(titles: Vec<AnyView>, tools: Vec<AnyView>, body: Vec<AnyView>) -> AnyView {
    let head = div("page-head", [div("page-title", titles), div("row", tools)]);
    div("stack", [head, all(body)])
}

pub fn card(name: &str, tools: Vec<AnyView>, body: AnyView) -> AnyView {
    div("card", [div("card-head", [heading(name), all(tools)]), body])
}

/// A section that starts closed unless `open`, and then is the user's to open and close.
pub fn folded(name: &'static str, open: bool, body: AnyView) -> AnyView {
    view! { <details open=open><summary>{name}</summary>{body}</details> }.into_any()
}

/// What stands where there is nothing to show: why, and what to do about it.
pub fn empty(headline: &str, advice: &str, actions: Vec<AnyView>) -> AnyView {
    div("empty", [text("strong", headline), para("", advice), div("row", actions)])
}

pub fn loading() -> AnyView {
    div("empty", [para("", "Loading…")])
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Info,
    Done,
    Warning,
    Error,
}

pub fn notice(level: Level, headline: &str, detail: &str, actions: Vec<AnyView>) -> AnyView {
    let (class, sign) = match level {
        Level::Info => ("notice blue", Icon::Info),
        Level::Done => ("notice teal", Icon::Check),
        Level::Warning => ("notice orange", Icon::Warning),
        Level::Error => ("notice red", Icon::Warning),
    };
    let line = |class, words: &str| when(!words.is_empty(), || message(class, words));
    let words = div("grow", [line("strong", headline), line("", detail)]);
    div(class, [icon(sign), words, div("row", actions)])
}

/// Screen readers speak whatever appears in it.
pub fn announced(class: Class, body: AnyView) -> AnyView {
    view! { <div class=class role="status" tabindex="-1">{body}</div> }.into_any()
}
