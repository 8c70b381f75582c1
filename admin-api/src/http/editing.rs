//! What all edits of the rules have in common.

use std::sync::Arc;

use axum::{
    Json,
    extract::FromRequestParts,
    http::{StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use penstock_protocol::{api::EditQuery, rules::RuleFile, sync::Revision};

use super::{
    Error, Result,
    auth::Editor,
    extract::{Query, at_most},
};
use crate::{
    access::Caller,
    rulebook::{Edit, EditError, Edition},
    server::App,
};

const MAX_NOTE: usize = 1_000;

/// An editor's request to change the rules.
pub struct Editing {
    app: App,
    caller: Arc<Caller>,
    pub query: EditQuery,
    base: Option<Revision>,
    /// Whether it may replace what is there: it has `If-Match`, or saves nothing.
    pub may_replace: bool,
    /// As in [`Edit`].
    pub is_checked: bool,
}

impl FromRequestParts<App> for Editing {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Editor(caller) = Editor::from_request_parts(parts, app).await?;
        let Query(query) = Query::<EditQuery>::from_request_parts(parts, app).await?;
        at_most("note", &query.note, MAX_NOTE)?;
        let condition = parts.headers.get(header::IF_MATCH);
        let unreadable = || {
            Error::new(
                StatusCode::PRECONDITION_FAILED,
                "If-Match must be `*` or an ETag from this API",
            )
        };
        let base = condition
            .filter(|tag| *tag != "*")
            .map(|tag| tag.to_str().ok().and_then(Revision::from_etag).ok_or_else(unreadable))
            .transpose()?;
        let may_replace = condition.is_some() || query.dry_run;
        Ok(Self { app: app.clone(), caller, query, base, may_replace, is_checked: false })
    }
}

impl Editing {
    /// `rule` is the one that the edit is about, if not the whole file.
    pub async fn save(
        self,
        rule: Option<String>,
        change: impl FnOnce(&Edition) -> Result<RuleFile, EditError> + Send + 'static,
    ) -> Result<Response> {
        let Self { app, caller, query: EditQuery { dry_run, note }, base, is_checked, .. } = self;
        let save = move |app: &App| {
            let (base, rule) = (base.as_ref(), rule.as_deref());
            let edit = Edit { by: caller.acting(), note: &note, dry_run, base, rule, is_checked };
            app.rules.edit(&edit, change)
        };
        let saved = app.blocking(save).await?;
        Ok(([(header::ETAG, saved.revision.etag())], Json(saved)).into_response())
    }
}
