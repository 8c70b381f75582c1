//! The call that each proxy repeats.

use std::{net::SocketAddr, time::Duration};

use axum::{
    body::{Body, Bytes},
    extract::{ConnectInfo, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use penstock_engine::rules::{MAX_RULES, check_name};
use penstock_protocol::sync::{HOLD_MILLIS, Lookup, Reply, Report, Revision, Seen};
use tokio::time::{Instant, timeout_at};

use super::{
    Error, Result,
    auth::{Proxy, log_refused_proxy},
    extract::{Raw, at_most, from_json},
};
use crate::{
    access::Caller,
    rulebook::Edition,
    server::{App, blocking, now_ms},
    traffic::ProxyId,
};

/// Enough for every counter of the most rules that a file may have.
const MAX_REPORT_BYTES: usize = 4 << 20;
/// Reading a larger report on an async thread would hold up quota calls.
const QUICK_BYTES: usize = 128 << 10;
const MAX_KEYS: usize = 5_000;
const MAX_LABEL_BYTES: usize = 256;
const MAX_REASON_BYTES: usize = 2_000;

/// What a proxy says it has.
struct Position {
    id: ProxyId,
    seen: Seen,
    /// The revision in force and the one refused.
    revisions: [Option<Revision>; 2],
}

pub async fn sync(
    Proxy(caller): Proxy,
    State(app): State<App>,
    ConnectInfo(from): ConnectInfo<SocketAddr>,
    body: Result<Raw<MAX_REPORT_BYTES>>,
) -> Result<Response> {
    let reply = async { answer(&app, &caller, body?.0).await };
    reply.await.inspect_err(|error| log_refused_proxy(&app.core, from.ip(), error))
}

async fn answer(app: &App, caller: &Caller, body: Bytes) -> Result<Response> {
    let deadline = Instant::now() + Duration::from_millis(HOLD_MILLIS);
    let is_large = body.len() > QUICK_BYTES;
    let read = move || from_json::<Report>(&body);
    let mut report = if is_large { blocking(read).await } else { read() }?;
    check(&mut report)?;
    if let Some(own) = caller.token.group.as_ref().filter(|own| **own != report.group) {
        let detail = format!("this token is for the group {own}, not {}", report.group);
        return Err(Error::new(StatusCode::FORBIDDEN, detail).at("group"));
    }

    let refused = report.rejected.as_ref().map(|rejection| rejection.revision.clone());
    let proxy = Position {
        id: ProxyId { group: report.group.clone(), boot: report.boot.clone() },
        seen: report.seen,
        revisions: [report.revision.clone(), refused],
    };
    app.lookups.answer(&proxy.id, &report.balances);
    let receipt = app.traffic.record(report).await;
    let receipt = receipt.map_err(|full| Error::new(StatusCode::SERVICE_UNAVAILABLE, full))?;

    let lookups = hold(app, &proxy, deadline).await;
    let (edition, news) = (app.rules.current(), app.bans.news(&proxy.seen, now_ms()));
    let reply = Reply {
        run: app.run,
        secret: app.db.secret,
        revision: edition.saved_revision().cloned(),
        rules: None,
        bans_version: news.bans_version,
        bans: None,
        last_reset: news.last_reset,
        resets: news.resets,
        lookups,
        proxies: receipt.proxies,
        key_budget: receipt.key_budget,
        loads: app.loads.lock().current(now_ms()),
    };
    let rules = proxy.lacks(&edition).then(|| edition.json_for(&proxy.id.group));
    Ok(respond(&reply, [(r#""rules":"#, rules), (r#""bans":"#, news.bans)]))
}

/// Waits until there is something to tell, and returns the lookups among it.
async fn hold(app: &App, proxy: &Position, deadline: Instant) -> Vec<Lookup> {
    let mut changes = app.changes.subscribe();
    loop {
        let is_stopping = *changes.borrow_and_update();
        let lookups = app.lookups.take_for(&proxy.id);
        let has_news = proxy.seen.run != Some(app.run)
            || proxy.lacks(&app.rules.current())
            || app.bans.has_news(&proxy.seen)
            || !lookups.is_empty();
        if has_news || is_stopping || timeout_at(deadline, changes.changed()).await.is_err() {
            return lookups;
        }
    }
}

impl Position {
    fn lacks(&self, edition: &Edition) -> bool {
        let has = |revision| self.revisions.iter().flatten().any(|own| own == revision);
        edition.saved_revision().is_some_and(|newest| !has(newest))
    }
}

/// The large fields are JSON already, and a thousand replies share one copy of each.
fn respond(reply: &Reply, shared: [(&'static str, Option<Bytes>); 2]) -> Response {
    let rest = Bytes::from(serde_json::to_vec(reply).expect("a reply is plain data"));
    let mut pieces = vec![Bytes::from("{")];
    for (name, json) in shared {
        pieces.extend(json.into_iter().flat_map(|json| [name.into(), json, ",".into()]));
    }
    pieces.push(rest.slice(1..));
    let length = pieces.iter().map(Bytes::len).sum::<usize>().to_string();
    let headers = [(header::CONTENT_TYPE, "application/json"), (header::CONTENT_LENGTH, &length)];
    let pieces = futures_util::stream::iter(pieces.into_iter().map(Ok::<_, !>));
    (headers, Body::from_stream(pieces)).into_response()
}

/// Names become metric labels, so a bad one is refused. Text that is only shown is cut short.
fn check(report: &mut Report) -> Result<()> {
    if report.boot.is_empty() {
        return Err(Error::invalid("boot", "is required"));
    }
    at_most("boot", &report.boot, 64)?;
    check_name(&report.group).map_err(|message| Error::invalid("group", message))?;
    check_rules("decisions", report.decisions.keys())?;
    check_rules("keys", report.keys.keys())?;
    check_rules("adaptive", report.adaptive.keys())?;
    if report.keys.values().map(Vec::len).sum::<usize>() > MAX_KEYS {
        return Err(Error::invalid("keys", format!("may hold at most {MAX_KEYS} entries")));
    }

    let (refused, reason) =
        report.rejected.as_mut().map(|it| (&mut it.revision, &mut it.reason)).unzip();
    let labels = [&mut report.node, &mut report.version]
        .into_iter()
        .chain(report.revision.iter_mut().chain(refused).map(|revision| &mut revision.database))
        .chain(report.keys.values_mut().flatten().map(|key| &mut key.label))
        .chain(report.adaptive.values_mut().map(|status| &mut status.reason));
    labels.for_each(|label| shorten(label, MAX_LABEL_BYTES));
    reason.into_iter().for_each(|reason| shorten(reason, MAX_REASON_BYTES));
    Ok(())
}

fn check_rules<'a>(
    field: &str,
    mut names: impl ExactSizeIterator<Item = &'a String>,
) -> Result<()> {
    // Rules that have just been replaced are still reported.
    if names.len() > 2 * MAX_RULES {
        return Err(Error::invalid(field, format!("may name at most {} rules", 2 * MAX_RULES)));
    }
    names.try_for_each(|name| check_name(name)).map_err(|message| Error::invalid(field, message))
}

fn shorten(text: &mut String, bytes: usize) {
    if text.len() > bytes {
        *text = format!("{}…", &text[..text.floor_char_boundary(bytes)]);
    }
}
