//! Word of what an action did. After an edit, it shows the revision reaching each proxy.

use leptos::prelude::*;
use penstock_protocol::{
    api::{Failure, Proxy},
    sync::Revision,
};

use super::{
    api, app,
    poll::{Pace, repeat},
};
use crate::{kit::*, model::format::counted};

/// How long good news stays. Bad news stays until it is dismissed.
const SECONDS_SHOWN: u64 = 6;
const PROXIES_SHOWN: usize = 5;

#[derive(Clone)]
pub struct Toast {
    level: Level,
    headline: String,
    detail: String,
    /// The revision to follow, and the live proxies as last seen.
    rollout: Option<(Revision, Vec<Proxy>)>,
    seconds_settled: u64,
}

fn show(level: Level, headline: &str, detail: &str, rollout: Option<(Revision, Vec<Proxy>)>) {
    let (headline, detail) = (headline.to_owned(), detail.to_owned());
    app().toast.set(Some(Toast { level, headline, detail, rollout, seconds_settled: 0 }));
}

pub fn done(headline: &str) {
    show(Level::Done, headline, "", None);
}

pub fn error(headline: &str, detail: &str) {
    show(Level::Error, headline, detail, None);
}

/// A change that got no answer may have been made all the same.
pub fn refused(failure: &Failure) {
    let is_unanswered = failure.status == 0;
    error(
        if is_unanswered { "The change may not have been made" } else { "Nothing was changed" },
        &failure.detail,
    );
}

pub fn saved(headline: &str, revision: Revision) {
    show(Level::Info, headline, "Sending it to the proxies…", Some((revision, Vec::new())));
}

impl Toast {
    fn follow(&mut self, mut proxies: Vec<Proxy>) {
        let Some((revision, shown)) = &mut self.rollout else { return };
        proxies.retain(|proxy| !proxy.stale);
        let (reached, mut waiting): (Vec<_>, Vec<_>) =
            proxies.into_iter().partition(|proxy| has_reached(proxy, revision));
        let all = counted(reached.len() + waiting.len(), "proxy", "proxies");
        (self.level, self.detail) = match (reached.len(), waiting.len()) {
            (0, 0) => (Level::Done, "No proxy is reporting. Each gets it when it does.".to_owned()),
            (count, 0) => (Level::Done, format!("In force on {count} of {all}.")),
            (count, _) => (Level::Info, format!("In force on {count} of {all}…")),
        };
        if let Some(reason) = waiting.iter().find_map(|proxy| refusal(proxy, revision)) {
            (self.level, self.detail) = (Level::Error, format!("A proxy refused it: {reason}"));
        }
        waiting.extend(reached);
        waiting.truncate(PROXIES_SHOWN);
        *shown = waiting;
    }
}

fn has_reached(proxy: &Proxy, revision: &Revision) -> bool {
    let applied = proxy.revision.as_ref();
    applied.is_some_and(|own| own.database == revision.database && own.number >= revision.number)
}

fn refusal<'a>(proxy: &'a Proxy, revision: &Revision) -> Option<&'a str> {
    proxy.rejected.as_ref().filter(|it| it.revision == *revision).map(|it| &*it.reason)
}

pub fn view() -> AnyView {
    let toast = app().toast;
    let is_spreading = |toast: &Toast| toast.rollout.is_some() && toast.level == Level::Info;
    let call =
        move || toast.read().as_ref().is_some_and(is_spreading).then(|| api::get("/proxies"));
    let store = move |answer: Result<api::Answer, _>| {
        let proxies = answer?.read()?;
        toast.update(|toast| _ = toast.as_mut().map(|toast| toast.follow(proxies)));
        Ok(())
    };
    repeat(Pace::Always, Box::new(call), Box::new(store));
    effect(move || {
        app().tick.track();
        toast.maybe_update(|toast| {
            let expired = toast.take_if(|toast| {
                toast.seconds_settled += u64::from(toast.level == Level::Done);
                toast.seconds_settled > SECONDS_SHOWN
            });
            expired.is_some()
        });
    });
    announced("toasts", live(move || toast.get().map_or_else(nothing, draw)))
}

fn draw(toast: Toast) -> AnyView {
    let proxy_line = |revision: &Revision, proxy: &Proxy| {
        let (tone, state) = match (has_reached(proxy, revision), refusal(proxy, revision)) {
            (true, _) => ("teal", "in force"),
            (false, Some(_)) => ("red", "refused"),
            (false, None) => ("grey", "waiting"),
        };
        div("row tight small", [dot(tone), clipped("grow", &proxy.node), text("muted", state)])
    };
    let proxies = toast.rollout.iter().flat_map(|(revision, proxies)| {
        proxies.iter().map(move |proxy| proxy_line(revision, proxy))
    });
    let dismiss = icon_button(Icon::Close, "Dismiss").on(|| app().toast.set(None));
    let message = notice(toast.level, &toast.headline, &toast.detail, vec![dismiss]);
    div("toast", [message, div("rollout", proxies.collect::<Vec<_>>())])
}
