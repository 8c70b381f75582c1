//! Acting on one key. A key may be a secret, so it always travels in the body.

use std::{collections::HashMap, sync::Arc};

use axum::{Json, extract::State};
use penstock_engine::{key::hash_of, policy::quota_of};
use penstock_protocol::{
    Fingerprint,
    api::{Ban, Key, KeyBalance, KeyRef, KeyState, NewBan, Proxy},
    rules::{Limit, Rule, Scope, Span},
    sync::{Balance, Target},
};

use super::{
    Error, Result,
    auth::{Editor, Viewer},
    extract::{Body, at_most},
};
use crate::{
    access::Caller,
    rulebook::Edition,
    server::{App, now_ms},
    traffic::{DAY, ProxyId, SECOND},
};

const MAX_BAN_MS: u64 = 366 * DAY;
const MAX_REASON: usize = 500;

/// What a key has left. For a proxy rule this asks every live proxy, and waits for them.
#[utoipa::path(post, path = "/keys/lookup", tag = "keys", security(("viewer" = [])),
    request_body = KeyRef, responses((status = 200, body = KeyState)))]
pub async fn look_up_key(
    _: Viewer,
    State(app): State<App>,
    Body(wanted): Body<KeyRef>,
) -> Result<Json<KeyState>> {
    let edition = app.rules.current();
    let mut key = resolve(&app, &edition, wanted).await?;
    edition.present(&mut key);
    let (balances, unanswered) = match edition.rule(&key.rule) {
        Some(rule) if rule.effective_scope() == Scope::Fleet => {
            match app.quota_for(&edition, rule, key.fingerprint).await {
                Some(quota) => {
                    (vec![shown(app.core.quota.balance(&quota, key.fingerprint).await?)], 0)
                }
                None => (Vec::new(), 0),
            }
        }
        rule => ask_proxies(&app, rule, &key).await,
    };
    let ban = app.bans.get(&key, now_ms()).map(|ban| Ban { key: key.clone(), ..ban });
    Ok(Json(KeyState { ban, key, balances, unanswered }))
}

/// Give a key its full allowance again, and lift a ban under the rule's own `ban`.
#[utoipa::path(post, path = "/keys/reset", tag = "keys", security(("editor" = [])),
    request_body = KeyRef, responses((status = 200, body = Key)))]
pub async fn reset_key(
    Editor(caller): Editor,
    State(app): State<App>,
    Body(wanted): Body<KeyRef>,
) -> Result<Json<Key>> {
    let edition = app.rules.current();
    let mut key = resolve(&app, &edition, wanted).await?;
    reset(&app, &edition, key.clone(), caller).await?;
    edition.present(&mut key);
    Ok(Json(key))
}

/// Refuse a key under one rule for a time, on every proxy, including those that start later.
#[utoipa::path(post, path = "/keys/ban", tag = "keys", security(("editor" = [])),
    request_body = NewBan, responses((status = 200, body = Ban)))]
pub async fn ban_key(
    Editor(caller): Editor,
    State(app): State<App>,
    Body(new): Body<NewBan>,
) -> Result<Json<Ban>> {
    let NewBan { rule, key, fingerprint, duration_ms, reason } = new;
    if !(SECOND..=MAX_BAN_MS).contains(&duration_ms) {
        return Err(Error::invalid("duration_ms", "must be from a second to a year"));
    }
    at_most("reason", &reason, MAX_REASON)?;
    let edition = app.rules.current();
    let key = resolve(&app, &edition, KeyRef { rule, key, fingerprint }).await?;
    let colon = if reason.is_empty() { "" } else { ": " };
    let detail = format!(" for {}{colon}{reason}", Span::from_millis(duration_ms));
    let (created_ms, author) = (now_ms(), caller.token.name.clone());
    let ban = Ban { key, created_ms, until_ms: created_ms + duration_ms, author, reason };
    let mut ban = app.blocking(move |app| app.bans.ban(ban.clone(), &detail).map(|()| ban)).await?;
    edition.present(&mut ban.key);
    Ok(Json(ban))
}

/// Lift a key's ban. Under a rule with its own `ban`, this also resets the key.
#[utoipa::path(post, path = "/keys/unban", tag = "keys", security(("editor" = [])),
    request_body = KeyRef, responses((status = 200, body = Key)))]
pub async fn unban_key(
    Editor(caller): Editor,
    State(app): State<App>,
    Body(wanted): Body<KeyRef>,
) -> Result<Json<Key>> {
    let edition = app.rules.current();
    let key = resolve(&app, &edition, wanted).await?;
    if edition.rule(&key.rule).is_some_and(|rule| rule.ban.is_some()) {
        reset(&app, &edition, key.clone(), caller.clone()).await?;
    } else if app.bans.get(&key, now_ms()).is_none() {
        return Err(Error::not_found(format!("this key is not banned under {}", key.rule)));
    }
    let unban = move |app: &App| app.bans.unban(&key, caller.acting()).map(|()| key);
    let mut key = app.blocking(unban).await?;
    edition.present(&mut key);
    Ok(Json(key))
}

