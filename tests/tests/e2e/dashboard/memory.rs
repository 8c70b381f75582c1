use penstock_tests::*;
use serde_json::json;

/// Runs before the page's own scripts, to keep hold of the module's memory.
const PROBE: &str = "const instantiate = WebAssembly.instantiateStreaming;
    WebAssembly.instantiateStreaming = (...all) =>
        instantiate(...all).then(made => (window.heap = made.instance.exports.memory, made))";

/// Ten rounds of the screens with the most effects. Gives the module's size in pages of 64 KiB.
const ROUNDS: &str = "return (async () => {
    for (let round = 0; round < 10; round++) {
        for (const screen of ['', 'rules', 'rules/api', 'clients']) {
            location.replace('#/' + screen);
            await new Promise(done => addEventListener('hashchange', done, {once: true}));
        }
        await fetch('healthz');
    }
    return heap.buffer.byteLength >> 16;
})()";

#[tokio::test]
async fn closed_screens_leave_nothing_in_memory() {
    let server = Server::start().await;
    server.save_rules("rules: [{name: api, key: ip, limit: 5/s}]").await;
    let browser = Browser::start().await;
    browser.devtools("Page.addScriptToEvaluateOnNewDocument", json!({"source": PROBE})).await;
    browser.open(&server.url(&format!("/#token={ADMIN_TOKEN}"))).await;
    browser.click("History").await;
    browser.sees("Revision 1").await;

    let mut pages = [0u32; 6];
    for size in &mut pages {
        *size = browser.run(ROUNDS).await;
    }
    // Answers that are still on their way take some room.
    assert!(pages[5] <= pages[0] + 1, "{pages:?}");
}
