//! Makes the pictures in docs/images from `penstock demo`.

use std::{fs, time::Duration};

use anyhow::{Context, Result, ensure};
use penstock_tests::{Browser, Port, Process, penstock, repository};

/// Half of the time that the charts show.
const HALF_A_MINUTE: Duration = Duration::from_secs(33);

#[tokio::main]
async fn main() -> Result<()> {
    let [dashboard, first, second] = [(); 3].map(|()| Port::reserve());
    let mut demo = Process::spawn(penstock().args([
        "demo".to_owned(),
        format!("--dashboard-port={dashboard}"),
        format!("--envoy-ports={first},{second}"),
    ]));
    demo.wait_for_log("Ctrl-C stops everything").await;
    let log = demo.log();
    let link = log.split_whitespace().find(|word| word.contains("#token=")).context("no link")?;
    let browser = Browser::start().await;
    browser.open(link).await;
    browser.sees("Requests per second").await;

    // An edit in the middle of the minute puts a mark on the charts.
    tokio::time::sleep(HALF_A_MINUTE).await;
    browser.go("#/rules/per-client/edit").await;
    browser.fill("Limit", "5/s").await;
    save(&browser, "editor", 900).await?;
    browser.click("Review and save").await;
    browser.confirm("Save").await;
    tokio::time::sleep(HALF_A_MINUTE).await;

    browser.go("#/?range=1m").await;
    browser.sees_element("td .mono").await;
    browser.sees_element(".spark svg").await;
    browser.sees_element(".chart polyline").await;
    save(&browser, "overview", 890).await?;

    browser.go("#/rules/per-client?range=1m").await;
    browser.sees("would be refused").await;
    browser.sees_element(".chart polyline").await;
    save(&browser, "rule", 1_030).await?;

    browser.prefer("dark").await;
    browser.go("#/clients?range=1m").await;
    browser.sees("Share refused").await;
    browser.press_on("td a", "\n").await;
    browser.sees("Remaining").await;
    save(&browser, "clients", 760).await?;

    let problems = browser.console_problems().await;
    ensure!(problems.is_empty(), "the console has {problems:?}");
    demo.terminate().await;
    Ok(())
}

async fn save(browser: &Browser, name: &str, height: u32) -> Result<()> {
    browser.resize(1_360, height).await;
    browser.run::<()>("document.activeElement.blur(); scrollTo(0, 0)").await;
    let path = repository().join(format!("docs/images/{name}.png"));
    fs::create_dir_all(path.parent().context("no folder")?)?;
    fs::write(&path, browser.screenshot().await)?;
    println!("{}", path.display());
    Ok(())
}
