//! Keeps a screen's data fresh.

use leptos::prelude::*;
use penstock_protocol::api::Failure;
use serde::de::DeserializeOwned;

use super::{
    api::{Answer, Call, get},
    app,
};
use crate::kit::{effect, memo};

/// None until the first answer. It keeps its last value while the server is away.
pub type Polled<T> = RwSignal<Option<T>>;

#[derive(Clone, Copy)]
pub enum Pace {
    /// Every so many seconds, unless the user has paused.
    Seconds(u64),
    /// As `Seconds`, but slower over long ranges, where a second changes nothing.
    Range(u64),
    /// Every second, paused or not.
    Always,
    /// Only when the call changes, or something is edited.
    OnChange,
}

impl Pace {
    fn is_due(self, tick: u64) -> bool {
        let seconds = match self {
            Self::Seconds(seconds) => seconds,
            Self::Range(least) => (app().route.read_untracked().range().2 / 720).clamp(least, 30),
            Self::Always => return true,
            Self::OnChange => return false,
        };
        !app().paused.get_untracked() && tick.is_multiple_of(seconds)
    }
}

/// A call over the range and group in the address.
pub fn ranged(path: &str) -> Call {
    let route = app().route.read();
    let range_ms = route.range().2 * 1_000;
    get(path).with("range_ms", &range_ms.to_string()).with("group", route.param("group"))
}

pub fn poll<T: DeserializeOwned + Send + Sync + 'static>(
    pace: Pace,
    call: impl Fn() -> Call + Send + Sync + 'static,
) -> Polled<T> {
    let data = RwSignal::new(None);
    let store = move |answer: Result<Answer, Failure>| {
        data.try_set(Some(answer?.read()?));
        Ok(())
    };
    repeat(pace, Box::new(move || Some(call())), Box::new(store));
    data
}

type Store = Box<dyn Fn(Result<Answer, Failure>) -> Result<(), Failure>>;

/// Makes the call, if there is one, at the pace and whenever it changes. A slow answer is waited
/// for, so that calls never pile up, and an answer to an outdated call is dropped.
pub fn repeat(pace: Pace, call: Box<dyn Fn() -> Option<Call> + Send + Sync>, store: Store) {
    #[derive(Default)]
    struct Progress {
        sent: u64,
        waiting: bool,
        failed: bool,
    }
    let call = memo(call);
    let progress = StoredValue::new(Progress::default());
    let store = std::rc::Rc::new(store);
    let mut before = None;
    effect(move || {
        let (now, tick) = ((call.get(), app().edits.get()), app().tick.get());
        let mut state = progress.write_value();
        let due = (state.failed || pace.is_due(tick)) && !state.waiting && !app().is_away();
        if before.as_ref() == Some(&now) && !due {
            return;
        }
        *state = Progress { sent: state.sent + 1, waiting: now.0.is_some(), ..*state };
        let (number, store) = (state.sent, store.clone());
        let done = move |answer| {
            if progress.try_with_value(|progress| progress.sent) != Some(number) {
                return;
            }
            let failure = store(answer).err();
            let failed_before = progress.with_value(|progress| progress.failed);
            progress.set_value(Progress {
                sent: number,
                waiting: false,
                failed: failure.is_some(),
            });
            // Silence and a lost session have their own messages.
            let worth_telling = |it: &Failure| !failed_before && !matches!(it.status, 0 | 401);
            if let Some(failure) = failure.filter(worth_telling) {
                super::toast::error("Some figures could not be loaded", &failure.detail);
            }
        };
        if let Some(call) = now.0.clone() {
            call.send(Box::new(done));
        }
        before = Some(now);
    });
}
