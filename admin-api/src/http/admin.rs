use std::fs::File;

use axum::{
    Json,
    body::Body as Stream,
    extract::{Path, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use penstock_protocol::api::{IssuedToken, NewToken, Token};
use tempfile::NamedTempFile;
use tokio_util::io::ReaderStream;

use super::{Error, Result, auth::Admin, extract::Body};
use crate::{
    db::audit,
    server::{App, UNFINISHED_FILE},
};

/// Every token, without its secret.
#[utoipa::path(get, path = "/tokens", tag = "access", security(("admin" = [])),
    responses((status = 200, body = Vec<Token>)))]
pub async fn list_tokens(_: Admin, State(app): State<App>) -> Json<Vec<Token>> {
    Json(app.core.access.tokens())
}

/// Make a token. Its secret is shown only in this answer.
#[utoipa::path(post, path = "/tokens", tag = "access", security(("admin" = [])),
    request_body = NewToken, responses((status = 201, body = IssuedToken)))]
pub async fn create_token(
    Admin(caller): Admin,
    State(app): State<App>,
    Body(new): Body<NewToken>,
) -> Result<(StatusCode, Json<IssuedToken>)> {
    let create = move |app: &App| app.core.access.create_token(&app.db, new, caller.acting());
    Ok((StatusCode::CREATED, Json(app.blocking(create).await?)))
}

/// Revoke a token, and end its sessions.
#[utoipa::path(delete, path = "/tokens/{name}", tag = "access", security(("admin" = [])),
    params(("name" = String, Path)), responses((status = 204)))]
pub async fn revoke_token(
    Admin(caller): Admin,
    State(app): State<App>,
    Path(name): Path<String>,
) -> Result<StatusCode> {
    app.blocking(move |app| app.core.access.revoke_token(&app.db, &name, caller.acting())).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// The database and the embedded store's counts, to restore as `penstock.db` in an empty folder.
#[utoipa::path(get, path = "/backup", tag = "access", security(("admin" = [])),
    responses((status = 200, content_type = "application/vnd.sqlite3")))]
pub async fn get_backup(Admin(caller): Admin, State(app): State<App>) -> Result<Response> {
    app.traffic.save(|_, _| ()).await;
    let copy = move |app: &App| -> anyhow::Result<(u64, File)> {
        // An open file outlives its name, so nothing is left behind however the download ends.
        let scratch = || NamedTempFile::with_prefix_in(UNFINISHED_FILE, app.db.folder());
        let (copy, quota) = (scratch()?, scratch()?);
        let has_quota = app.core.quota.back_up(quota.path())?;
        app.db.back_up(copy.path(), has_quota.then_some(quota.as_file()))?;
        app.db.write(|db| audit::record(db, caller.acting(), "backup", "the database"))?;
        Ok((copy.as_file().metadata()?.len(), copy.into_file()))
    };
    let (length, file) = app.blocking(copy).await.map_err(|error| {
        Error::new(StatusCode::SERVICE_UNAVAILABLE, format!("cannot write the copy: {error:#}"))
    })?;
    let headers = [
        (header::CONTENT_TYPE, "application/vnd.sqlite3"),
        (header::CONTENT_DISPOSITION, r#"attachment; filename="penstock.db""#),
        (header::CONTENT_LENGTH, &length.to_string()),
    ];
    let chunks = ReaderStream::with_capacity(tokio::fs::File::from_std(file), 256 << 10);
    Ok((headers, Stream::from_stream(chunks)).into_response())
}
