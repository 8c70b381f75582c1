//! A module for each screen, and the pieces that several share.

mod clients;
mod editor;
mod explain;
mod file;
mod history;
mod overview;
mod proxies;
mod rule;
mod rules;
mod shared;
mod traffic;

use leptos::prelude::*;

use crate::{app::app, kit::*, model::route::Screen};

/// The screen in the address. It is built once, and anew when the address names another.
pub fn open() -> AnyView {
    match app().screen() {
        Screen::Overview => overview::screen(),
        Screen::Rules => rules::screen(),
        Screen::Rule(name) => rule::screen(name),
        Screen::Clients => clients::screen(),
        Screen::Explain => explain::screen(),
        Screen::Proxies => proxies::screen(),
        Screen::History => history::screen(),
        Screen::New | Screen::Edit(_) | Screen::Duplicate(_) => {
            once_rules_are_known(editor::screen)
        }
        Screen::File => once_rules_are_known(file::screen),
    }
}

/// An editor is built once, so that no refresh takes the focus from its inputs.
fn once_rules_are_known(screen: fn() -> AnyView) -> AnyView {
    let known = memo(|| app().rules.read().is_some());
    live(move || if known.get() { untrack(screen) } else { loading() })
}
