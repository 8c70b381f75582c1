use penstock_protocol::api::IssuedToken;
use penstock_tests::*;
use reqwest::Method;
use serde_json::json;

use super::*;

const EDITING: &str = "main :is(fieldset:enabled [value=shadow], a[href*=new], [type=submit])";

#[tokio::test]
async fn under_a_path_prefix_a_viewer_and_file_managed_rules_are_read_only() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("rules.yaml");
    std::fs::write(&file, "rules: [{name: api, key: ip, limit: 5/hour}]").unwrap();
    let server = Server::setup().args(["--rules".as_ref(), file.as_os_str()]).start().await;
    let viewer =
        server.api(Method::POST, "/tokens").json(&json!({"name": "on-call", "role": "viewer"}));
    let viewer: IssuedToken = viewer.reply().await.success().json();
    let gateway = Envoy::with("rules: []").cluster(cluster("dashboard", server.address()));
    let gateway = gateway.edit_manager(|manager| {
        manager["route_config"]["virtual_hosts"][0]["routes"] = json!([{
            "match": {"prefix": "/tools/limits/"},
            "route": {"cluster": "dashboard", "prefix_rewrite": "/"},
        }]);
    });
    let gateway = gateway.start().await;

    let browser = signed_in(&gateway.url("/tools/limits/"), ADMIN_TOKEN).await;
    browser.click("Rules").await;
    browser.sees("rules.yaml: edit them there").await;
    browser.sees("5 per hour per IP").await;
    assert_eq!(browser.count(EDITING).await, 0);
    std::fs::write(&file, "rules: [{name: api, limit: often}]").unwrap();
    browser.sees("is not in force").await;
    browser.click("1h").await;
    browser.click("Clients").await;
    browser.fill("Client address", ABUSER).await;
    browser.click("Look up").await;
    browser.sees_element("[aria-label^=Ban]").await;
    let address = browser.url().await;
    assert!(address.contains("/tools/limits/#/clients?") && address.contains("range=1h"));

    browser.click("Sign out").await;
    browser.sees_element("[aria-label=Token]").await;
    assert_sound(&browser).await;
    browser.fill("Token", "not-the-token").await;
    browser.click("Sign in").await;
    browser.sees_element("[aria-label=Token][aria-invalid=true]").await;
    assert!(browser.console_problems().await.iter().all(|line| line.contains("401")));
    browser.fill("Token", &viewer.secret).await;
    browser.click("Sign in").await;
    browser.sees("Fingerprint").await;
    assert_eq!(browser.count("[aria-label^=Ban], [aria-label^=Reset]").await, 0);

    browser.go("#/rules/api/edit").await;
    browser.sees_element("[aria-label=Limit]:disabled").await;
    assert_eq!(browser.count("main [type=submit]").await, 0);
    assert_eq!(browser.console_problems().await, [""; 0]);
}
