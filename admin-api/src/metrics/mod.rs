//! `/metrics`. Labels name only rules, groups and states, never a key or a proxy, so the number of
//! series does not follow the traffic.

mod adaptive;
mod fleet;
mod page;

use std::{collections::BTreeMap, fmt, sync::Arc};

use penstock_protocol::{rules::Mode, sync::Counts};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, prometheus_text},
    registry::Registry,
};

use self::page::{Page, count};
use crate::{
    quota,
    rulebook::Edition,
    server::App,
    traffic::{HOUR, Summary},
};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub struct Snapshot {
    edition: Arc<Edition>,
    traffic: Summary,
    now_ms: u64,
    bans: usize,
    file_error: bool,
    failed_writes: u64,
}

impl Snapshot {
    /// Shows only counts that are on disk. Otherwise a crash would make a counter fall, which
    /// Prometheus takes for a restart from zero and so for a huge burst.
    pub async fn take(app: &App) -> Self {
        let edition = app.rules.current();
        let newest = edition.saved_revision().cloned();
        let (traffic, now_ms) =
            app.traffic.save(move |ledger, now| (ledger.summary(newest.as_ref(), now), now)).await;
        Self {
            edition,
            traffic,
            now_ms,
            bans: app.bans.count(now_ms),
            file_error: app.rules.watched().is_some_and(|file| file.error.is_some()),
            failed_writes: app.db.failed_writes(),
        }
    }
}

/// A quota replica has no snapshot.
pub fn render(quota: &quota::Service, snapshot: Option<Snapshot>) -> Result<String, fmt::Error> {
    let mut registry = Registry::default();
    quota.register_metrics(&mut registry);
    registry.register_collector(Box::new(Figures(snapshot)));
    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry)?;
    Ok(text)
}

struct Figures(Option<Snapshot>);

impl fmt::Debug for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Figures")
    }
}

impl Collector for Figures {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let page = &mut Page(encoder);
        let version = ([("version", env!("CARGO_PKG_VERSION"))], 1.0);
        page.gauges("build_info", "The server's version.", [version])?;
        let Some(snapshot) = &self.0 else { return Ok(()) };
        outcomes(page, snapshot)?;
        server(page, snapshot)?;
        fleet::proxies(page, snapshot)?;
        fleet::quota_calls(page, &snapshot.traffic)?;
        adaptive::limits(page, &snapshot.traffic)
    }
}

fn outcomes(page: &mut Page, Snapshot { edition, traffic, now_ms, .. }: &Snapshot) -> fmt::Result {
    let mut all = Counts::default();
    traffic.groups.values().for_each(|totals| all += totals.outcomes);
    let requests = [("allowed", all.passed()), ("denied", all.denied)];
    let requests = requests.map(|(outcome, count)| ([("outcome", outcome)], count));
    page.counters("requests", "Requests seen by all proxies.", requests)?;

    // A removed rule lingers for an hour, so that its last decisions are scraped.
    let mut rules: BTreeMap<_, _> =
        edition.file.rules.iter().map(|r| (&*r.name, Counts::default())).collect();
    for (name, (counts, last_ms)) in &traffic.rules {
        if rules.contains_key(&**name)
            || edition.saved_revision().is_none()
            || last_ms + HOUR > *now_ms
        {
            rules.insert(name, *counts);
        }
    }
    let decisions =
        rules.into_iter().flat_map(|(rule, Counts { allowed, denied, delayed, shadow_denied })| {
            [
                ("allowed", allowed),
                ("denied", denied),
                ("delayed", delayed),
                ("shadow_denied", shadow_denied),
            ]
            .map(|(outcome, count)| ([("rule", rule), ("outcome", outcome)], count))
        });
    page.counters("decisions", "Decisions by each rule.", decisions)
}

fn server(page: &mut Page, snapshot: &Snapshot) -> fmt::Result {
    let Edition { file, revision, .. } = &*snapshot.edition;
    let modes = [("enforce", Mode::Enforce), ("shadow", Mode::Shadow), ("off", Mode::Off)];
    let rules =
        modes.map(|(name, mode)| ([("mode", name)], count(&file.rules, |r| r.mode == mode)));
    page.gauges("rules", "Saved rules.", rules)?;
    page.gauges(
        "rules_revision",
        "The number of the newest revision.",
        [([], revision.number as f64)],
    )?;
    let file_error = ([], f64::from(snapshot.file_error));
    page.gauges("rule_file_error", "1 while the watched rule file is refused.", [file_error])?;
    page.gauges(
        "bans",
        "Bans in force that were made through the API.",
        [([], snapshot.bans as f64)],
    )?;
    page.counters(
        "storage_errors",
        "Failed writes to the database.",
        [([], snapshot.failed_writes)],
    )
}
