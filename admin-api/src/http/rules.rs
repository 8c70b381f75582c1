use axum::{
    Json,
    extract::{Path, State},
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use penstock_engine::{
    explain::explain,
    rules::{self, check_name},
};
use penstock_protocol::{
    api::{EditQuery, Saved},
    explain::{Explanation, Probe},
    rules::{Problem, Problems, Rule, RuleFile},
    sync::Revision,
};
use serde::Serialize;
use serde_json::Value;

use super::{
    Error, Result,
    auth::Viewer,
    editing::Editing,
    extract::{Body, RuleText, from_json},
};
use crate::{
    rulebook::{EditError, Edition},
    server::{App, blocking},
};

const YAML: &str = "application/yaml";

/// The rule file. A viewer sees fingerprints in place of secret keys.
#[utoipa::path(get, path = "/rules", tag = "rules", security(("viewer" = [])),
    responses(
        (status = 200, content((RuleFile = "application/json"), (RuleFile = "application/yaml"))),
        (status = 304, description = "`If-None-Match` names the revision in force")))]
pub async fn get_rules(
    Viewer(caller): Viewer,
    State(app): State<App>,
    headers: HeaderMap,
) -> Response {
    let edition = app.rules.current();
    let known = headers.get(header::IF_NONE_MATCH).and_then(|tag| tag.to_str().ok());
    if known.and_then(Revision::from_etag).as_ref() == Some(&edition.revision) {
        return (StatusCode::NOT_MODIFIED, [(header::ETAG, edition.revision.etag())])
            .into_response();
    }
    let show = move |app: &App| {
        written(edition.shown_to(caller.token.role, app.db.secret), &edition.revision, &headers)
    };
    app.blocking(show).await
}

/// Replace the rule file. Needs `If-Match` once rules have been saved.
#[utoipa::path(put, path = "/rules", tag = "rules", security(("editor" = [])), params(EditQuery),
    request_body(content((RuleFile = "application/json"), (RuleFile = "application/yaml"))),
    responses((status = 200, body = Saved)))]
pub async fn put_rules(mut editing: Editing, RuleText(text): RuleText) -> Result<Response> {
    let file = blocking(move || rules::parse(&text)).await?;
    editing.is_checked = true;
    let may_replace = editing.may_replace;
    let replace = move |old: &Edition| {
        let is_harmless = old.saved_revision().is_none() || old.file == file;
        if may_replace || is_harmless { Ok(file) } else { Err(EditError::Unconditional) }
    };
    editing.save(None, replace).await
}

/// One rule.
#[utoipa::path(get, path = "/rules/{name}", tag = "rules", security(("viewer" = [])),
    params(("name" = String, Path)),
    responses((status = 200, content((Rule = "application/json"), (Rule = "application/yaml")))))]
pub async fn get_rule(
    Viewer(caller): Viewer,
    State(app): State<App>,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Result<Response> {
    let edition = app.rules.current();
    let position = edition.position(&name).ok_or(EditError::NoSuchRule)?;
    let show = move |app: &App| {
        let file = edition.shown_to(caller.token.role, app.db.secret);
        written(&file.rules[position], &edition.revision, &headers)
    };
    Ok(app.blocking(show).await)
}

/// Add a rule, or replace one, which needs `If-Match`. Another `name` in the body renames it.
#[utoipa::path(put, path = "/rules/{name}", tag = "rules", security(("editor" = [])),
    params(("name" = String, Path), EditQuery),
    request_body(content((Rule = "application/json"), (Rule = "application/yaml"))),
    responses((status = 200, body = Saved)))]
pub async fn put_rule(
    editing: Editing,
    Path(name): Path<String>,
    RuleText(text): RuleText,
) -> Result<Response> {
    check_name(&name).map_err(|message| Error::invalid("name", message))?;
    let default_name = name.clone();
    let rule = blocking(move || rules::parse_rule_or_name(&text, &default_name)).await?;
    let may_replace = editing.may_replace;
    editing
        .save(Some(name.clone()), move |old| {
            if !may_replace && old.rule(&name).is_some_and(|old| *old != rule) {
                return Err(EditError::Unconditional);
            }
            with_rule(old, &name, rule)
        })
        .await
}

