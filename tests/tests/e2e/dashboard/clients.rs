use penstock_tests::*;

use super::*;

const MARKUP: &str = "<img src=x id=injected><b>bold</b>";

#[tokio::test]
async fn an_abusive_client_is_spotted_banned_and_unbanned_and_markup_stays_text() {
    let server = Server::start().await;
    let rules = format!(
        "rules:
          - {{name: api, match: {{paths: /api/**}}, key: ip, limit: 100000/hour}}
          - {{name: keys, description: '{MARKUP}', match: {{paths: /keyed}}, key: 'header:x-key',
              show_keys: true, limit: 3/hour}}"
    );
    server.save_rules(&rules).await;
    let envoy = envoy_for(&server).await;
    let browser = signed_in(&server.url("/"), ADMIN_TOKEN).await;
    let load = traffic(&envoy);

    browser.click("Clients").await;
    let heaviest = "return document.querySelector('[aria-label=\"Top clients\"] td')?.innerText";
    wait_until_equal(Some(ABUSER.to_owned()), async || browser.run(heaviest).await).await;
    browser.click(&format!("Ban {ABUSER}")).await;
    browser.fill("Reason", MARKUP).await;
    assert_sound(&browser).await;
    browser.confirm("Ban").await;
    comes_to_answer(&envoy, ABUSER, 429).await;
    comes_to_answer(&envoy, "198.51.100.1", 200).await;
    browser.sees(MARKUP).await;
    browser.click(ABUSER).await;
    browser.sees("Banned for").await;
    browser.sees("of 100,000").await;
    assert_sound(&browser).await;
    browser.click(&format!("Unban {ABUSER}")).await;
    browser.confirm("Unban").await;
    comes_to_answer(&envoy, ABUSER, 200).await;
    load.stop().await;

    browser.click(&format!("Override {ABUSER}")).await;
    assert_eq!(browser.value("Its value").await, ABUSER);
    assert_eq!(browser.count(".notice.red").await, 0);
    browser.click("Review and save").await;
    browser.sees_element("[aria-label='Limit for them'][aria-invalid=true]:focus").await;
    browser.fill("Limit for them", "0").await;
    browser.click("Review and save").await;
    browser.confirm("Save").await;
    comes_to_answer(&envoy, ABUSER, 429).await;

    let keyed = async || envoy.get("/keyed").header("x-key", MARKUP).status().await;
    wait_until_equal(429, keyed).await;
    browser.go("#/rules/keys").await;
    browser.sees("1 client").await;
    // In the description, the tuner and the ranking.
    wait_until_equal(3, async || browser.text().await.matches(MARKUP).count()).await;
    assert_eq!(browser.count("#injected, main b").await, 0);

    browser.click("Clients").await;
    browser.choose("Under the rule", "keys").await;
    browser.fill("header:x-key", MARKUP).await;
    browser.click("Look up").await;
    browser.sees("0 of 3").await;
    browser.click(&format!("Reset {MARKUP}")).await;
    browser.confirm("Reset").await;
    browser.sees("3 of 3").await;
    assert!(!browser.url().await.contains("injected"), "a key may be secret");

    browser.go("#/history?tab=audit").await;
    browser.sees(&format!("for 1h: {MARKUP}")).await;
    let actions = "return [...document.querySelectorAll('td > .badge')].map(it => it.innerText)";
    assert_eq!(browser.run::<Vec<String>>(actions).await, ["reset", "unban", "ban", "sign in"]);
    assert_eq!(browser.count("#injected, main b").await, 0);
    assert_sound(&browser).await;

    browser.click("Explain").await;
    browser.fill("URL or path", "/x/../keyed").await;
    browser.fill("Headers", &format!("X-Key: {MARKUP}")).await;
    browser.sees("1 rule applies").await;
    browser.sees(MARKUP).await;
    assert_eq!(browser.count("#injected, main b").await, 0);
    assert_sound(&browser).await;
}
