//! The one modal dialog, which asks before anything is changed.

use std::sync::Arc;

use leptos::{html, prelude::*};
use penstock_protocol::api::Failure;

use super::app;
use crate::kit::*;

pub struct Dialog {
    pub title: String,
    pub body: Box<dyn Fn() -> AnyView + Send + Sync>,
    pub confirm: &'static str,
    pub dangerous: bool,
    /// Must end in [`close`] or [`fail`].
    pub act: Box<dyn Fn() + Send + Sync>,
}

#[derive(Default)]
pub struct State {
    open: RwSignal<Option<Arc<Dialog>>>,
    inputs: RwSignal<Inputs>,
}

#[derive(Default)]
struct Inputs {
    answers: Vec<(&'static str, String)>,
    busy: bool,
    error: Option<String>,
}

impl Dialog {
    /// `answers` are what its inputs start with, by name.
    pub fn open(self, answers: Vec<(&'static str, String)>) {
        app().dialog.inputs.set(Inputs { answers, ..Inputs::default() });
        app().dialog.open.set(Some(Arc::new(self)));
    }
}

pub fn close() {
    app().dialog.open.set(None);
}

pub fn fail(failure: &Failure) {
    app().dialog.inputs.update(|inputs| {
        inputs.busy = false;
        inputs.error = Some(failure.detail.clone());
    });
}

/// An input in the open dialog.
pub fn question(name: &'static str) -> Input {
    input(name, &answer(name), move |typed| {
        app().dialog.inputs.update(|inputs| {
            inputs.answers.retain(|(own, _)| *own != name);
            inputs.answers.push((name, typed));
        });
    })
}

pub fn answer(name: &str) -> String {
    let inputs = app().dialog.inputs.read_untracked();
    inputs.answers.iter().find(|(own, _)| *own == name).map(|it| it.1.clone()).unwrap_or_default()
}

pub fn view() -> AnyView {
    let element = NodeRef::<html::Dialog>::new();
    Effect::new(move || match (element.get(), app().dialog.open.read().is_some()) {
        // The browser focuses the first control, so it must have been drawn.
        (Some(element), true) => request_animation_frame(move || {
            if app().dialog.open.read_untracked().is_some() {
                _ = element.show_modal();
            }
        }),
        (Some(element), false) => element.close(),
        (None, _) => (),
    });
    let name = || app().dialog.open.get().map(|dialog| dialog.title.clone());
    view! { <dialog node_ref=element aria-label=name on:cancel=|_: web_sys::Event| close()>{live(content)}</dialog> }
        .into_any()
}

fn content() -> AnyView {
    let state = &app().dialog;
    let Some(dialog) = state.open.get() else { return nothing() };
    let (busy, error) = state.inputs.with(|inputs| (inputs.busy, inputs.error.clone()));
    let class = if dialog.dangerous { "danger" } else { "primary" };
    let confirm = button(dialog.confirm).class(class).disabled(busy).submit();
    let error = error.map_or_else(nothing, |error| notice(Level::Error, "", &error, Vec::new()));
    let children = vec![
        heading(&dialog.title),
        (dialog.body)(),
        announced("stack", error),
        div("row end", [button("Cancel").on(close), confirm]),
    ];
    form("stack", children, move || {
        state.inputs.update(|inputs| (inputs.busy, inputs.error) = (true, None));
        (dialog.act)();
    })
}
