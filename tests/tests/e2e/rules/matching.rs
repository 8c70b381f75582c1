//! Which requests a rule applies to. These rules block, so 429 means "matched".

use penstock_tests::*;

use super::envoy_with;

#[tokio::test]
async fn every_kind_of_condition_holds_and_fails() {
    let envoy = envoy_with(
        r#"rules:
          - {name: hosts, limit: 0, match: {hosts: [api.example.com, "*.example.org"]}}
          - {name: methods, limit: 0, match: {methods: post, paths: /methods}}
          - {name: paths, limit: 0, match: {paths: [/users/*/posts, /tree/**]}, unless: {paths: /tree/open}}
          - {name: headers, limit: 0, match: {headers: {x-plan: [free, trial], x-app: {regex: 'v\d+'}}}}
          - {name: query, limit: 0, match: {query: {debug: "*", v: 007}}}
          - {name: ips, limit: 0, match: {ips: [10.0.0.0/8, "2001:db8::/32"]}, unless: {ips: 10.1.0.1}}
          - {name: routes, limit: 0, match: {routes: checkout}}
          - {name: elsewhere, limit: 0, groups: internal}
          - {name: disabled, limit: 0, mode: off}"#,
    );
    let envoy = envoy.trusted_hops(1).route("checkout", "/pay").start().await;
    let host = |host| envoy.get("/").header("host", host);
    let from = |address| envoy.get("/").header("x-forwarded-for", address);
    let app = |plan, app| envoy.get("/").header("X-Plan", plan).header("x-app", app);
    let cases = [
        (envoy.get("/"), 200),
        (host("API.example.com:8443"), 429),
        (host("api.example.com."), 429),
        (host("a.b.example.org"), 429),
        (host("example.org"), 200),
        (host("badexample.org"), 200),
        (envoy.post("/methods"), 429),
        (envoy.get("/methods"), 200),
        (envoy.get("/users/7/posts"), 429),
        (envoy.get("/users/7/8/posts"), 200),
        (envoy.get("/tree"), 429),
        (envoy.get("/tree/a/b"), 429),
        (envoy.get("/treetop"), 200),
        (envoy.get("/tree/open"), 200),
        (app("trial", "v12"), 429),
        (app("pro", "v12"), 200),
        (app("free", "v12-beta"), 200),
        (app("pro", "v1").header("x-plan", "free"), 429),
        (envoy.get("/?v=007&debug=1"), 429),
        (envoy.get("/?%76=%3007&debug=x"), 429),
        (envoy.get("/?v=7&debug=1"), 200),
        (envoy.get("/?v=007"), 200),
        (from("10.2.3.4"), 429),
        (from("::ffff:10.2.3.4"), 429),
        (from("2001:db8::1"), 429),
        (from("10.1.0.1"), 200),
        (from("192.0.2.1"), 200),
        (envoy.get("/pay/now"), 429),
    ];
    for (request, status) in cases {
        let described = format!("{request:?}");
        assert_eq!(request.status().await, status, "{described}");
    }
}

#[tokio::test]
async fn no_spelling_of_a_path_escapes_its_rule() {
    let envoy = envoy_with(
        "rules:
          - {name: login, limit: 0, match: {paths: /login}}
          - {name: api, limit: 0, match: {paths: /api/**}, unless: {paths: /api/health}}",
    );
    let envoy = envoy.edit_manager(|manager| {
        manager["normalize_path"] = false.into();
        manager["merge_slashes"] = false.into();
        manager["path_with_escaped_slashes_action"] = "KEEP_UNCHANGED".into();
    });
    let envoy = envoy.start().await;
    for (target, status) in [
        ("/login?a=1", 429),
        ("/x/../login", 429),
        ("/x/%2e%2e/login", 429),
        ("/%6cogin", 429),
        ("//login/", 429),
        ("/./LOGIN;session=1", 429),
        ("/login2", 200),
        ("/api/health", 200),
        ("/api/health?full", 200),
        ("/api/admin/../health", 429),
        ("/api/%68ealth", 429),
        ("/api/health;x", 429),
    ] {
        assert_eq!(send_raw(envoy.address(), target, b"").await, status, "{target}");
    }
}
