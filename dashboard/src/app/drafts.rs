//! Unsaved work. A draft outlives its screen and the session, and goes only once the user agrees.

use std::any::Any;

use leptos::{ev, prelude::*};

use super::{app, dialog};
use crate::{kit::*, model::route::Screen};

pub trait Draft: Send + Sync + 'static {
    fn is_unsaved(&self) -> bool;
}

/// The open screen's draft, and every unsaved one.
pub type State = RwSignal<Vec<Kept>>;

pub struct Kept {
    screen: Screen,
    /// An `ArcRwSignal` of the screen's own kind of draft.
    draft: Box<dyn Any + Send + Sync>,
    is_unsaved: Box<dyn Fn() -> bool + Send + Sync>,
}

/// The draft that is kept for `screen`, or else a fresh one.
pub fn of<T: Draft>(screen: &Screen, fresh: impl FnOnce() -> Option<T>) -> Option<ArcRwSignal<T>> {
    // An editor's draft may hold secrets, so a viewer who signs in next is not shown it.
    if !app().can_edit_rules.get_untracked() {
        return fresh().map(ArcRwSignal::new);
    }
    let mut drafts = app().drafts.write();
    if let Some(kept) = drafts.iter().find(|kept| kept.screen == *screen) {
        return kept.draft.downcast_ref().cloned();
    }
    let draft = ArcRwSignal::new(fresh()?);
    let watched = draft.clone();
    let is_unsaved = Box::new(move || watched.read_untracked().is_unsaved());
    drafts.push(Kept { screen: screen.clone(), draft: Box::new(draft.clone()), is_unsaved });
    Some(draft)
}

/// The draft of the screen that is being built.
pub fn open<T: Draft>(fresh: impl FnOnce() -> Option<T>) -> Option<RwSignal<T>> {
    let screen = app().screen();
    let draft = of(&screen, fresh)?;
    on_cleanup(move || {
        app().drafts.write().retain(|kept| kept.screen != screen || (kept.is_unsaved)());
    });
    Some(draft.into())
}

/// Drops the draft of `screen` and, if the user is still there, moves on.
pub fn finish(screen: &Screen, next: Screen) {
    forget(screen);
    if app().screen() == *screen {
        app().go(next);
    }
}

fn forget(screen: &Screen) {
    app().drafts.write().retain(|kept| kept.screen != *screen);
}

/// Leaves the open screen without saving.
pub fn cancel(next: Screen) {
    let screen = app().screen();
    before_losing(&screen.clone(), move || finish(&screen, next.clone()));
}

/// Runs `lose` at once if nothing on `screen` is unsaved, and otherwise asks first.
pub fn before_losing(screen: &Screen, lose: impl Fn() + Send + Sync + 'static) {
    let is_at_stake = |kept: &Kept| kept.screen == *screen && (kept.is_unsaved)();
    if !app().drafts.read_untracked().iter().any(is_at_stake) {
        return lose();
    }
    let detail = format!("Your draft of {} has not been saved.", subject(screen));
    dialog::ask_to_discard("Discard your draft?", detail, lose);
}

/// Has the browser ask before the page is closed or reloaded with unsaved work on any screen.
pub fn guard() {
    window_event_listener(ev::beforeunload, |event| {
        if app().drafts.read_untracked().iter().any(|kept| (kept.is_unsaved)()) {
            event.prevent_default();
        }
    });
}

/// The way back to each draft that was left behind.
pub fn reminders() -> AnyView {
    let reminder = |screen: Screen| {
        let (subject, href) = (subject(&screen), app().href(screen.clone()));
        let resume = button("Continue").spoken(&format!("Continue the draft of {subject}"));
        let discard = button("Discard").spoken(&format!("Discard the draft of {subject}"));
        let discard = discard.class("compact").on(move || {
            let discarded = screen.clone();
            before_losing(&screen, move || forget(&discarded));
        });
        let headline = format!("Your draft of {subject} is not saved");
        notice(Level::Info, &headline, "", vec![resume.class("compact").to(href), discard])
    };
    let (route, drafts) = (app().route.read(), app().drafts.read());
    let left = drafts.iter().filter(|kept| kept.screen != route.screen && (kept.is_unsaved)());
    when(app().can_edit_rules.get(), || {
        all(left.map(|kept| reminder(kept.screen.clone())).collect::<Vec<_>>())
    })
}

fn subject(screen: &Screen) -> String {
    match screen {
        Screen::Edit(name) => name.clone(),
        Screen::Duplicate(name) => format!("a copy of {name}"),
        Screen::File => "the rule file".to_owned(),
        _ => "a new rule".to_owned(),
    }
}
