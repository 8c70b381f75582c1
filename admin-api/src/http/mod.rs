//! The routes. `penstock_protocol::api` has their table.

mod admin;
mod auth;
mod charts;
mod editing;
mod error;
mod extract;
mod history;
mod keys;
pub mod openapi;
mod proxies;
mod rules;
mod session;
mod site;
mod sync;
mod take;

use std::time::Duration;

use axum::{
    Router,
    extract::State,
    http::{HeaderValue, StatusCode, header},
    middleware::map_response,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use penstock_protocol::api::BASE;
use tower_http::{
    CompressionLevel,
    compression::{
        CompressionLayer, Predicate,
        predicate::{NotForContentType, SizeAbove},
    },
    timeout::RequestBodyTimeoutLayer,
};
use utoipa::OpenApi;
use utoipa_axum::{router::OpenApiRouter, routes};

use self::{
    auth::{Proxy, Viewer},
    error::{Error, Result},
    extract::Raw,
};
use crate::{
    metrics::{self, Snapshot},
    quota::MAX_CALL_BYTES,
    server::{App, Core, blocking},
};

/// The dashboard loads nothing from elsewhere, runs no inline script, and cannot be framed.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; \
    style-src 'self'; style-src-attr 'unsafe-inline'; img-src 'self' data:; connect-src 'self'; \
    base-uri 'none'; form-action 'self'; frame-ancestors 'none'";

const BODY_PATIENCE: Duration = Duration::from_secs(30);

fn api() -> OpenApiRouter<App> {
    OpenApiRouter::with_openapi(openapi::Frame::openapi())
        .routes(routes!(session::get_session, session::sign_in, session::sign_out))
        .routes(routes!(rules::get_rules, rules::put_rules))
        .routes(routes!(rules::get_rule, rules::put_rule, rules::patch_rule, rules::delete_rule))
        .routes(routes!(rules::explain_request))
        .routes(routes!(history::list_history))
        .routes(routes!(history::get_revision))
        .routes(routes!(history::roll_back))
        .routes(routes!(history::list_audit))
        .routes(routes!(charts::get_series))
        .routes(routes!(charts::get_activity))
        .routes(routes!(charts::get_adaptive_series))
        .routes(routes!(charts::top_keys))
        .routes(routes!(keys::look_up_key))
        .routes(routes!(keys::reset_key))
        .routes(routes!(keys::ban_key))
        .routes(routes!(keys::unban_key))
        .routes(routes!(keys::list_bans))
        .routes(routes!(take::take))
        .routes(routes!(proxies::list_proxies))
        .routes(routes!(proxies::list_adaptive))
        .routes(routes!(proxies::list_loads))
        .routes(routes!(proxies::push_load))
        .routes(routes!(admin::list_tokens, admin::create_token))
        .routes(routes!(admin::revoke_token))
        .routes(routes!(admin::get_backup))
        .routes(routes!(openapi::get_openapi))
        .routes(routes!(openapi::get_rule_schema))
}

pub fn router(app: App) -> Router {
    let worth_packing = SizeAbove::new(4_096).and(NotForContentType::const_new("application/vnd."));
    let packing = CompressionLayer::new().quality(CompressionLevel::Fastest);
    Router::new()
        .nest(BASE, api().into())
        .route("/metrics", get(all_metrics))
        .layer(packing.compress_when(worth_packing))
        .route(penstock_protocol::sync::PATH, post(sync::sync))
        // A failing database or Redis leaves the server able to sync, so it stays in service.
        .route("/readyz", get("ready\n"))
        .route("/filter.wasm", get(site::filter))
        .route("/filter.wasm.sha256", get(site::filter_sha256))
        .fallback(site::dashboard)
        .layer(RequestBodyTimeoutLayer::new(BODY_PATIENCE))
        .layer(map_response(finish))
        .with_state(app.clone())
        .merge(hot().with_state(app.core.clone()))
}

/// For `--quota-only`.
pub fn replica(core: Core) -> Router {
    let absent = async || Error::not_found("this replica answers only quota calls");
    Router::new()
        .route("/metrics", get(replica_metrics))
        .route("/readyz", get(replica_readiness))
        .fallback(absent)
        .layer(map_response(finish))
        .merge(hot())
        .with_state(core)
}

/// Requests wait for quota calls, so these routes have no layers.
fn hot() -> Router<Core> {
    let wrong_method = || error::as_problem(StatusCode::METHOD_NOT_ALLOWED.into_response());
    Router::new()
        .route(penstock_protocol::quota::PATH, post(quota_call))
        .route("/healthz", get("ok\n"))
        .method_not_allowed_fallback(wrong_method)
}

async fn quota_call(
    _: Proxy,
    State(core): State<Core>,
    Raw(call): Raw<MAX_CALL_BYTES>,
) -> Result<Response> {
    let reply = core.quota.answer(&call).await;
    let reply = reply.map_err(|bad| Error::new(StatusCode::BAD_REQUEST, bad))?;
    Ok(([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))], reply)
        .into_response())
}

async fn replica_readiness(State(core): State<Core>) -> Result<&'static str> {
    core.quota.readiness().map_err(|why| Error::new(StatusCode::SERVICE_UNAVAILABLE, why))?;
    Ok("ready\n")
}

async fn all_metrics(_: Viewer, State(app): State<App>) -> Result<Response> {
    metrics_page(app.core.clone(), Some(Snapshot::take(&app).await)).await
}

async fn replica_metrics(_: Viewer, State(core): State<Core>) -> Result<Response> {
    metrics_page(core, None).await
}

async fn metrics_page(core: Core, snapshot: Option<Snapshot>) -> Result<Response> {
    let text = blocking(move || metrics::render(&core.quota, snapshot)).await;
    let text = text.map_err(|error| Error::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], text).into_response())
}

async fn finish(response: Response) -> Response {
    let mut response = error::as_problem(response).await;
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
