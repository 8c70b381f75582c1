//! The dashboard in Chromium, over a real server and a real Envoy.

mod access;
mod clients;
mod drafts;
mod editing;
mod first_run;
mod memory;
mod proxies;

use penstock_tests::*;

const ABUSER: &str = "203.0.113.66";

async fn envoy_for(server: &Server) -> Envoy {
    Envoy::with("{}").server(server).trusted_hops(1).start().await
}

/// Follows the link that the server prints.
async fn signed_in(base: &str, token: &str) -> Browser {
    let browser = Browser::start().await;
    browser.open(&format!("{base}#token={token}")).await;
    browser.sees("Requests per second").await;
    browser
}

/// Three requests in four come from [`ABUSER`], and the rest from ten others.
fn traffic(envoy: &Envoy) -> Load {
    let (client, url) = (client(), envoy.url("/api/items"));
    Load::start(1, move |number| {
        let address = match number % 4 {
            0 => format!("198.51.100.{}", number / 4 % 10),
            _ => ABUSER.to_owned(),
        };
        client.get(&url).header("x-forwarded-for", address)
    })
}

async fn comes_to_answer(envoy: &Envoy, address: &str, status: u16) {
    let request = |_| envoy.get("/api/items").header("x-forwarded-for", address);
    let what = format!("{address} to get {status}");
    wait_until(&what, async || send_many(50, 4, request).await.of(status) > 0).await;
}

async fn assert_sound(browser: &Browser) {
    assert_eq!(browser.accessibility_problems().await, [""; 0], "{}", browser.url().await);
    assert_eq!(browser.console_problems().await, [""; 0]);
}
