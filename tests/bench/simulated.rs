//! Proxies that speak the sync protocol without Envoy, so that one machine can hold a thousand.

use std::{
    fmt::Write,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use penstock_protocol::sync::{self, Balance, Counts, Reply, Report, Seen};
use penstock_tests::{Fetch, PROXY_TOKEN, Server, client, wait_until};
use reqwest::RequestBuilder;
use tokio::task::JoinSet;

/// Each report adds this to every rule.
const GROWTH: Counts = Counts { allowed: 97, denied: 3, delayed: 0, shadow_denied: 0 };
const GROUPS: usize = 4;
const CLIENTS: u32 = 1_000_000;

/// They stop when this is dropped.
pub struct SimulatedProxies {
    answered: Arc<AtomicU64>,
    tasks: JoinSet<()>,
}

impl SimulatedProxies {
    /// Every one of `rules` has traffic on every proxy in every report.
    pub async fn start(server: &Server, count: usize, rules: Vec<String>) -> Self {
        let (answered, rules, client) = (Arc::new(AtomicU64::new(0)), Arc::new(rules), client());
        let mut tasks = JoinSet::new();
        for index in 0..count {
            let call = client.post(server.url(sync::PATH)).bearer_auth(PROXY_TOKEN);
            let (answered, rules) = (answered.clone(), rules.clone());
            tasks.spawn(async move {
                tokio::time::sleep(Duration::from_secs(1).mul_f64(index as f64 / count as f64))
                    .await;
                report_for_ever(index, call, &rules, &answered).await;
            });
        }
        let proxies = Self { answered, tasks };
        wait_until("the proxies to settle", async || proxies.answered() >= 4 * count as u64).await;
        proxies
    }

    /// How many reports the server has answered.
    pub fn answered(&self) -> u64 {
        self.answered.load(Relaxed)
    }

    /// A proxy stops only if a call fails.
    pub fn all_running(&mut self) -> bool {
        self.tasks.try_join_next().is_none()
    }
}

/// Fills the charts as `count` proxies would have in `time`: the server spreads a first report over
/// its span.
pub async fn report_the_past(server: &Server, count: usize, rules: &[String], time: Duration) {
    let reports = time.as_secs() * (count / GROUPS) as u64;
    let grown = |n| Counts { allowed: GROWTH.allowed * n, denied: GROWTH.denied * n, ..GROWTH };
    for group in 0..GROUPS {
        let report = Report {
            boot: "earlier".to_owned(),
            group: format!("group-{group}"),
            span_ms: time.as_millis() as u64,
            requests: grown(reports * rules.len() as u64),
            decisions: rules.iter().map(|rule| (rule.clone(), grown(reports))).collect(),
            ..Report::default()
        };
        let call = client().post(server.url(sync::PATH)).bearer_auth(PROXY_TOKEN);
        call.json(&report).reply().await.success();
    }
}

/// Fills the last day of heavy keys. The server files keys by its own clock, so they cannot be
/// reported: the fullest ten seconds that it has stored are copied to every earlier slot.
pub fn copy_keys_to_the_past(server: &Server) -> rusqlite::Result<usize> {
    rusqlite::Connection::open(server.data().join("penstock.db"))?.execute(
        "WITH RECURSIVE
            levels(step, slots) AS (VALUES (10000, 30), (60000, 60), (600000, 36), (3600000, 24)),
            ages(age) AS (VALUES (1) UNION ALL SELECT age + 1 FROM ages WHERE age < 60),
            fullest(start) AS (SELECT start_ms FROM sketches WHERE step_ms = 10000
                GROUP BY start_ms ORDER BY sum(length(keys)) DESC LIMIT 1)
        INSERT OR IGNORE INTO sketches
        SELECT step, (start / step - age) * step, rule, proxy_group, keys
        FROM levels, ages, fullest, sketches
        WHERE age <= slots AND step_ms = 10000 AND start_ms = start",
        [],
    )
}

async fn report_for_ever(
    index: usize,
    call: RequestBuilder,
    rules: &[String],
    answered: &AtomicU64,
) {
    let mut random = fastrand::Rng::with_seed(index as u64);
    let mut report = Report {
        boot: format!("{:032x}", random.u128(..)),
        node: format!("envoy-{index}"),
        group: format!("group-{}", index % GROUPS),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        ..Report::default()
    };
    let (mut each_rule, mut key_budget, mut last_sent) = (Counts::default(), 0, Instant::now());
    loop {
        each_rule += GROWTH;
        rules.iter().for_each(|_| report.requests += GROWTH);
        report.sequence += 1;
        report.span_ms = last_sent.elapsed().as_millis() as u64;
        report.keys_span_ms = report.span_ms;
        last_sent = Instant::now();
        let body = body(&report, rules, each_rule, key_budget, &mut random);
        let request = call.try_clone().expect("a request without a body").body(body);
        let reply: Reply =
            request.header("content-type", "application/json").reply().await.success().json();
        answered.fetch_add(1, Relaxed);
        report.revision = reply.revision;
        report.seen = Seen {
            run: Some(reply.run),
            bans_version: Some(reply.bans_version),
            last_reset: Some(reply.last_reset),
        };
        let balance = |id| Balance { id, capacity: 100, remaining: 50, ..Balance::default() };
        report.balances = reply.lookups.iter().map(|lookup| balance(lookup.id)).collect();
        key_budget = reply.key_budget as usize;
    }
}

/// Writes the two large fields directly: unoptimised serde would cost more than the server does.
fn body(
    report: &Report,
    rules: &[String],
    each_rule: Counts,
    key_budget: usize,
    random: &mut fastrand::Rng,
) -> String {
    let counts = serde_json::to_string(&each_rule).expect("JSON");
    let decisions: Vec<_> = rules.iter().map(|rule| format!(r#""{rule}":{counts}"#)).collect();
    let per_rule = (key_budget / rules.len()).clamp(1, 16);
    let in_turn = rules.iter().cycle().skip(random.usize(..rules.len()));
    let keys: Vec<_> = in_turn
        .take(key_budget.min(rules.len()))
        .map(|rule| {
            let mut entries = String::new();
            for rank in 0..per_rule as u32 {
                // A few clients are heavy everywhere, and most are seen once.
                let client = if random.bool() { rank } else { random.u32(16..CLIENTS) };
                let key = (u128::from(client) + 1)
                    .wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835);
                let _ = write!(
                    entries,
                    r#",{{"key":"{key:032x}","label":"…{:04x}","requests":5,"refused":{}}}"#,
                    client % 0x1_0000,
                    u8::from(client == 0),
                );
            }
            format!(r#""{rule}":[{}]"#, &entries[1..])
        })
        .collect();
    let small = serde_json::to_string(report).expect("JSON");
    let (head, tail) = small.split_once(r#""decisions":{},"keys":{}"#).expect("the empty fields");
    format!(r#"{head}"decisions":{{{}}},"keys":{{{}}}{tail}"#, decisions.join(","), keys.join(","))
}
