//! Who is counted together.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use penstock_tests::*;
use ring::hmac;
use serde_json::{Value, json};

use super::{envoy_with, passes};

#[tokio::test]
async fn a_client_cannot_choose_its_address() {
    let rules = |group| format!("{{group: {group}, rules: {{name: ip, key: ip, limit: 3/300d}}}}");
    let envoy = envoy_with(&rules("behind")).trusted_hops(1).listener(&rules("edge")).start().await;
    let admitted = async |listener, addresses: &[&str]| {
        let request =
            |n: usize| envoy.get_on(listener, "/").header("x-forwarded-for", addresses[n]);
        send_many(addresses.len(), 3, request).await.of(200)
    };
    let varied = ["1.1.1.1, 192.0.2.9", "2.2.2.2, 192.0.2.9", "3.3.3.3, 192.0.2.9", "192.0.2.9"];
    assert_eq!(admitted(0, &varied).await, 3);
    assert_eq!(admitted(1, &["1.1.1.1", "2.2.2.2", "3.3.3.3", "4.4.4.4"]).await, 3);

    let one_network =
        ["2001:db8::1", "2001:db8::2", "2001:db8::3:0", "2001:db8::4:0:0", "2001:db8::5:0:0:0"];
    assert_eq!(admitted(0, &one_network).await, 3);
    assert_eq!(admitted(0, &["2001:db8:0:1::1"]).await, 1);
    assert_eq!(admitted(0, &["192.0.2.1", "::ffff:192.0.2.1"].repeat(2)).await, 3);
    assert_eq!(admitted(0, &["::ffff:192.0.2.2"]).await, 1);
}

