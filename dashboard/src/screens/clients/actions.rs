//! What can be done to one client. Each asks first, and names the client, since rankings move.

use leptos::prelude::*;
use penstock_protocol::{
    api::{Key, KeyRef, NewBan},
    rules::Mode,
};

use crate::{
    app::{
        api::{self, Call},
        app,
        dialog::{self, Dialog},
        toast,
    },
    kit::*,
    model::format::client_name,
    screens::editor,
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
    let rules = app().rules.get();
    let is_keyed =
        rules.as_ref().and_then(|it| it.find(&key.rule)).is_some_and(|it| !it.key.is_empty());
    all([
        when(app().can_edit_rules.get() && is_keyed, || {
            trigger("Override", key, class, |key| editor::start_override(&key))
        }),
        when(app().can_act.get(), || trigger("Reset", key, class, reset)),
    ])
}

fn trigger(verb: &str, key: &Key, class: Class, open: fn(Key)) -> AnyView {
    let (spoken, key) = (format!("{verb} {}", client_name(key)), key.clone());
    button(verb).class(class).spoken(&spoken).on(move || open(key.clone()))
}

fn ban(key: Key) {
    let name = &key.rule;
    let effect = match untrack(|| app().rule(name)) {
        Some(rule) if rule.mode != Mode::Enforce => {
            format!("{name} is not enforced, so this refuses nothing until it is.")
        }
        Some(rule) if rule.key.is_empty() => {
            format!(
                "{name} does not tell clients apart: everyone's requests that match it will be refused."
            )
        }
        _ => format!("Every proxy will refuse its requests that match {name}."),
    };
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
    let title = format!("{verb} {}?", client_name(&key));
    let act = move || {
        let news = format!("{} {outcome}", client_name(&key));
        let done = move |_| {
            toast::done(&news);
            app().refresh();
        };
        dialog::send(call(&key), Box::new(done));
    };
    let dialog =
        Dialog { title, body, confirm: verb, dangerous: verb == "Ban", act: Box::new(act) };
    dialog.open(vec![(LENGTH, LENGTHS[1].0.to_owned())]);
}
