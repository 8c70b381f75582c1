//! The one modal dialog, which asks before anything is changed.

use std::sync::Arc;

use leptos::{html, prelude::*};
use penstock_protocol::api::Failure;

use super::{
    api::{Answer, Call},
    app, toast,
};
use crate::kit::*;

pub struct Dialog {
    pub title: String,
    pub body: Box<dyn Fn() -> AnyView + Send + Sync>,
    pub confirm: &'static str,
    pub dangerous: bool,
    /// Must end in [`close`], [`fail`] or [`send`].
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
    /// What the way out is called, where "Cancel" would mislead.
    dismiss: Option<&'static str>,
    error: Option<String>,
}

impl Dialog {
    /// `answers` are what its inputs start with, by name.
    pub fn open(self, answers: Vec<(&'static str, String)>) {
        app().dialog.inputs.set(Inputs { answers, ..Inputs::default() });
        app().dialog.open.set(Some(Arc::new(self)));
    }
}

/// Asks before work is thrown away.
pub fn ask_to_discard(title: &str, detail: String, act: impl Fn() + Send + Sync + 'static) {
    let act = Box::new(move || {
        close();
        act();
    });
    let body = Box::new(move || para("muted", &detail));
    Dialog { title: title.to_owned(), body, confirm: "Discard", dangerous: true, act }
        .open(Vec::new());
    app().dialog.inputs.write().dismiss = Some("Keep it");
}

/// Holds the page still until the call is answered. If the user leaves first, the answer is dropped.
pub fn wait_for(
    title: &str,
    confirm: &'static str,
    call: Call,
    done: Box<dyn FnOnce(Result<Answer, Failure>)>,
) {
    let (body, act) = (Box::new(|| para("muted", "Checking…")), Box::new(|| ()));
    Dialog { title: title.to_owned(), body, confirm, dangerous: false, act }.open(Vec::new());
    app().dialog.inputs.write().busy = true;
    let is_still_open = watch_open();
    call.send(Box::new(move |answer| {
        if is_still_open() {
            done(answer);
        }
    }));
}

/// Makes the open dialog's change. Its outcome is told even if the user has left by then.
pub fn send(call: Call, done: Box<dyn FnOnce(Answer)>) {
    let is_still_open = watch_open();
    call.send(Box::new(move |answer| match answer {
        Ok(answer) => {
            if is_still_open() {
                close();
            }
            done(answer);
        }
        Err(failure) if is_still_open() => fail(failure.detail),
        Err(failure) => toast::refused(&failure),
    }));
}

fn watch_open() -> impl Fn() -> bool {
    let open = || app().dialog.open.get_untracked();
    let watched = open();
    move || open().as_ref().map(Arc::as_ptr) == watched.as_ref().map(Arc::as_ptr)
}

pub fn close() {
    app().dialog.open.set(None);
}

pub fn fail(error: String) {
    app().dialog.inputs.update(|inputs| (inputs.busy, inputs.error) = (false, Some(error)));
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
    effect(move || match (element.get(), app().dialog.open.read().is_some()) {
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
        div(
            "row end",
            [button(state.inputs.read().dismiss.unwrap_or("Cancel")).on(close), confirm],
        ),
    ];
    form("stack", children, move || {
        state.inputs.update(|inputs| (inputs.busy, inputs.error) = (true, None));
        (dialog.act)();
    })
}
