//! Headless Chromium, driven as a user would: by the words on the page.

use std::{fs, process::Command, time::Instant};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::TempDir;
use thirtyfour::prelude::*;

use crate::{PATIENCE, Port, Process, client, repository};

/// Every method waits for what it needs, and panics with the page's text if that never comes.
pub struct Browser {
    driver: WebDriver,
    _chromedriver: Process,
    _port: Port,
    _profile: TempDir,
}

impl Browser {
    pub async fn start() -> Self {
        let (port, profile) = (Port::reserve(), TempDir::new().expect("a profile folder"));
        let mut command = Command::new("chromedriver");
        command.arg(format!("--port={port}")).env("TMPDIR", profile.path());
        let mut chromedriver = Process::spawn(&mut command);
        let (client, status) = (client(), port.url("/status"));
        chromedriver.wait_until_ready(async |_| client.get(&status).send().await.is_ok()).await;

        let mut args = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--disable-ipc-flooding-protection",
            "--disable-dev-shm-usage",
            "--hide-scrollbars",
        ];
        // SAFETY: `geteuid` takes no arguments and cannot fail.
        if unsafe { libc::geteuid() } == 0 {
            args.push("--no-sandbox");
        }
        let capabilities = json!({
            "goog:chromeOptions": {"args": args},
            "goog:loggingPrefs": {"browser": "ALL"},
            "timeouts": {"script": PATIENCE.as_secs() * 1_000},
        });
        let capabilities: Capabilities = serde_json::from_value(capabilities).expect("an object");
        let driver = WebDriver::builder(port.url(""), capabilities).client(client).connect().await;
        let driver = driver.unwrap_or_else(|error| panic!("{error}\n{}", chromedriver.log()));
        // The browser ends with chromedriver's process group.
        driver.clone().leak().expect("a new session");
        let browser = Self { driver, _chromedriver: chromedriver, _port: port, _profile: profile };
        browser.resize(1360, 900).await;
        browser
    }

    pub async fn open(&self, url: &str) {
        self.driver.goto(url).await.expect("the page opens");
    }

    /// Moves to an address within the dashboard, such as `#/rules`.
    pub async fn go(&self, hash: &str) {
        self.run::<Value>(&format!("location.hash = {}", json!(hash))).await;
    }

    pub async fn url(&self) -> String {
        self.run("return location.href").await
    }

    pub async fn text(&self) -> String {
        self.run("return document.body.innerText").await
    }

    pub async fn sees(&self, words: &str) {
        self.until(&format!("the words {words:?}"), async || self.text().await.contains(words))
            .await;
    }

    pub async fn sees_no(&self, words: &str) {
        self.until(&format!("{words:?} to go"), async || !self.text().await.contains(words)).await;
    }

    /// Counted in the page: an element that the driver has found stays in memory, with its screen.
    pub async fn count(&self, selector: &str) -> usize {
        self.run(&format!("return document.querySelectorAll({}).length", json!(selector))).await
    }

    pub async fn sees_element(&self, selector: &str) {
        self.until(selector, async || self.count(selector).await > 0).await;
    }

    /// Presses the button or follows the link with this name, in the open dialog if there is one.
    pub async fn click(&self, name: &str) {
        let named = format!("[normalize-space()={name:?} or @aria-label={name:?}]");
        let path = format!("//*[self::button or self::a or self::summary][not(@disabled)]{named}");
        self.act(&path, async |element| element.click().await).await;
    }

    /// Presses the dialog's own button, and waits for it to close.
    pub async fn confirm(&self, name: &str) {
        self.sees_element("dialog[open]").await;
        self.click(name).await;
        self.until("the dialog to close", async || self.count("dialog[open]").await == 0).await;
    }

    /// Types over whatever the input with this label holds.
    pub async fn fill(&self, label: &str, text: &str) {
        let [control, release, erase] = [Key::Control, Key::Null, Key::Backspace].map(char::from);
        self.press(label, &format!("{control}a{release}{erase}{text}")).await;
    }

    pub async fn press(&self, label: &str, keys: &str) {
        let path = format!("//*[self::input or self::textarea][@aria-label={label:?}]");
        self.act(&path, async |element| element.send_keys(keys).await).await;
    }

    pub async fn choose(&self, label: &str, option: &str) {
        let path = format!("//select[@aria-label={label:?}]/option[normalize-space()={option:?}]");
        self.act(&path, async |element| element.click().await).await;
    }

    pub async fn value(&self, label: &str) -> String {
        let selector = format!(":is(input, textarea, select)[aria-label={label:?}]");
        self.sees_element(&selector).await;
        self.run(&format!("return document.querySelector({}).value", json!(selector))).await
    }

    /// Sends keys to the first element that the CSS selector finds.
    pub async fn press_on(&self, selector: &str, keys: &str) {
        self.sees_element(selector).await;
        let element = self.driver.find(By::Css(selector)).await.expect("the element");
        element.send_keys(keys).await.expect("keys are sent");
    }

    async fn act(&self, path: &str, action: impl AsyncFn(&WebElement) -> WebDriverResult<()>) {
        let path = format!("(//dialog[@open] | //body[not(.//dialog[@open])]){path}");
        let attempt = async || {
            let element = self.driver.find(By::XPath(&path)).await?;
            // To the middle, clear of the bar along the bottom of a narrow screen.
            element.scroll_into_view().await?;
            action(&element).await
        };
        self.until(&path, async || attempt().await.is_ok()).await;
    }

    pub async fn until(&self, what: &str, holds: impl AsyncFn() -> bool) {
        let start = Instant::now();
        while !holds().await {
            if start.elapsed() > PATIENCE {
                let (text, console) = (self.text().await, self.console_problems().await);
                panic!("gave up waiting for {what}. The page:\n{text}\nThe console: {console:#?}");
            }
            tokio::time::sleep(PATIENCE / 2_000).await;
        }
    }

    /// Runs a function body in the page. A promise that it returns is awaited.
    pub async fn run<T: DeserializeOwned>(&self, script: &str) -> T {
        let result = self.driver.execute(script, Vec::new()).await.expect("the script runs");
        result.convert().expect("the script's result")
    }

    /// A call of the Chrome DevTools Protocol.
    pub async fn devtools(&self, method: &str, parameters: Value) -> Value {
        self.driver.cdp().send_raw(method, parameters).await.expect(method)
    }

    pub async fn resize(&self, width: u32, height: u32) {
        let size =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", size).await;
    }

    /// `light` or `dark`, as the system's preference.
    pub async fn prefer(&self, scheme: &str) {
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.devtools("Emulation.setEmulatedMedia", features).await;
    }

    pub async fn screenshot(&self) -> Vec<u8> {
        self.driver.screenshot_as_png().await.expect("a screenshot")
    }

    /// The errors and warnings that the console got since the last call.
    pub async fn console_problems(&self) -> Vec<String> {
        let entries = self.driver.browser_log().await.expect("the console's log");
        let problems = entries.into_iter().filter(|it| matches!(&*it.level, "SEVERE" | "WARNING"));
        problems.map(|entry| entry.message).collect()
    }

    /// What axe-core finds serious or critical on the page as it stands.
    pub async fn accessibility_problems(&self) -> Vec<String> {
        if self.run("return !window.axe").await {
            let path = repository().join(".tools/node_modules/axe-core/axe.min.js");
            let axe = fs::read_to_string(path).expect("axe-core, which `make test` installs");
            self.run::<Value>(&axe).await;
        }
        self.run(
            "return axe.run({resultTypes: ['violations']}).then(({violations}) => violations
                .filter(rule => ['serious', 'critical'].includes(rule.impact))
                .flatMap(rule => rule.nodes.map(node => `${node.html}: ${node.failureSummary}`)))",
        )
        .await
    }
}
