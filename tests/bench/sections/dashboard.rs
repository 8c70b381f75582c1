//! The dashboard's size, speed and memory, in Chromium, with 1,000 rules that all see traffic.

use anyhow::{Result, ensure};
use penstock_tests::{ADMIN_TOKEN, Browser, Envoy, Load, Server, client};
use serde_json::{Value, json};

use crate::{
    Options,
    report::{Report, Target},
    stats::{figure, median},
};

const RULES: usize = 1_000;
/// What an hour holds, at one a second.
const REFRESHES: u32 = 3_600;

/// Runs before the page's own scripts. It notes when a chart is first drawn, and keeps hold of the
/// module's memory and of the page's clock, so that the clock can be run fast.
const PROBES: &str = "
    new MutationObserver((_, observer) => {
        if (!document.querySelector('.chart polyline')) return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => window.firstChart = performance.now()));
    }).observe(document, {childList: true, subtree: true});
    const instantiate = WebAssembly.instantiateStreaming, every = setInterval, call = fetch;
    WebAssembly.instantiateStreaming = (...all) =>
        instantiate(...all).then(made => (window.heap = made.instance.exports.memory, made));
    window.setInterval = (tick, period) => every(window.tick = tick, period);
    window.charts = 0;
    window.fetch = request => call(request).finally(() => charts += /series/.test(request.url));
    window.painted = async (act, isDone) => {
        const start = performance.now();
        act();
        do await new Promise(requestAnimationFrame); while (!isDone());
        await new Promise(done => setTimeout(done));
        return performance.now() - start;
    };";

/// (name, the screen it starts from, what is done, what shows that it is drawn).
const ACTIONS: [(&str, &str, &str, &str); 3] = [
    (
        "Opening the list of 1,000 rules",
        "#/explain",
        "location.hash = '#/rules'",
        "$('.spark svg')",
    ),
    (
        "A search of 1,000 rules",
        "#/rules",
        "type('[type=search]', 'rule-9')",
        "$('tbody a').innerText == 'rule-9'",
    ),
    (
        "A key in the editor",
        "#/rules/rule-1/edit",
        "type('[aria-label=Limit]', '77/s')",
        "$('.sentence')?.innerText.startsWith('77')",
    ),
];

pub async fn run(options: &Options, report: &mut Report) -> Result<()> {
    let server = Server::start().await;
    let rule = |n| json!({"name": format!("rule-{n}"), "match": {"paths": format!("/{n}")}, "key": "ip", "limit": "2/min"});
    server
        .save_rules(&json!({"rules": (0..RULES).map(rule).collect::<Vec<_>>()}).to_string())
        .await;
    let envoy = Envoy::with("{}").server(&server).trusted_hops(1).start().await;
    let (client, base) = (client(), envoy.url(""));
    let load = Load::start(4, move |n| {
        let address = format!("198.51.100.{}", n % 3);
        client.get(format!("{base}/{}", n % RULES)).header("x-forwarded-for", address)
    });
    let browser = Browser::start().await;
    browser.devtools("Performance.enable", json!({"timeDomain": "threadTicks"})).await;
    browser.devtools("Page.addScriptToEvaluateOnNewDocument", json!({"source": PROBES})).await;
    browser.open(&server.url(&format!("/#token={ADMIN_TOKEN}"))).await;
    load.wait_for_more(2 * RULES).await;
    browser.sees_element(".chart polyline").await;

    let rounds = options.rounds.unwrap_or(5);
    let (size, starts) = cold_start(&browser, &server, rounds).await;
    let first_chart = medians(&starts).0;
    report.target(Target::at_most("Dashboard, compressed", size, 700.0, "kB"));
    report.target(Target::at_most("Dashboard, first chart", first_chart, 1_000.0, "ms"));
    let mut rows = vec![
        vec!["Download, all files".to_owned(), format!("{} kB", figure(size)), String::new()],
        row("First chart, with an empty cache", &starts),
    ];
    let mut slowest = 0.0;
    for (name, from, act, is_done) in ACTIONS {
        let mut times = Vec::new();
        for _ in 0..rounds {
            times.push(time_to_paint(&browser, from, act, is_done).await);
        }
        slowest = medians(&times).0.max(slowest);
        rows.push(row(name, &times));
    }
    report.target(Target::at_most(
        "Dashboard, slowest action with 1,000 rules",
        slowest,
        100.0,
        "ms",
    ));
    if options.wants("memory") {
        load.stop().await;
        let early = memory_after(&browser, REFRESHES / 6).await;
        let late = memory_after(&browser, REFRESHES - REFRESHES / 6).await;
        for (name, (megabytes, nodes)) in [("10 minutes'", early), ("an hour's", late)] {
            let held = format!("{} MB, {} DOM nodes", figure(megabytes), figure(nodes));
            rows.push(vec![format!("Memory after {name} refreshes"), held, String::new()]);
        }
        report.target(Target::at_most(
            "Dashboard, memory after an hour over that after 10 minutes",
            late.0 / early.0,
            1.1,
            "×",
        ));
    }
    report.table(&["", "Measured", "CPU of the page's thread"], rows);
    report.note(format!(
        "Headless Chromium on loopback, with 1,000 rules that all see traffic. Times are medians of \
         {rounds}, and end when the frame is painted. Memory is the module's plus JavaScript's heap, \
         with the page's clock run fast, and a visit to every screen for each minute of it."
    ));
    let problems = browser.console_problems().await;
    ensure!(problems.is_empty(), "the console has {problems:?}");
    Ok(())
}

