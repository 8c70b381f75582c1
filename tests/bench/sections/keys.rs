//! Every key source.

use anyhow::Result;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use ring::hmac;
use serde_json::{Value, json};

use crate::{
    Options, compare::Comparison, config::extension, load::Traffic, report::Report, rules::Rules,
    stage::Scene,
};

const JWT_SECRET: &[u8] = b"a secret that only the benchmark uses";

pub async fn run(options: &Options, report: &mut Report) -> Result<()> {
    let keyed = |scene: Scene, key: &str| {
        let parts: Vec<_> = key.split(", ").collect();
        scene.row(format!("`{key}`"), Rules::one(json!({"key": parts, "on_missing_key": "deny"})))
    };
    let traffic = Traffic { path: "/users/#/orders?page=2&user=u#".into(), ..Traffic::default() }
        .header("x-forwarded-for: 10.0.#")
        .header("cookie: theme=dark; session=9b1deb4d3b7d4bad#; consent=yes");
    let keys = [
        "ip",
        "header:x-api-key",
        "query:user",
        "cookie:session",
        "path",
        "method",
        "host",
        "route",
        "ip, header:x-api-key, path",
    ];
    let plain = Scene::new("Bare Envoy", traffic).row("No key", Rules::one(json!({"key": []})));
    let plain = keys.into_iter().fold(plain, keyed);

    let bearer = Traffic::with_keys(1).header(format!("authorization: Bearer {}", token()));
    let jwt = Scene { front: vec![jwt_authn()], ..Scene::new("Envoy with jwt_authn", bearer) };
    let tls = Scene::new("Envoy at both ends of mutual TLS", Traffic::with_keys(1));
    let tls = Scene { has_client_certificate: true, ..tls };

    let scenes = vec![plain, keyed(jwt, "jwt:sub"), keyed(tls, "peer")];
    Comparison::new(10, scenes).run(options).await?.tabulate(report);
    Ok(())
}

fn token() -> String {
    let claims = json!({"iss": "bench", "sub": "user-4711", "plan": "pro", "scope": "read write"});
    let signed = [json!({"alg": "HS256"}), claims].map(|part| BASE64.encode(part.to_string()));
    let signed = signed.join(".");
    let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, JWT_SECRET), signed.as_bytes());
    format!("{signed}.{}", BASE64.encode(signature))
}

fn jwt_authn() -> Value {
    let keys = json!({"keys": [{"kty": "oct", "alg": "HS256", "k": BASE64.encode(JWT_SECRET)}]});
    let config = json!({
        "providers": {"bench": {
            "issuer": "bench",
            "local_jwks": {"inline_string": keys.to_string()},
            "payload_in_metadata": "jwt_payload",
        }},
        "rules": [{"match": {"prefix": "/"}, "requires": {"provider_name": "bench"}}],
    });
    let mut filter = extension("filters.http.jwt_authn.v3.JwtAuthentication", config);
    filter["name"] = json!("envoy.filters.http.jwt_authn");
    filter
}
