//! What can be done to one client. Each asks first, and names the client, since rankings move.

use leptos::prelude::*;
use penstock_protocol::api::{Key, KeyRef, NewBan};

use super::label;
use crate::{
    app::{
        api::{self, Call},
        app,
        dialog::{self, Dialog},
        toast,
    },
    kit::*,
    model::route::Screen,
};

const LENGTH: &str = "For how long";
const REASON: &str = "Reason";
const LENGTHS: [(&str, &str); 6] = [
    ("300000", "5 minutes"),
    ("3600000", "1 hour"),
    ("86400000", "1 day"),
    ("604800000", "1 week"),
    ("2592000000", "30 days"),
    ("31536000000", "1 year"),
];

pub fn reference(key: &Key) -> KeyRef {
    KeyRef { rule: key.rule.clone(), key: Vec::new(), fingerprint: Some(key.fingerprint) }
}

pub fn ban_or_unban(key: &Key, banned: bool, class: Class) -> AnyView {
    let (verb, open): (_, fn(Key)) = if banned { ("Unban", unban) } else { ("Ban", ban) };
    when(app().can_act.get(), || trigger(verb, key, class, open))
}

/// Reset, and the way to an override.
pub fn adjust(key: &Key, class: Class) -> AnyView {
    let route = app().route.read().to(Screen::Edit(key.rule.clone()));
    let route = route.with("override", &key.fingerprint.to_string()).with("label", &key.label);
    let keyed = || {
        app()
            .rules
            .read()
            .as_ref()
            .and_then(|it| it.find(&key.rule))
            .is_some_and(|it| !it.key.is_empty())
    };
    let override_it =
        button("Override").class(class).spoken(&format!("Override the limit of {}", label(key)));
    all([
        when(app().can_edit_rules.get() && keyed(), || override_it.to(route.href())),
        when(app().can_act.get(), || trigger("Reset", key, class, reset)),
    ])
}

fn trigger(verb: &str, key: &Key, class: Class, open: fn(Key)) -> AnyView {
    let (spoken, key) = (format!("{verb} {}", label(key)), key.clone());
    button(verb).class(class).spoken(&spoken).on(move || open(key.clone()))
}

fn ban(key: Key) {
    let mut effect = format!("Every proxy will refuse its requests that match {}.", key.rule);
    if untrack(|| app().rule(&key.rule)).is_some_and(|rule| rule.mode != Default::default()) {
        effect = format!("{} is not enforced, so this refuses nothing until it is.", key.rule);
    }
    let body = move || {
        let reason = dialog::question(REASON).placeholder("Optional").line();
        all([para("muted", &effect), dialog::question(LENGTH).select(&LENGTHS), reason])
    };
    let call = |key: &Key| {
        let KeyRef { rule, key, fingerprint } = reference(key);
        let duration_ms = dialog::answer(LENGTH).parse().unwrap_or_default();
        api::post(
            "/keys/ban",
            &NewBan { rule, key, fingerprint, duration_ms, reason: dialog::answer(REASON) },
        )
    };
    ask(("Ban", "is banned"), key, Box::new(body), call);
}

fn unban(key: Key) {
    let effect = format!("It will be held to the usual limit of {} again.", key.rule);
    let call = |key: &Key| api::post("/keys/unban", &reference(key));
    ask(("Unban", "is no longer banned"), key, Box::new(move || para("muted", &effect)), call);
}

fn reset(key: Key) {
    let effect = format!("What it has used under {} is forgotten on every proxy.", key.rule);
    let call = |key: &Key| api::post("/keys/reset", &reference(key));
    ask(("Reset", "has its full allowance"), key, Box::new(move || para("muted", &effect)), call);
}

fn ask(
    (verb, outcome): (&'static str, &'static str),
    key: Key,
    body: Box<dyn Fn() -> AnyView + Send + Sync>,
    call: fn(&Key) -> Call,
) {
    let title = format!("{verb} {}?", label(&key));
    let act = move || {
        let news = format!("{} {outcome}", label(&key));
        call(&key).send(Box::new(move |answer| match answer {
            Ok(_) => {
                dialog::close();
                toast::done(&news);
                app().refresh();
            }
            Err(failure) => dialog::fail(&failure),
        }));
    };
    let dialog =
        Dialog { title, body, confirm: verb, dangerous: verb == "Ban", act: Box::new(act) };
    dialog.open(vec![(LENGTH, LENGTHS[1].0.to_owned())]);
}
