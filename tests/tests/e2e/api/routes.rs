//! Every route, found through the OpenAPI document.

use std::{env, fs};

use super::*;

const ROLES: [&str; 5] = ["admin", "editor", "viewer", "proxy", "agent"];

/// Written out apart from the routes, so that opening one up takes a second thought.
fn who_may(method: &str, path: &str) -> Option<&'static [&'static str]> {
    Some(match (method, path) {
        (_, "/openapi.json" | "/rules.schema.json") | ("post" | "delete", "/session") => {
            return None;
        }
        (_, "/tokens" | "/tokens/{name}" | "/backup") => &["admin"],
        (_, "/sync" | "/quota" | "/rules/{name}/take") => &["admin", "proxy"],
        ("put", "/loads/{source}") => &["admin", "editor", "agent"],
        ("get", _) | ("post", "/explain" | "/keys/lookup") => &["admin", "editor", "viewer"],
        _ => &["admin", "editor"],
    })
}

#[tokio::test]
async fn every_route_admits_exactly_its_roles() {
    let server = Server::start().await;
    let mut tokens = Vec::new();
    for role in ROLES {
        tokens.push((role, token(&server, role).await));
    }
    let document: Value = server.get("/openapi.json").await;
    let mut routes = vec![("post", "/sync"), ("post", "/quota"), ("get", "/../../metrics")];
    for (path, operations) in document["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let stated = operation["security"].as_array().and_then(|all| all.last());
            let stated = stated.and_then(|scheme| scheme.as_object()?.keys().next());
            let least = who_may(method, path).and_then(|roles| roles.last());
            assert_eq!(stated.map(String::as_str), least.copied(), "{method} {path}");
            routes.push((method, path));
        }
    }
    assert!(routes.len() > 30);

    let client = client();
    for (method, path) in routes {
        let filled = path.replace("{number}", "1").replace(['{', '}'], "");
        let url = server.url(&format!("/api/v1{filled}"));
        let request = || client.request(method.to_uppercase().parse().unwrap(), &url);
        let Some(allowed) = who_may(method, path) else {
            assert!(![401, 403].contains(&request().status().await), "{method} {path}");
            continue;
        };
        match request().reply().await {
            reply if path == "/session" => assert_eq!(reply.body, "null"),
            reply => drop(failure(&reply, 401)),
        }
        failure(&request().bearer_auth("wrong").reply().await, 401);
        for (role, token) in &tokens {
            let status = request().bearer_auth(token).send().await.unwrap().status().as_u16();
            let is_right = if allowed.contains(role) {
                status < 500 && ![401, 403, 405].contains(&status)
            } else {
                status == 403
            };
            assert!(is_right, "{status} for {role} on {method} {path}");
        }
    }
    for path in ["/", "/healthz", "/readyz", "/filter.wasm", "/filter.wasm.sha256"] {
        assert_eq!(client.get(server.url(path)).send().await.unwrap().status(), 200, "{path}");
    }
}

#[tokio::test]
async fn the_openapi_document_is_the_published_one() {
    let server = Server::start().await;
    let served: Value = server.get("/openapi.json").await;
    assert_references_resolve(&served, &served);
    let path = repository().join("docs/openapi.json");
    if env::var_os("UPDATE_SNAPSHOTS").is_some() {
        fs::write(&path, format!("{served:#}\n")).unwrap();
    }
    let published: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    assert!(served == published, "the API has changed: run this test with UPDATE_SNAPSHOTS=1");

    let schema: Value = server.get("/rules.schema.json").await;
    assert_references_resolve(&schema, &schema);
    assert_eq!(schema["$defs"]["Rule"]["required"], json!(["name", "limit"]));
}

fn assert_references_resolve(root: &Value, node: &Value) {
    if let Some(target) = node.get("$ref").and_then(Value::as_str) {
        assert!(root.pointer(&target[1..]).is_some(), "{target} leads nowhere");
    }
    let fields = node.as_object().into_iter().flat_map(|fields| fields.values());
    for child in fields.chain(node.as_array().into_iter().flatten()) {
        assert_references_resolve(root, child);
    }
}

#[tokio::test]
async fn a_bad_request_is_a_problem_that_names_its_field() {
    let server = Server::start().await;
    server.save_rules("rules: [{name: a, limit: 1/s, key: ip}]").await;
    let oversized = "x".repeat(300_000);
    for (route, body, status, field) in [
        ("GET /series?range_ms=soon", "", 400, Some("range_ms")),
        ("GET /series?range_ms=99999999999", "", 422, Some("range_ms")),
        ("GET /keys?order=up", "", 400, Some("order")),
        ("PUT /rules?dryrun=true", "rules: []", 400, Some("dryrun")),
        ("POST /tokens", r#"{"name": "a", "role": "king"}"#, 400, Some("role")),
        ("POST /tokens", r#"{"name": "a b", "role": "viewer"}"#, 422, Some("name")),
        ("POST /tokens", r#"{"name": "File", "role": "viewer"}"#, 409, Some("name")),
        ("POST /keys/lookup", r#"{"rule": "a", "key": [1]}"#, 400, Some("key[0]")),
        ("POST /keys/lookup", r#"{"rule": "a", "key": ["nobody"]}"#, 422, Some("key")),
        ("POST /keys/reset", r#"{"rule": "b"}"#, 404, Some("rule")),
        ("POST /keys/ban", r#"{"rule": "a", "duration_ms": 0}"#, 422, Some("duration_ms")),
        ("PUT /loads/api", r#"{"cpu": 85}"#, 422, Some("cpu")),
        ("POST /sync", r#"{"boot": "a", "group": "x\"} 1\n"}"#, 422, Some("group")),
        ("POST /explain", "{", 400, None),
        ("POST /explain", &oversized, 413, None),
        ("GET /history/first", "", 400, None),
        ("GET /history/18446744073709551615", "", 404, None),
        ("DELETE /history", "", 405, None),
        ("GET /quota", "", 405, None),
        ("GET /nothing", "", 404, None),
    ] {
        let (method, path) = route.split_once(' ').unwrap();
        let request = call(&server, ADMIN_TOKEN, method.parse().unwrap(), path);
        let reply = request.body(body.to_owned()).reply().await;
        assert_eq!(failure(&reply, status).field.as_deref(), field, "{route}");
    }
}
