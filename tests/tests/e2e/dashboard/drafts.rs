use penstock_protocol::rules::{Mode, Rule, RuleFile};
use penstock_tests::*;
use reqwest::Method;
use serde_json::json;

use super::*;

const RULES: &str = "rules: [{name: api, key: ip, limit: 5/s}]";

async fn asks_before_closing(browser: &Browser) -> bool {
    browser.run("return !dispatchEvent(new Event('beforeunload', {cancelable: true}))").await
}

#[tokio::test]
async fn no_draft_is_lost_without_asking() {
    let server = Server::start().await;
    server.save_rules(RULES).await;
    let browser = signed_in(&server.url("/"), ADMIN_TOKEN).await;
    let patch = async |fields| {
        server.api(Method::PATCH, "/rules/api").json(&fields).reply().await.success();
    };

    // Until something is typed, an editor follows the saved rules and has nothing to guard.
    browser.go("#/file").await;
    browser.sees("1 rule, no problems").await;
    patch(json!({"burst": 77})).await;
    wait_until("the burst", async || browser.value("Rule file").await.contains("burst: 77")).await;
    assert!(!asks_before_closing(&browser).await);
    let text = "rules: [{name: other, limit: 1/s}] # not finished";
    browser.fill("Rule file", text).await;

    browser.go("#/new").await;
    browser.click("Login guard").await;
    browser.click("Per address").await;
    browser.fill("Name", "typed").await;
    browser.click("Login guard").await;
    browser.sees("Discard your draft?").await;
    browser.confirm("Keep it").await;
    browser.go("#/rules").await;
    browser.click("Duplicate api").await;
    browser.click("Cancel").await;
    browser.sees_element("[aria-label='Search rules']").await;
    assert!(asks_before_closing(&browser).await);
    assert_sound(&browser).await;

    browser.click("Continue the draft of a new rule").await;
    assert_eq!(browser.value("Name").await, "typed");
    browser.click("Cancel").await;
    browser.confirm("Discard").await;
    browser.sees_element("[aria-label='Search rules']").await;
    browser.sees_no("a new rule").await;

    // Two people change one rule, and neither change is lost.
    browser.click("Edit api").await;
    browser.fill("Limit", "9/s").await;
    patch(json!({"mode": "off"})).await;
    browser.click("Keep both").await;
    browser.click("Review and save").await;
    browser.confirm("Save").await;
    let saved: Rule = server.get("/rules/api").await;
    assert_eq!((&*saved.limit.to_string(), saved.mode, saved.burst), ("9/s", Mode::Off, Some(77)));

    // The file's draft has outlived all that, and now the session too.
    browser.devtools("Network.clearBrowserCookies", json!({})).await;
    browser.fill("Token", ADMIN_TOKEN).await;
    browser.click("Sign in").await;
    browser.click("Continue the draft of the rule file").await;
    assert_eq!(browser.value("Rule file").await, text);
    browser.sees("+   mode: ").await;
    browser.click("Keep only my text").await;
    browser.click("Review and save").await;
    browser.confirm("Save").await;
    assert_eq!(server.get::<RuleFile>("/rules").await.rules[0].name, "other");
    browser.sees_element("[aria-label='Edit other']").await;
    assert!(!asks_before_closing(&browser).await);

    // Text in another encoding is refused, where a guess would change it.
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, b"rules: [{name: caf, description: caf\xe9, limit: 0}]").unwrap();
    browser.click("Import / YAML").await;
    browser.press_on("[type=file]", file.path().to_str().unwrap()).await;
    browser.sees("It is not UTF-8").await;
    browser.click("Cancel").await;
    browser.sees_element("[aria-label='Edit other']").await;

    // The second click comes before the first has shown, and is the one that counts.
    let clicks = "const press = mode => document.querySelector(`td [value=${mode}]`).click();
        const call = fetch;
        window.fetch = request => call(request).finally(() => {
            if (request.method == 'PATCH') window.fetch = call, press('enforce');
        });
        press('off')";
    browser.run::<()>(clicks).await;
    browser.sees("Switched other to enforce").await;
    assert_eq!(server.get::<Rule>("/rules/other").await.mode, Mode::Enforce);
}
