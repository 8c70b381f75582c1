use axum::{
    Json,
    extract::State,
    http::{HeaderMap, HeaderName, StatusCode, header, request::Parts},
    response::IntoResponse,
};
use penstock_protocol::api::{Role, Session, SignIn};

use super::{Error, Result, auth, extract::Body};
use crate::{
    access::{Caller, SESSION_MS},
    server::{App, now_ms},
};

const PEOPLE: [Role; 3] = [Role::Viewer, Role::Editor, Role::Admin];

/// Who is calling, and how the rules, the database and the proxies stand.
///
/// Without a token or a session the answer is `null`.
#[utoipa::path(get, path = "/session", tag = "access", security((), ("viewer" = [])),
    responses((status = 200, body = Option<Session>)))]
pub async fn get_session(State(app): State<App>, parts: Parts) -> Result<Json<Option<Session>>> {
    let Some(caller) = auth::identify(&parts, &app.core)? else { return Ok(Json(None)) };
    let caller = auth::require(Some(caller), &PEOPLE)?;
    Ok(Json(Some(describe(&app, &caller).await)))
}

/// Exchange a token for a session cookie.
#[utoipa::path(post, path = "/session", tag = "access", request_body = SignIn,
    responses((status = 200, body = Session)))]
pub async fn sign_in(
    State(app): State<App>,
    parts: Parts,
    Body(SignIn { token }): Body<SignIn>,
) -> Result<impl IntoResponse> {
    refuse_other_sites(&parts.headers)?;
    let (access, token) = (&app.core.access, token.trim());
    let caller = match access.by_link(token, now_ms()) {
        Some(caller) => caller,
        None => access.by_token(token, auth::peer(&parts), now_ms())?,
    };
    let caller = auth::require(Some(caller), &PEOPLE)?;
    let session = describe(&app, &caller).await;
    let secret = app.blocking(move |app| app.core.access.sign_in(&app.db, &caller, now_ms())).await;
    Ok((cookie(&app, &parts.headers, &secret, SESSION_MS), Json(session)))
}

/// End the session.
#[utoipa::path(delete, path = "/session", tag = "access", responses((status = 204)))]
pub async fn sign_out(State(app): State<App>, headers: HeaderMap) -> Result<impl IntoResponse> {
    refuse_other_sites(&headers)?;
    let removal = cookie(&app, &headers, "", 0);
    let end = move |app: &App| {
        auth::sessions(&headers).try_for_each(|secret| app.core.access.sign_out(&app.db, secret))
    };
    app.blocking(end).await?;
    Ok((StatusCode::NO_CONTENT, removal))
}

async fn describe(app: &App, caller: &Caller) -> Session {
    let edition = app.rules.current();
    let newest = edition.saved_revision().cloned();
    let mut rules_file = app.rules.watched();
    if let Some(file) = rules_file.as_mut().filter(|_| !caller.token.role.can_edit()) {
        file.problems.clear();
    }
    Session {
        name: caller.token.name.clone(),
        role: caller.token.role,
        version: env!("CARGO_PKG_VERSION").to_owned(),
        now_ms: now_ms(),
        revision: edition.revision.clone(),
        rules_file,
        storage_error: app.db.last_error(),
        fleet: app.traffic.with(move |ledger, now_ms| ledger.health(newest.as_ref(), now_ms)).await,
    }
}

/// These two routes take no cookie on trust, but another site could use them to swap the session.
fn refuse_other_sites(headers: &HeaderMap) -> Result<()> {
    match headers.get("sec-fetch-site") {
        Some(site) if site != "same-origin" => {
            Err(Error::new(StatusCode::FORBIDDEN, "only the dashboard itself can sign in or out"))
        }
        _ => Ok(()),
    }
}

/// Without a `Path`, the browser ties the cookie to the API's folder under whatever prefix it sees.
fn cookie(app: &App, headers: &HeaderMap, secret: &str, life_ms: u64) -> [(HeaderName, String); 1] {
    let from_https =
        headers.get(header::ORIGIN).is_some_and(|it| it.as_bytes().starts_with(b"https:"));
    let secure = if app.core.tls || from_https { "; Secure" } else { "" };
    let (prefix, id, seconds) = (auth::COOKIE_PREFIX, &app.db.id, life_ms / 1_000);
    let cookie =
        format!("{prefix}{id}={secret}; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}");
    [(header::SET_COOKIE, cookie)]
}
