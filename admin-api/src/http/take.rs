//! Spending from a fleet rule's bucket, for code outside Envoy.

use axum::{
    Json,
    extract::{Path, State},
    http::StatusCode,
};
use penstock_engine::time::{LONGEST, MILLISECOND};
use penstock_protocol::{
    api::{Key, Spend, SpendAction, SpendRefusal, Spent},
    quota::Take,
    rules::{Algorithm, Cost, MAX_COUNT, Mode, Rule, Scope},
};

use super::{Error, Result, auth::Proxy, extract::Body, keys::fingerprint_of};
use crate::server::{App, now_ms};

const NO_LIMIT: Spent =
    Spent { allowed: true, refusal: None, remaining: None, wait_ms: 0, reset_ms: 0 };

/// Take from, charge or peek at a fleet rule's bucket. A refusal is a 200 too.
#[utoipa::path(post, path = "/rules/{name}/take", tag = "keys", security(("proxy" = [])),
    params(("name" = String, Path)), request_body = Spend, responses((status = 200, body = Spent)))]
pub async fn take(
    Proxy(caller): Proxy,
    State(app): State<App>,
    Path(name): Path<String>,
    Body(spend): Body<Spend>,
) -> Result<Json<Spent>> {
    let edition = app.rules.current();
    let rule = (edition.rule(&name))
        .filter(|rule| caller.token.group.as_ref().is_none_or(|group| rule.applies_to(group)))
        .ok_or_else(|| Error::not_found(format!("there is no saved rule {name:.64}")))?;
    let take = check(rule, &spend)?;
    let (fingerprint, _) = fingerprint_of(&app, &edition, rule, &spend.key, spend.fingerprint)?;
    if rule.mode == Mode::Off {
        return Ok(Json(NO_LIMIT));
    }

    let now_ms = now_ms();
    let ban = app.bans.get(&Key { rule: name, fingerprint, label: String::new() }, now_ms);
    let mut spent = NO_LIMIT;
    // Work that has been done is charged even to a banned key.
    if (ban.is_none() || spend.action == SpendAction::Charge)
        && let Some(quota) = app.quota_for(&edition, rule, fingerprint).await
    {
        spent = app.core.quota.spend(&quota, fingerprint, spend.action, take).await?;
    }
    if let Some(left) = ban.map(|ban| ban.until_ms.saturating_sub(now_ms)) {
        let (wait_ms, reset_ms) = (left.max(spent.wait_ms), left.max(spent.reset_ms));
        let refusal = Some(SpendRefusal::Banned);
        spent = Spent { allowed: false, refusal, remaining: Some(0), wait_ms, reset_ms };
    }
    if rule.mode == Mode::Shadow {
        (spent.allowed, spent.wait_ms) = (true, 0);
    }
    Ok(Json(spent))
}

fn check(rule: &Rule, spend: &Spend) -> Result<Take> {
    let unfit = |why: &str| Error::new(StatusCode::CONFLICT, format!("{} {why}", rule.name));
    if rule.effective_scope() != Scope::Fleet {
        return Err(unfit("is counted inside each Envoy: give it `scope: fleet`"));
    }
    if rule.effective_algorithm() == Algorithm::Concurrency && spend.action != SpendAction::Peek {
        return Err(unfit("counts requests in flight, so it can only be peeked at"));
    }
    let (Cost::Fixed(usual) | Cost::Read { default: usual, .. }) = rule.cost;
    let cost = spend.cost.unwrap_or(usual);
    if cost > MAX_COUNT {
        return Err(Error::invalid("cost", "must be at most 2^53"));
    }
    let max_delay = spend.max_delay_ms.saturating_mul(MILLISECOND).min(LONGEST);
    Ok(Take { cost, max_delay, ..Take::default() })
}
