use penstock_protocol::rules::{Mode, Rule, RuleFile};
use penstock_tests::*;
use reqwest::Method;

use super::*;

#[tokio::test]
async fn a_rule_is_shadowed_tuned_enforced_fought_over_and_rolled_back() {
    let server = Server::start().await;
    let envoy = envoy_for(&server).await;
    let browser = signed_in(&server.url("/"), ADMIN_TOKEN).await;
    browser.prefer("dark").await;
    let saved = async || server.get::<Rule>("/rules/api").await;

    browser.click("New rule").await;
    browser.fill("Name", "api").await;
    browser.fill("Limit", "2/hour").await;
    browser.click("Shadow").await;
    browser.click("Review and save").await;
    browser.confirm("Save").await;
    browser.sees("In force on 1 of 1 proxy").await;
    let load = traffic(&envoy);
    browser.sees_element(".chart:not(.short) .layer.violet polyline").await;
    load.wait_for_more(200).await;
    browser.sees("11 of 11 clients would be refused").await;
    let tally = load.stop().await;
    assert_eq!(tally.of(429), 0);

    // The abuser sent 30 times as much as any other, so this limit lies between them.
    let between = tally.of(200) / 10;
    browser.press("Move the limit", "\u{e014}").await;
    wait_until_equal("3".to_owned(), async || browser.value("Limit per hour").await).await;
    // What the input does not show must not be enforced.
    browser.fill("Limit per hour", "many").await;
    browser.sees_element("[aria-label='Limit per hour'][aria-invalid=true]").await;
    browser.sees_no("this limit").await;
    browser.fill("Limit per hour", &between.to_string()).await;
    browser.sees("1 of 11 clients would be refused").await;
    browser.sees_no("11 of 11").await;
    assert_sound(&browser).await;
    browser.click("Apply this limit").await;
    browser.confirm("Save").await;
    browser.click("Enforce this limit").await;
    browser.sees("+   mode: enforce").await;
    browser.confirm("Save").await;
    comes_to_answer(&envoy, ABUSER, 429).await;
    comes_to_answer(&envoy, "198.51.100.1", 200).await;
    assert_eq!(saved().await.limit.to_string(), format!("{between}/hour"));

    browser.click("Edit").await;
    browser.fill("Limit", "900/min").await;
    let theirs = server.api(Method::PATCH, "/rules/api").json(&serde_json::json!({"ban": "1m"}));
    theirs.reply().await.success();
    browser.sees("Someone changed this rule").await;
    browser.click("Review and save").await;
    assert_sound(&browser).await;
    assert_eq!(browser.count("dialog[open]").await, 0);
    assert_eq!(browser.value("Limit").await, "900/min");
    browser.click("Keep only my draft").await;
    browser.click("Review and save").await;
    browser.sees("-   ban: 1m").await;
    browser.confirm("Save").await;
    assert_eq!((saved().await.ban, &*saved().await.limit.to_string()), (None, "900/min"));

    browser.go("#/history?revision=1").await;
    browser.click("Roll back to this").await;
    browser.confirm("Roll back").await;
    assert_eq!((saved().await.mode, &*saved().await.limit.to_string()), (Mode::Shadow, "2/hour"));
    comes_to_answer(&envoy, ABUSER, 200).await;
    browser.sees("Revision 6").await;
    browser.click("Undo this change").await;
    browser.confirm("Roll back").await;
    assert_eq!(saved().await.limit.to_string(), "900/min");
    assert_sound(&browser).await;
}

#[tokio::test]
async fn rules_are_imported_duplicated_through_yaml_and_found_on_a_phone() {
    const FULL: &str = "name: full
match: {methods: POST, headers: {x-plan: [free, {regex: 'a{1,2}'}]}}
unless: {paths: /health}
key: 'jwt:sub'
limit: 100/s
burst: 7
overrides: [{key: partner, limit: unlimited}, {match: {ips: 10.0.0.0/8}, limit: 5/s}]
response: {body: Later, headers: {x-help: /docs}}
adaptive: {controller: pid, target: {cpu: 80%}, gains: {p: 2}, trip: {error_rate: 50%}}";
    let server = Server::start().await;
    let browser = signed_in(&server.url("/"), ADMIN_TOKEN).await;
    browser.resize(390, 800).await;

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("rules.yaml");
    let many = (0..120).map(|n| format!("- {{name: rule-{n}, limit: 5/s}}\r\n"));
    let full = FULL.replace('\n', "\r\n  ");
    let text = format!("\u{feff}rules:\r\n{}- {full}\r\n", many.collect::<String>());
    std::fs::write(&file, text).unwrap();
    browser.go("#/file").await;
    browser.fill("Rule file", "rules: [{name: a, limt: 1/s}]").await;
    browser.sees("Line 1").await;
    browser.press_on("[type=file]", file.to_str().unwrap()).await;
    browser.confirm("Discard").await;
    browser.sees("121 rules, no problems").await;
    browser.click("Review and save").await;
    browser.confirm("Save").await;
    browser.sees("1 to 50 of 121").await;
    browser.click("Dismiss").await;

    browser.fill("Search rules", "POST").await;
    browser.sees_no("rule-0").await;
    assert_sound(&browser).await;
    browser.click("Duplicate full").await;
    browser.click("YAML").await;
    let yaml = browser.value("Rule as YAML").await;
    browser.fill("Rule as YAML", &yaml.replace("full-copy", "twin")).await;
    browser.click("Form").await;
    assert_eq!(browser.value("Name").await, "twin");
    assert_eq!(browser.value("Proportional gain").await, "2.0");
    assert_sound(&browser).await;
    assert!(browser.run::<bool>("return document.documentElement.scrollWidth <= 390").await);

    // A look at another screen loses nothing.
    browser.click("Proxies").await;
    browser.sees("Waiting for the first report").await;
    browser.click("Continue the draft of a copy of full").await;
    browser.click("Review and save").await;
    browser.confirm("Save").await;
    browser.sees("Saved as revision 2").await;

    browser.go("#/rules").await;
    browser.sees("1 to 50 of 122").await;
    browser.click("Settings").await;
    browser.fill("IPv6 prefix length", "56").await;
    browser.click("Review").await;
    browser.confirm("Save").await;
    let RuleFile { rules, settings } = server.get("/rules").await;
    assert_eq!(settings.ipv6_prefix, 56);
    assert_eq!(Rule { name: "full".to_owned(), ..rules[121].clone() }, rules[120]);
    assert_eq!(browser.console_problems().await, [""; 0]);
}
