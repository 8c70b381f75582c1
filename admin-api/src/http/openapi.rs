//! Descriptions of the API and of the rule file, made from the routes and types themselves.

use std::sync::LazyLock;

use axum::Json;
use penstock_protocol::{
    api::{BASE, Failure, KeyOrder},
    rules::RuleFile,
};
use serde_json::{Map, Value, json};
use utoipa::{OpenApi, PartialSchema, ToSchema};

#[derive(OpenApi)]
#[openapi(
    info(title = "Penstock", description = "The admin API of Penstock, a rate limiter for Envoy."),
    components(schemas(Failure, KeyOrder))
)]
pub(super) struct Frame;

/// Each route's `security` names the least role that may call it.
const ROLES: [(&str, &str); 5] = [
    ("viewer", "A viewer's, editor's or admin's token"),
    ("editor", "An editor's or admin's token"),
    ("admin", "An admin's token"),
    ("proxy", "A proxy's or admin's token"),
    ("agent", "An agent's, editor's or admin's token"),
];

/// This document.
#[utoipa::path(get, path = "/openapi.json", tag = "schemas",
    responses((status = 200, body = Object)))]
pub async fn get_openapi() -> Json<&'static Value> {
    static DOCUMENT: LazyLock<Value> = LazyLock::new(document);
    Json(&DOCUMENT)
}

/// The JSON Schema of a rule file.
#[utoipa::path(get, path = "/rules.schema.json", tag = "schemas",
    responses((status = 200, body = Object)))]
pub async fn get_rule_schema() -> Json<Value> {
    Json(rule_file_schema())
}

pub fn rule_file_schema() -> Value {
    let mut parts = Vec::new();
    RuleFile::schemas(&mut parts);
    let mut schema = json!(RuleFile::schema());
    schema["$schema"] = json!("https://json-schema.org/draft/2020-12/schema");
    schema["title"] = json!("Penstock rule file");
    schema["$defs"] = parts.into_iter().map(|(name, part)| (name, json!(part))).collect();
    let text = schema.to_string().replace("#/components/schemas/", "#/$defs/");
    serde_json::from_str(&text).unwrap_or(schema)
}

fn document() -> Value {
    let mut document = json!(super::api().into_openapi());
    document["servers"] = json!([{"url": BASE}]);
    let scheme = |who| json!({"type": "http", "scheme": "bearer", "description": who});
    document["components"]["securitySchemes"] =
        ROLES.into_iter().map(|(role, who)| (role, scheme(who))).collect();
    document["components"]["responses"]["Failure"] = json!({
        "description": "An error",
        "content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Failure"}}},
    });
    let paths = document["paths"].as_object_mut().into_iter().flat_map(Map::values_mut);
    for operation in paths.filter_map(Value::as_object_mut).flat_map(Map::values_mut) {
        operation["responses"]["default"] = json!({"$ref": "#/components/responses/Failure"});
    }
    document
}
