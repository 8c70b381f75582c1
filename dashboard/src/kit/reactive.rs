//! What runs again when a signal changes.
//!
//! Leptos leaves a dropped effect or memo on the list of each signal that it read. The app's own
//! signals last as long as the page, so those lists would grow with every screen visited. Use these
//! in place of `Effect::new` and `Memo::new`: they take themselves off.

use leptos::{
    prelude::*,
    reactive::graph::{Observer, Subscriber},
};

use super::when;

/// Redraws when a signal that it reads changes. The new view is compared with the old, so elements
/// keep their focus; a `live` inside it would be built afresh.
pub fn live(draw: impl Fn() -> AnyView + Send + 'static) -> AnyView {
    fn build(draw: Box<dyn Fn() -> AnyView + Send>) -> AnyView {
        // A redraw may already be queued when its screen closes and takes its signals along.
        let screen = StoredValue::new(());
        let redraw = move || {
            unsubscribe_on_cleanup();
            when(!screen.is_disposed(), &draw)
        };
        redraw.into_any()
    }
    build(Box::new(draw))
}

/// Builds a view with signals of its own, and builds it anew when `key` changes.
pub fn scoped(key: Memo<String>, build: fn() -> AnyView) -> AnyView {
    live(move || {
        key.with(|_| ());
        live(move || untrack(build))
    })
}

pub fn effect(run: impl FnMut() + 'static) {
    fn start(mut run: Box<dyn FnMut()>) {
        Effect::new(move || {
            unsubscribe_on_cleanup();
            run();
        });
    }
    start(Box::new(run));
}

pub fn memo<T: PartialEq + Send + Sync + 'static>(
    work_out: impl Fn() -> T + Send + Sync + 'static,
) -> Memo<T> {
    Memo::new(move |_| {
        unsubscribe_on_cleanup();
        work_out()
    })
}

fn unsubscribe_on_cleanup() {
    if let Some(observer) = Observer::get() {
        on_cleanup(move || observer.clear_sources(&observer));
    }
}
