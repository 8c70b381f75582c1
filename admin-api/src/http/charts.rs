use axum::{Json, extract::State};
use penstock_protocol::{
    api::{Activity, AdaptivePoint, KeysQuery, RangeQuery, Series, TopKeys},
    rules::Scope,
    sync::Counts,
};

use super::{Error, Result, auth::Viewer, extract::Query};
use crate::{
    db,
    server::{App, now_ms},
    traffic::{Filter, Ledger, MAX_RANGE_MS, MINUTE, SECOND, Window},
};

/// Requests, or one rule's decisions, over time.
#[utoipa::path(get, path = "/series", tag = "traffic", security(("viewer" = [])),
    params(RangeQuery), responses((status = 200, body = Series<Counts>)))]
pub async fn get_series(
    _: Viewer,
    State(app): State<App>,
    Query(query): Query<RangeQuery>,
) -> Result<Json<Series<Counts>>> {
    series(&app, query, Ledger::series).await
}

/// An adaptive rule's limit and signals over time.
#[utoipa::path(get, path = "/adaptive/series", tag = "adaptive", security(("viewer" = [])),
    params(RangeQuery), responses((status = 200, body = Series<AdaptivePoint>)))]
pub async fn get_adaptive_series(
    _: Viewer,
    State(app): State<App>,
    Query(query): Query<RangeQuery>,
) -> Result<Json<Series<AdaptivePoint>>> {
    if query.rule.is_none() {
        return Err(Error::invalid("rule", "name the adaptive rule"));
    }
    series(&app, query, Ledger::adaptive_series).await
}

/// Each rule's counts, sparkline and last match.
#[utoipa::path(get, path = "/activity", tag = "traffic", security(("viewer" = [])),
    params(RangeQuery), responses((status = 200, body = Activity)))]
pub async fn get_activity(
    _: Viewer,
    State(app): State<App>,
    Query(query): Query<RangeQuery>,
) -> Result<Json<Activity>> {
    let (filter, window) = plan(query, 20, 120)?;
    let edition = app.rules.current();
    let mut rules = app.traffic.with(move |ledger, _| ledger.activity(&filter, &window)).await;
    // A removed rule is of interest only while the range shows its decisions.
    let is_inline = edition.saved_revision().is_none();
    rules
        .retain(|rule| is_inline || !rule.matched.is_empty() || edition.rule(&rule.name).is_some());
    Ok(Json(Activity { start_ms: window.start_ms, step_ms: window.step_ms, rules }))
}

/// The heaviest or most refused keys.
#[utoipa::path(get, path = "/keys", tag = "keys", security(("viewer" = [])),
    params(KeysQuery), responses((status = 200, body = TopKeys)))]
pub async fn top_keys(
    _: Viewer,
    State(app): State<App>,
    Query(query): Query<KeysQuery>,
) -> Result<Json<TopKeys>> {
    let KeysQuery { range_ms, rule, group, order, limit } = query;
    let (range_ms, ranking) = (range(range_ms)?, (order, limit.unwrap_or(20).min(500) as usize));
    let edition = app.rules.current();
    let is_fleet = {
        let edition = edition.clone();
        move |rule: &str| edition.rule(rule).is_some_and(|r| r.scope == Some(Scope::Fleet))
    };
    let mut top = app.traffic.top_keys(Filter { rule, group }, range_ms, ranking, is_fleet).await?;
    for one in &mut top.keys {
        edition.present(&mut one.key);
        one.banned_until_ms = app.bans.get(&one.key, now_ms()).map(|ban| ban.until_ms);
    }
    Ok(Json(top))
}

async fn series<Point: Send + 'static>(
    app: &App,
    query: RangeQuery,
    read: fn(&Ledger, &Filter, &Window) -> Vec<Option<Point>>,
) -> Result<Json<Series<Point>>> {
    let (filter, window) = plan(query, 360, 3_600)?;
    let rule = filter.rule.clone();
    let marks =
        move |app: &App| app.db.read(|db| db::rules::marks(db, window.time(), rule.as_deref()));
    let marks = app.blocking(marks).await?;
    let points = app.traffic.with(move |ledger, _| read(ledger, &filter, &window)).await;
    let Window { start_ms, step_ms, last_step_ms, .. } = window;
    Ok(Json(Series { start_ms, step_ms, last_step_ms, points, marks }))
}

fn plan(query: RangeQuery, usual_points: u32, most_points: u32) -> Result<(Filter, Window)> {
    let RangeQuery { range_ms, end_ms, points, rule, group } = query;
    let points = points.unwrap_or(usual_points).min(most_points);
    Ok((Filter { rule, group }, Window::new(range(range_ms)?, end_ms, points, now_ms())))
}

fn range(range_ms: Option<u64>) -> Result<u64> {
    match range_ms.unwrap_or(5 * MINUTE) {
        range_ms @ SECOND..=MAX_RANGE_MS => Ok(range_ms),
        _ => Err(Error::invalid("range_ms", "must be from a second to 30 days")),
    }
}
