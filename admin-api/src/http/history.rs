use axum::{
    Json,
    extract::{Path, State},
    response::Response,
};
use penstock_engine::rules;
use penstock_protocol::{
    api::{AuditEntry, EditQuery, HistoryDetail, HistoryEntry, PageQuery, Saved},
    rules::RuleFile,
};

use super::{Error, Result, auth::Viewer, editing::Editing, extract::Query};
use crate::{
    db::{self, Page},
    rulebook::hide_secrets,
    server::App,
};

/// Revisions, newest first.
#[utoipa::path(get, path = "/history", tag = "history", security(("viewer" = [])),
    params(PageQuery), responses((status = 200, body = Vec<HistoryEntry>)))]
pub async fn list_history(
    _: Viewer,
    State(app): State<App>,
    Query(query): Query<PageQuery>,
) -> Result<Json<Vec<HistoryEntry>>> {
    Ok(Json(app.blocking(move |app| app.db.read(|db| db::rules::history(db, page(query)))).await?))
}

/// One revision's rules, and how they differ from the revision before.
#[utoipa::path(get, path = "/history/{number}", tag = "history", security(("viewer" = [])),
    params(("number" = u64, Path)), responses((status = 200, body = HistoryDetail)))]
pub async fn get_revision(
    Viewer(caller): Viewer,
    State(app): State<App>,
    Path(number): Path<u64>,
) -> Result<Json<HistoryDetail>> {
    app.blocking(move |app| {
        let (entry, file) = revision(app, number)?;
        let mut files = [app.db.read(|db| db::rules::file_at(db, number - 1))?, file];
        if !caller.token.role.can_edit() {
            hide_secrets(&mut files, &app.rules.current(), app.db.secret);
        }
        let [before, file] = files;
        Ok(Json(HistoryDetail { entry, diff: rules::diff(&before, &file), file }))
    })
    .await
}

/// Save an earlier revision's rules as a new revision.
#[utoipa::path(post, path = "/history/{number}/rollback", tag = "history",
    security(("editor" = [])), params(("number" = u64, Path), EditQuery),
    responses((status = 200, body = Saved)))]
pub async fn roll_back(
    mut editing: Editing,
    State(app): State<App>,
    Path(number): Path<u64>,
) -> Result<Response> {
    let (_, file) = app.blocking(move |app| revision(app, number)).await?;
    editing.query.note = match editing.query.note.as_str() {
        "" => format!("Back to revision {number}"),
        note => format!("Back to revision {number}: {note}"),
    };
    editing.save(None, |_| Ok(file)).await
}

/// Bans, resets, tokens, sign-ins and backups, newest first.
#[utoipa::path(get, path = "/audit", tag = "history", security(("viewer" = [])),
    params(PageQuery), responses((status = 200, body = Vec<AuditEntry>)))]
pub async fn list_audit(
    _: Viewer,
    State(app): State<App>,
    Query(query): Query<PageQuery>,
) -> Result<Json<Vec<AuditEntry>>> {
    Ok(Json(app.blocking(move |app| app.db.read(|db| db::audit::list(db, page(query)))).await?))
}

fn revision(app: &App, number: u64) -> Result<(HistoryEntry, RuleFile)> {
    let entry = app.db.read(|db| db::rules::entry(db, number))?;
    let entry = entry
        .ok_or_else(|| Error::not_found(format!("there is no revision {number} on record")))?;
    Ok((entry, app.db.read(|db| db::rules::file_at(db, number))?))
}

fn page(query: PageQuery) -> Page {
    let before = query.before.and_then(|before| before.try_into().ok());
    Page { before: before.unwrap_or(i64::MAX), limit: query.limit.unwrap_or(50).min(500) }
}
