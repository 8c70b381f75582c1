use penstock_protocol::rules::Rule;
use penstock_tests::*;

use super::*;

#[tokio::test]
async fn from_an_empty_server_to_a_raised_limit_and_through_an_outage() {
    let mut server = Server::start().await;
    let browser = signed_in(&server.url("/"), ADMIN_TOKEN).await;
    assert!(!browser.url().await.contains(ADMIN_TOKEN));

    browser.sees("No proxy is reporting").await;
    browser.click("Connect a proxy").await;
    browser.sees("Waiting for the first report").await;
    assert_sound(&browser).await;
    let envoy = envoy_for(&server).await;
    browser.sees("Healthy").await;
    browser.click("Overview").await;
    browser.sees("No traffic").await;

    // A first rule takes three inputs, and a slip is named at its field.
    browser.click("New rule").await;
    browser.fill("Name", "api").await;
    browser.fill("Path values", "/api/**").await;
    browser.fill("Limit", "5 per fortnight").await;
    browser.sees_element("[aria-label=Limit][aria-invalid=true]").await;
    browser.fill("Limit", "5 per hour").await;
    browser.sees("5 per hour per IP on /api/**").await;
    assert_sound(&browser).await;
    browser.click("Review and save").await;
    browser.sees("These are the first saved rules").await;
    browser.confirm("Save").await;
    browser.sees("In force on 1 of 1 proxy").await;

    let load = traffic(&envoy);
    comes_to_answer(&envoy, ABUSER, 429).await;
    browser.click("Overview").await;
    browser.sees_element(".chart:not(.short) .layer.orange polyline").await;
    browser.press_on(".chart", "\u{e012}").await;
    browser.sees_element(".tooltip").await;
    browser.sees(ABUSER).await;
    assert_sound(&browser).await;

    browser.go("#/rules/api/edit").await;
    browser.fill("Limit", "100000/s").await;
    browser.click("Review and save").await;
    browser.sees("Counts are kept").await;
    browser.confirm("Save").await;
    comes_to_answer(&envoy, ABUSER, 200).await;
    let from_abuser = |_| envoy.get("/api/items").header("x-forwarded-for", ABUSER);
    assert_eq!(send_many(50, 4, from_abuser).await.of(200), 50);
    load.stop().await;

    // A draft outlives the server, and the session does too.
    browser.click("Edit").await;
    browser.fill("Description", "Typed before the outage").await;
    assert_eq!(browser.console_problems().await, [""; 0]);
    server.process.kill();
    browser.sees("The server cannot be reached").await;
    server.restart().await;
    browser.sees_no("The server cannot be reached").await;
    browser.click("Review and save").await;
    browser.confirm("Save").await;
    assert_eq!(server.get::<Rule>("/rules/api").await.description, "Typed before the outage");
    let mut logged = browser.console_problems().await;
    logged.retain(|line| !line.contains("net::ERR_"));
    assert_eq!(logged, [""; 0]);

    browser.click("Edit").await;
    browser.click("Delete").await;
    browser.confirm("Delete").await;
    browser.sees("No rules yet").await;
    drop(envoy);
    browser.click("Overview").await;
    browser.sees("1 proxy stopped reporting").await;
    assert_eq!(browser.console_problems().await, [""; 0]);
}
