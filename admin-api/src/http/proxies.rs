use std::collections::BTreeMap;

use axum::{
    Json,
    extract::{Path, State},
    http::StatusCode,
};
use penstock_engine::rules::check_name;
use penstock_protocol::{
    api::{AdaptiveState, Proxy, PushedLoad, RangeQuery},
    sync::Load,
};

use super::{
    Error, Result,
    auth::{Agent, Viewer},
    extract::{Body, Query, at_most},
};
use crate::{
    rulebook::may_quote_secret,
    server::{App, now_ms},
    traffic::Filter,
};

/// The proxies that have reported within the last five minutes.
#[utoipa::path(get, path = "/proxies", tag = "traffic", security(("viewer" = [])),
    responses((status = 200, body = Vec<Proxy>)))]
pub async fn list_proxies(Viewer(caller): Viewer, State(app): State<App>) -> Json<Vec<Proxy>> {
    let edition = app.rules.current();
    let list = app.traffic.with(move |ledger, now| ledger.proxies(edition.saved_revision(), now));
    let mut proxies = list.await;
    if !caller.token.role.can_edit() {
        let rejections = proxies.iter_mut().filter_map(|proxy| proxy.rejected.as_mut());
        for rejection in rejections.filter(|rejection| may_quote_secret(&rejection.reason)) {
            "the reason quotes the rules, so only editors see it".clone_into(&mut rejection.reason);
        }
    }
    Json(proxies)
}

/// Where each adaptive rule stands on each live proxy.
#[utoipa::path(get, path = "/adaptive", tag = "adaptive", security(("viewer" = [])),
    params(("rule" = Option<String>, Query), ("group" = Option<String>, Query)),
    responses((status = 200, body = Vec<AdaptiveState>)))]
pub async fn list_adaptive(
    _: Viewer,
    State(app): State<App>,
    Query(query): Query<RangeQuery>,
) -> Json<Vec<AdaptiveState>> {
    let filter = Filter { rule: query.rule, group: query.group };
    Json(app.traffic.with(move |ledger, now_ms| ledger.adaptive(&filter, now_ms)).await)
}

/// The load of each source that has been pushed to within the last minute.
#[utoipa::path(get, path = "/loads", tag = "adaptive", security(("viewer" = [])),
    responses((status = 200, body = BTreeMap<String, Load>)))]
pub async fn list_loads(_: Viewer, State(app): State<App>) -> Json<BTreeMap<String, Load>> {
    Json(app.loads.lock().current(now_ms()))
}

/// Report one upstream host's load, for adaptive rules with this `source`.
#[utoipa::path(put, path = "/loads/{source}", tag = "adaptive", security(("agent" = [])),
    params(("source" = String, Path)), request_body = PushedLoad, responses((status = 204)))]
pub async fn push_load(
    _: Agent,
    State(app): State<App>,
    Path(source): Path<String>,
    Body(load): Body<PushedLoad>,
) -> Result<StatusCode> {
    check_name(&source).map_err(|message| Error::invalid("source", message))?;
    at_most("host", &load.host, 255)?;
    for (field, share) in [("cpu", load.cpu), ("memory", load.memory)] {
        if share.is_some_and(|share| !(0.0..=1.0).contains(&share)) {
            return Err(Error::invalid(field, "must be a share from 0 to 1: write 85% as 0.85"));
        }
    }
    if load.cpu.or(load.memory).is_none() {
        return Err(Error::invalid("cpu", "give `cpu`, `memory` or both"));
    }
    let pushed = app.loads.lock().push(source, load, now_ms());
    pushed.map_err(|full| Error::new(StatusCode::CONFLICT, full))?;
    Ok(StatusCode::NO_CONTENT)
}