/// The bans in force that were made through this API, newest first.
#[utoipa::path(get, path = "/bans", tag = "keys", security(("viewer" = [])),
    responses((status = 200, body = Vec<Ban>)))]
pub async fn list_bans(_: Viewer, State(app): State<App>) -> Json<Vec<Ban>> {
    let (mut bans, edition) = (app.bans.list(now_ms()), app.rules.current());
    bans.iter_mut().for_each(|ban| edition.present(&mut ban.key));
    Json(bans)
}

/// A fingerprint also works under an inline rule, or a removed one that still has a ban.
async fn resolve(app: &App, edition: &Edition, wanted: KeyRef) -> Result<Key> {
    let KeyRef { rule, key: values, fingerprint } = wanted;
    let unknown =
        |rule: &str| Error::not_found(format!("there is no saved rule {rule:.64}")).at("rule");
    let (fingerprint, hint) = match (fingerprint, edition.rule(&rule)) {
        (_, Some(rule)) => fingerprint_of(app, edition, rule, &values, fingerprint)?,
        (Some(fingerprint), None) if values.is_empty() => (fingerprint, String::new()),
        (_, None) => return Err(unknown(&rule)),
    };
    // Proxies give a key the same label as its values do, unless the rule shows keys in full.
    let label = if hint.is_empty() || edition.rule(&rule).is_some_and(|rule| rule.show_keys) {
        app.traffic.label(&rule, fingerprint).await?.unwrap_or(hint)
    } else {
        hint
    };
    let key = Key { rule: rule.clone(), fingerprint, label };
    let is_inline = edition.saved_revision().is_none()
        && app.traffic.with(move |ledger, _| ledger.knows_rule(&rule)).await;
    match app.bans.get(&key, now_ms()) {
        Some(ban) if key.label.is_empty() => Ok(ban.key),
        None if !is_inline && edition.rule(&key.rule).is_none() => Err(unknown(&key.rule)),
        _ => Ok(key),
    }
}

/// The fingerprint of a key named either way, and its label if the values tell it.
pub(super) fn fingerprint_of(
    app: &App,
    edition: &Edition,
    rule: &Rule,
    values: &[String],
    fingerprint: Option<Fingerprint>,
) -> Result<(Fingerprint, String)> {
    match fingerprint {
        Some(fingerprint) if values.is_empty() => Ok((fingerprint, String::new())),
        Some(_) => Err(Error::invalid("key", "give the key or its fingerprint, not both")),
        None => {
            let hashed = hash_of(&rule.key, &edition.file.settings, values);
            let (hash, label) = hashed.map_err(|error| Error::invalid("key", error))?;
            Ok((hash.seal(app.db.secret), label))
        }
    }
}

/// Proxies hear of a fleet rule's reset too, so that they drop a refusal that they remember.
async fn reset(app: &App, edition: &Edition, key: Key, caller: Arc<Caller>) -> Result<()> {
    if let Some(rule) = edition.rule(&key.rule).filter(|rule| rule.effective_scope() == Scope::Fleet)
        // All of a rule's limits share one bucket, so any of them names it.
        && let Some(quota) = quota_of(rule, Limit::Count(0), None)
    {
        app.core.quota.reset(&quota, key.fingerprint).await?;
    }
    Ok(app.blocking(move |app| app.bans.reset(&key, caller.acting())).await?)
}

/// The balances, emptiest first, and how many proxies gave none.
async fn ask_proxies(app: &App, rule: Option<&Rule>, key: &Key) -> (Vec<KeyBalance>, u32) {
    let listed = app.traffic.with(|ledger, now_ms| ledger.proxies(None, now_ms)).await;
    let nodes: HashMap<_, _> = listed
        .into_iter()
        .filter(|proxy| !proxy.stale && rule.is_none_or(|rule| rule.applies_to(&proxy.group)))
        .map(|Proxy { id, group, node, .. }| (ProxyId { group, boot: id }, node))
        .collect();
    let target = Target { rule: key.rule.clone(), key: key.fingerprint };
    let answers = app.lookups.ask(target, nodes.keys().cloned().collect()).await;
    let unanswered = (nodes.len() - answers.len()) as u32;
    let describe = |(id, balance): (ProxyId, Balance)| KeyBalance {
        node: nodes.get(&id).cloned(),
        proxy: Some(id.boot),
        ..shown(balance)
    };
    let mut balances: Vec<_> = answers.into_iter().map(describe).collect();
    balances.sort_by(|a, b| (a.remaining, &a.node).cmp(&(b.remaining, &b.node)));
    (balances, unanswered)
}

fn shown(Balance { capacity, remaining, full_in_ms, banned_for_ms, .. }: Balance) -> KeyBalance {
    KeyBalance { proxy: None, node: None, capacity, remaining, full_in_ms, banned_for_ms }
}