/// Change some fields of a rule, by a JSON merge patch: `null` restores a field's default.
#[utoipa::path(patch, path = "/rules/{name}", tag = "rules", security(("editor" = [])),
    params(("name" = String, Path), EditQuery),
    request_body(content = Object, content_type = "application/merge-patch+json",
                 example = json!({"limit": "200/s"})),
    responses((status = 200, body = Saved)))]
pub async fn patch_rule(
    editing: Editing,
    Path(name): Path<String>,
    RuleText(text): RuleText,
) -> Result<Response> {
    let patch = Value::Object(blocking(move || from_json(text.as_bytes())).await?);
    editing
        .save(Some(name.clone()), move |old| {
            let rule = patched(old.rule(&name).ok_or(EditError::NoSuchRule)?, &patch)?;
            with_rule(old, &name, rule)
        })
        .await
}

/// Remove a rule.
#[utoipa::path(delete, path = "/rules/{name}", tag = "rules", security(("editor" = [])),
    params(("name" = String, Path), EditQuery), responses((status = 200, body = Saved)))]
pub async fn delete_rule(editing: Editing, Path(name): Path<String>) -> Result<Response> {
    editing
        .save(Some(name.clone()), move |old| {
            old.rule(&name).ok_or(EditError::NoSuchRule)?;
            Ok(old.replacing(&name, None))
        })
        .await
}

/// What the rules would do with a request. Spends nothing.
#[utoipa::path(post, path = "/explain", tag = "rules", security(("viewer" = [])),
    request_body = Probe, responses((status = 200, body = Explanation)))]
pub async fn explain_request(
    _: Viewer,
    State(app): State<App>,
    Body(probe): Body<Probe>,
) -> Json<Explanation> {
    // An explanation quotes the request but never a condition, so viewers get the true one.
    let run = move |app: &App| {
        let edition = app.rules.current();
        explain(&edition.file, &edition.policy(&probe.group), &probe, Some(app.db.secret))
    };
    Json(app.blocking(run).await)
}

fn written(value: &impl Serialize, revision: &Revision, request: &HeaderMap) -> Response {
    let etag = [(header::ETAG, revision.etag())];
    let accept = request.get(header::ACCEPT).and_then(|accept| accept.to_str().ok());
    if accept.is_some_and(|accept| accept.contains("yaml")) {
        return (etag, [(header::CONTENT_TYPE, YAML)], rules::to_yaml(value)).into_response();
    }
    (etag, Json(value)).into_response()
}

/// Overrides can be nearly all of a rule. A patch keeps or replaces a list whole, so they stay aside.
fn patched(old: &Rule, patch: &Value) -> Result<Rule, Problems> {
    let mut fields = serde_json::json!(old.without_overrides());
    json_patch::merge(&mut fields, patch);
    // The lines of the merged text would mean nothing to the caller.
    let unplaced = |problem: Problem| Problem::new(problem.path, problem.message);
    let mut rule: Rule = rules::read(&fields.to_string())
        .map_err(|Problems(all)| Problems(all.into_iter().map(unplaced).collect()))?;
    if patch.get("overrides").is_none() {
        rule.overrides.clone_from(&old.overrides);
    }
    Ok(rule)
}

/// Another name in `rule` renames the one called `name`.
fn with_rule(old: &Edition, name: &str, rule: Rule) -> Result<RuleFile, EditError> {
    if rule.name != name && old.position(&rule.name).is_some() {
        let problem = Problem::new("name", format!("another rule is called {}", rule.name));
        return Err(Problems::from(problem).into());
    }
    match old.position(name) {
        None if rule.name != name => Err(EditError::NoSuchRule),
        _ => Ok(old.replacing(name, Some(rule))),
    }
}
