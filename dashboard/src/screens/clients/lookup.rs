//! What one client has left.

use leptos::prelude::*;
use penstock_protocol::api::{Failure, KeyBalance, KeyRef, KeyState};

use super::{actions, rule_choice};
use crate::{
    app::{
        api::{self, Answer},
        app,
        poll::{Pace, repeat},
    },
    kit::*,
    model::format::{client_name, counted, duration, exact, share},
    screens::shared::rule_link,
};

const BALANCES_SHOWN: usize = 8;

/// The address holds the client's fingerprint, never its key, which may be secret.
pub fn panel() -> AnyView {
    let found = RwSignal::new(None::<Result<KeyState, Failure>>);
    let chosen = memo(|| {
        let fingerprint = app().param("client").parse().ok()?;
        Some(KeyRef { rule: app().param("of"), key: Vec::new(), fingerprint: Some(fingerprint) })
    });
    let store = move |answer: Result<Answer, Failure>| {
        let mut state = answer.and_then(|answer| answer.read::<KeyState>());
        // The server knows a label only for a key that it has seen; the typed one is better.
        if let (Ok(new), Some(Ok(old))) = (&mut state, &*found.read_untracked())
            && new.key.fingerprint == old.key.fingerprint
        {
            new.key.label.clone_from(&old.key.label);
        }
        if !matches!(state, Err(Failure { status: 0, .. })) {
            found.set(Some(state));
        }
        Ok(())
    };
    let call = move || chosen.read().as_ref().map(|client| api::post("/keys/lookup", client));
    repeat(Pace::Seconds(2), Box::new(call), Box::new(store));
    // Another client's buttons must not linger while the new one is looked up.
    effect(move || {
        let chosen = chosen.get();
        let shown = untrack(|| Some(actions::reference(&found.get()?.ok()?.key)));
        if shown != chosen {
            found.set(None);
            window().scroll_to_with_x_and_y(0.0, 0.0);
        }
    });
    let result = live(move || match &*found.read() {
        Some(Ok(state)) => standing(state),
        Some(Err(failure)) => {
            div("padded", [notice(Level::Error, "", &failure.detail, Vec::new())])
        }
        None => {
            when(chosen.read().is_some(), || div("card-foot", [text("", "Asking the proxies…")]))
        }
    });
    card("Look up a client", Vec::new(), all([search(found), result]))
}

fn search(found: RwSignal<Option<Result<KeyState, Failure>>>) -> AnyView {
    let (picked, values) = (RwSignal::new(String::new()), RwSignal::new(Vec::<String>::new()));
    let shown = memo(|| app().param("of"));
    effect(move || picked.set(shown.get()));
    let rule = memo(move || {
        let rules = app().rules.get()?;
        let rule = rules.find(&picked.read()).or(rules.file.rules.first())?;
        Some((rule.name.clone(), rule.key.iter().map(ToString::to_string).collect::<Vec<_>>()))
    });
    let submit = move || {
        let Some((rule, parts)) = rule.get_untracked() else { return };
        let mut key: Vec<_> =
            values.read_untracked().iter().map(|value| value.trim().to_owned()).collect();
        key.resize(parts.len(), String::new());
        let name = rule.clone();
        api::post("/keys/lookup", &KeyRef { rule, key, fingerprint: None }).then(
            move |answer: Result<KeyState, _>| {
                if found.is_disposed() {
                    return;
                }
                // After a failure the address names no client, or the last one would come back.
                let key = answer.as_ref().map(|state| &state.key).ok();
                app().set_param("of", &name);
                app().set_param(
                    "client",
                    &key.map(|it| it.fingerprint.to_string()).unwrap_or_default(),
                );
                found.set(Some(answer));
            },
        );
    };
    let choice = live(move || {
        let name = rule.get().map(|(name, _)| name).unwrap_or_default();
        rule_choice(input("Under the rule", &name, move |name| picked.set(name)), None)
    });
    let inputs = live(move || {
        let part = |(index, part): (usize, &String)| {
            let write = move |text| {
                let mut values = values.write();
                let length = values.len().max(index + 1);
                values.resize(length, String::new());
                values[index] = text;
            };
            let name = if part == "ip" { "Client address" } else { part };
            input(name, values.read().get(index).map_or("", String::as_str), write).line()
        };
        let parts = rule.get().map(|(_, parts)| parts);
        let submit = button("Look up").disabled(parts.is_none()).submit();
        all([all(parts.iter().flatten().enumerate().map(part).collect::<Vec<_>>()), submit])
    });
    form("padded lookup", vec![choice, inputs], submit)
}

fn standing(state: &KeyState) -> AnyView {
    let key = &state.key;
    let by_rule = state.balances.iter().map(|balance| balance.banned_for_ms).max().unwrap_or(0);
    let ban_left =
        state.ban.as_ref().map_or(0, |ban| ban.until_ms.saturating_sub(app().now())).max(by_rule);
    let banned = state.ban.is_some() || by_rule > 0;
    let name = [
        clipped("mono client-name", &client_name(key)),
        text("muted", "under"),
        rule_link(&key.rule),
        when(banned, || badge("red", &format!("Banned for {}", duration(ban_left)))),
    ];
    let head = [
        div(
            "grow headline",
            [div("row", name), clipped("mono muted", &format!("Fingerprint {}", key.fingerprint))],
        ),
        actions::adjust(key, ""),
        actions::ban_or_unban(key, banned, ""),
        icon_button(Icon::Close, "Close").on(|| app().set_param("client", "")),
    ];
    let row = |balance: &KeyBalance| {
        let left = format!("{} of {}", exact(balance.remaining), exact(balance.capacity));
        let full =
            if balance.full_in_ms == 0 { "now".to_owned() } else { duration(balance.full_in_ms) };
        let place = balance.node.as_deref().unwrap_or("All proxies");
        vec![
            clipped("", place),
            text("", &left),
            meter("blue", share(balance.remaining, balance.capacity)),
            text("muted", &full),
        ]
    };
    let columns = [
        ("Counted on", ""),
        ("Remaining", ""),
        ("(Share remaining)", "wide"),
        ("Full in", "number"),
    ];
    let mut notes = Vec::new();
    if let Some(more @ 1..) = state.balances.len().checked_sub(BALANCES_SHOWN) {
        notes.push(format!(
            "It has at least as much left on {}.",
            counted(more, "other proxy", "other proxies")
        ));
    }
    if state.unanswered > 0 {
        notes.push(format!(
            "{} did not answer in time.",
            counted(state.unanswered as usize, "proxy", "proxies")
        ));
    } else if state.balances.is_empty() {
        notes.push("No live proxy applies this rule.".to_owned());
    }
    let rows: Vec<_> = state.balances.iter().take(BALANCES_SHOWN).map(row).collect();
    div(
        "found",
        [
            div("padded row", head),
            when(!rows.is_empty(), || table("What it has left", &columns, rows)),
            when(!notes.is_empty(), || div("card-foot", [text("", &notes.join(" "))])),
        ],
    )
}