#[tokio::test]
async fn each_key_part_tells_clients_apart() {
    let envoy = envoy_with(
        "rules:
          - {name: header, match: {paths: /header}, key: header:x-key, limit: 2/300d}
          - {name: query, match: {paths: /query}, key: query:k, limit: 2/300d}
          - {name: cookie, match: {paths: /cookie}, key: cookie:sid, limit: 2/300d}
          - {name: path, match: {paths: /path/*}, key: path, limit: 2/300d}
          - {name: method, match: {paths: /method}, key: method, limit: 2/300d}
          - {name: host, match: {paths: /host}, key: host, limit: 2/300d}
          - {name: route, match: {paths: /route/**}, key: route, limit: 2/300d}
          - {name: pair, match: {paths: /pair}, key: [query:a, query:b], limit: 2/300d}",
    );
    let envoy = envoy.route("one", "/route/one").route("two", "/route/two").start().await;
    let get = |path| envoy.get(path);
    let with = |path, name, value| envoy.get(path).header(name, value);
    // One client, the same client spelled another way, and another client.
    let cases = [
        [
            with("/header", "x-key", "a"),
            with("/header", "X-KEY", "a"),
            with("/header", "x-key", "A"),
        ],
        [get("/query?k=a"), get("/query?x=1&k=%61"), get("/query?k=b")],
        [
            with("/cookie", "cookie", "sid=a"),
            with("/cookie", "cookie", "xsid=b; sid=a; z=1"),
            with("/cookie", "cookie", "sid=b"),
        ],
        [get("/path/a"), get("/path/A/?x=1"), get("/path/b")],
        [get("/method"), get("/method?x"), envoy.post("/method")],
        [
            with("/host", "host", "a.test"),
            with("/host", "host", "A.test:80"),
            with("/host", "host", "b.test"),
        ],
        [get("/route/one/a"), get("/route/one/b"), get("/route/two")],
        [get("/pair?a=x&b=yz"), get("/pair?b=yz&a=x"), get("/pair?a=xy&b=z")],
    ];
    for [client, respelled, other] in cases {
        let described = format!("{client:?}");
        let admitted =
            [passes(1, client).await, passes(3, respelled).await, passes(3, other).await];
        assert_eq!(admitted, [1, 1, 2], "{described}");
    }
}

#[tokio::test]
async fn a_missing_repeated_or_odd_key_is_no_way_out() {
    let rules = ["ip", "shared", "skip", "deny"].map(|fate| {
        format!("{{name: {fate}, match: {{paths: /{fate}}}, key: header:x-key, limit: 2/300d, on_missing_key: {fate}}}")
    });
    let envoy = envoy_with(&format!("rules: [{}]", rules.join(","))).trusted_hops(1).start().await;
    let from = |path, address| envoy.get(path).header("x-forwarded-for", address);
    for (path, expected) in
        [("/ip", [2, 2]), ("/shared", [2, 0]), ("/skip", [3, 3]), ("/deny", [0, 0])]
    {
        let admitted =
            [passes(3, from(path, "192.0.2.1")).await, passes(3, from(path, "192.0.2.2")).await];
        assert_eq!(admitted, expected, "{path}");
    }
    let keyed =
        |keys: &[&str]| keys.iter().fold(envoy.get("/ip"), |all, key| all.header("x-key", *key));
    assert_eq!(
        passes(3, keyed(&["192.0.2.1"])).await,
        2,
        "a key is not the address that it spells"
    );

    assert_eq!(passes(3, keyed(&["a", "b"])).await, 2);
    assert_eq!(passes(1, keyed(&["b"])).await, 0);
    assert_eq!(passes(1, keyed(&["new", "a"])).await, 0);
    assert_eq!(passes(3, keyed(&["new"])).await, 2);
    assert_eq!(keyed(&["1", "2", "3", "4", "5"]).status().await, 400);

    let huge = |last: &str| [b"x-key: ", &[b'k'; 50_000][..], last.as_bytes(), b"\r\n"].concat();
    let not_utf8 = |byte| [b"cookie: \xff\r\nx-key: \xc3", &[byte][..], b"\r\n"].concat();
    for lines in [huge("1"), huge("2"), not_utf8(0xfe), not_utf8(0xff)] {
        for status in [200, 200, 429] {
            assert_eq!(send_raw(envoy.address(), "/ip?%ff=%", &lines).await, status);
        }
    }
}

const SIGNING_KEY: &[u8] = b"the key that signs this test's tokens";

fn token(key: &[u8], claims: Value) -> String {
    let parts = [json!({"alg": "HS256", "typ": "JWT"}), claims];
    let signed = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), signed.as_bytes());
    format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature))
}

#[tokio::test]
async fn only_verified_claims_count() {
    let keys =
        json!({"keys": [{"kty": "oct", "alg": "HS256", "k": URL_SAFE_NO_PAD.encode(SIGNING_KEY)}]});
    let jwt_authn = json!({"name": "envoy.filters.http.jwt_authn", "typed_config": {
        "@type": "type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication",
        "providers": {"local": {
            "local_jwks": {"inline_string": keys.to_string()},
            "payload_in_metadata": "jwt_payload",
            "forward": true,
        }},
        "rules": [{"match": {"prefix": "/"}, "requires": {"requires_any": {
            "requirements": [{"provider_name": "local"}, {"allow_missing_or_failed": {}}],
        }}}],
    }});
    let envoy = envoy_with(
        "rules:
          - name: users
            key: jwt:sub
            limit: 2/300d
            overrides:
              - {match: {jwt: {org.id: 1234567}}, limit: 3/300d}
              - {match: {jwt: {roles: admin, verified: true}}, limit: unlimited}",
    );
    let envoy = envoy.before(jwt_authn).start().await;
    let admitted =
        async |key, claims| passes(5, envoy.get("/").bearer_auth(token(key, claims))).await;
    let admin = |name| json!({"sub": name, "roles": ["reader", "admin"], "verified": true});
    assert_eq!(admitted(SIGNING_KEY, json!({"sub": "ann"})).await, 2);
    assert_eq!(admitted(SIGNING_KEY, json!({"sub": "ann", "jti": "again"})).await, 0);
    assert_eq!(admitted(SIGNING_KEY, json!({"sub": "bob", "org": {"id": 1_234_567}})).await, 3);
    assert_eq!(admitted(SIGNING_KEY, admin("cy")).await, 5);
    // Forged tokens have no claims, so they all count under their address.
    assert_eq!(admitted(b"another key", admin("dee")).await, 2);
    assert_eq!(admitted(b"another key", admin("eve")).await, 0);
}

#[tokio::test]
async fn peers_are_told_apart_by_their_certificates() {
    let server = Certificate::localhost();
    let peers = [
        Certificate::new("web", "URI:spiffe://example.org/web"),
        Certificate::new("web-renewed", "URI:spiffe://example.org/web"),
        Certificate::new("batch", "URI:spiffe://example.org/batch"),
        Certificate::new("legacy", "DNS:legacy.example.org"),
    ];
    let envoy = envoy_with(
        "rules:
          - name: peers
            key: peer
            limit: 2/300d
            on_missing_key: deny
            overrides: {key: 'spiffe://example.org/batch', limit: 4/300d}",
    );
    let envoy = envoy.tls(&server, &peers.each_ref()).start().await;
    for (peer, expected) in peers.iter().zip([2, 0, 4, 2]) {
        let client = client_builder().tls_certs_only([server.root()]).identity(peer.identity());
        let request =
            client.http1_only().build().unwrap().get(format!("https://{}/", envoy.address()));
        assert_eq!(passes(5, request).await, expected);
    }
}

#[tokio::test]
async fn a_flood_of_new_keys_frees_nobody_and_adds_no_metrics() {
    let rules = "{max_keys: 500, rules: {name: keys, key: header:x-key, limit: 3/300d}}";
    let envoy = envoy_with(rules).start().await;
    let keyed = |key: &str| envoy.get("/").header("x-key", key);
    let series = async || envoy.admin("/stats?filter=penstock.rule").await.lines().count();
    assert_eq!(passes(4, keyed("blocked")).await, 3);
    envoy.wait_for_stat("wasmcustom.penstock.rule.keys.denied", 1).await;
    envoy.wait_for_stat("wasmcustom.penstock.rule.keys.allowed", 3).await;
    let series_before = series().await;

    assert_eq!(send_many(2_500, 32, |n| keyed(&n.to_string())).await.of(200), 2_500);
    assert_eq!(passes(6, keyed("blocked")).await, 0);
    envoy.wait_for_stat("wasmcustom.penstock.rule.keys.allowed", 2_503).await;
    assert_eq!(series().await, series_before);
}