/// Milliseconds on the clock, and of CPU. A busy machine stretches only the first.
type Timing = (f64, f64);

fn medians(timings: &[Timing]) -> Timing {
    let (clock, cpu): (Vec<_>, Vec<_>) = timings.iter().copied().unzip();
    (median(&clock), median(&cpu))
}

fn row(name: &str, timings: &[Timing]) -> Vec<String> {
    let (clock, cpu) = medians(timings);
    vec![name.to_owned(), format!("{} ms", figure(clock)), format!("{} ms", figure(cpu))]
}

/// The milliseconds of CPU that the page's thread has spent on tasks.
async fn cpu(browser: &Browser) -> f64 {
    let all = browser.devtools("Performance.getMetrics", json!({})).await;
    let mut metrics = all["metrics"].as_array().into_iter().flatten();
    let tasks = metrics.find(|metric| metric["name"] == "TaskDuration");
    tasks.and_then(|metric| metric["value"].as_f64()).expect("a task duration") * 1e3
}

/// The kilobytes downloaded, and the milliseconds until a chart is on the screen.
async fn cold_start(browser: &Browser, server: &Server, rounds: u32) -> (f64, Vec<Timing>) {
    let mut times = Vec::new();
    for _ in 0..rounds {
        browser.open("about:blank").await;
        browser.devtools("Network.clearBrowserCache", json!({})).await;
        browser.open(&server.url("/")).await;
        browser.until("a chart", async || browser.run("return 'firstChart' in window").await).await;
        // The count starts again with each page.
        times.push((browser.run("return firstChart").await, cpu(browser).await));
    }
    let bytes = "return performance.getEntries().filter(file => !file.name.includes('/api/'))
        .reduce((sum, file) => sum + (file.encodedBodySize ?? 0), 0)";
    (browser.run::<f64>(bytes).await / 1e3, times)
}

async fn time_to_paint(browser: &Browser, from: &str, act: &str, is_done: &str) -> Timing {
    browser.go("#/proxies").await;
    browser.sees("Healthy").await;
    browser.go(from).await;
    browser.sees_no("Healthy").await;
    if from == "#/rules" {
        browser.sees_element(".spark svg").await;
    } else if from.ends_with("/edit") {
        browser.fill("Limit", "2/min").await;
    }
    let before = cpu(browser).await;
    let clock = browser
        .run(&format!(
            "const $ = selector => document.querySelector(selector);
             const type = (selector, text) => {{
                 $(selector).value = text;
                 $(selector).dispatchEvent(new Event('input'));
             }};
             return painted(() => {act}, () => {is_done})"
        ))
        .await;
    (clock, cpu(browser).await - before)
}

/// Megabytes and DOM nodes. The range alternates, so that each refresh redraws the chart.
async fn memory_after(browser: &Browser, refreshes: u32) -> (f64, f64) {
    const A_MINUTE: &str = "return (async () => {
        const pause = millis => new Promise(done => setTimeout(done, millis));
        for (const screen of ['rules', 'rules/rule-1', 'new', 'clients', 'explain', 'history']) {
            location.hash = '#/' + screen;
            await pause(30);
        }
        for (let second = 0; second < 60; second++) {
            const drawn = charts;
            location.replace('#/?range=' + (second % 2 ? '1m' : '5m'));
            tick();
            while (charts == drawn) await pause(1);
        }
    })()";
    for _ in 0..refreshes / 60 {
        browser.run::<Value>(A_MINUTE).await;
    }
    browser.go("#/?range=1h").await;
    browser.sees_element("td .mono").await;
    browser.devtools("HeapProfiler.collectGarbage", json!({})).await;
    let number = |value: &Value| value.as_f64().expect("a number");
    let script = number(&browser.devtools("Runtime.getHeapUsage", json!({})).await["usedSize"]);
    let nodes = number(&browser.devtools("Memory.getDOMCounters", json!({})).await["nodes"]);
    ((script + browser.run::<f64>("return heap.buffer.byteLength").await) / 1e6, nodes)
}
