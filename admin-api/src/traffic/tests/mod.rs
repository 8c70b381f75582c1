//! The ledger on virtual time, with checkpoints through a real database.

mod absurd;
mod counting;
mod keys;
mod series;

use std::collections::BTreeMap;

use penstock_protocol::sync::{Counts, Seen};
use tempfile::TempDir;

use super::*;

/// Midnight.
const START: u64 = 20_000 * DAY;

struct Server {
    ledger: Ledger,
    now_ms: u64,
    run: u64,
    db: Db,
    _folder: TempDir,
}

/// Reports as the filter does.
#[derive(Default)]
struct Proxy {
    boot: String,
    group: String,
    sequence: u64,
    answered_ms: u64,
    run: Option<u64>,
    requests: Counts,
    decisions: BTreeMap<String, Counts>,
    acknowledged: BTreeMap<String, Counts>,
}

impl Server {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let db = Db::open(&folder.path().join("penstock.db")).unwrap();
        let ledger = Ledger::restore(Checkpoint::default(), START);
        Self { ledger, now_ms: START, run: 1, db, _folder: folder }
    }

    fn proxy(&self, boot: &str, group: &str) -> Proxy {
        Proxy {
            boot: boot.into(),
            group: group.into(),
            answered_ms: self.now_ms,
            ..Proxy::default()
        }
    }

    fn after(&mut self, pause_ms: u64) -> &mut Self {
        self.now_ms += pause_ms;
        self
    }

    /// Counts a report whose reply is lost.
    fn hear(&mut self, proxy: &mut Proxy) {
        self.ledger.record(proxy.report(self.now_ms), self.now_ms).unwrap();
    }

    fn sync(&mut self, proxy: &mut Proxy) {
        self.hear(proxy);
        let same_run = proxy.run.replace(self.run) == Some(self.run);
        proxy.acknowledged = if same_run { proxy.decisions.clone() } else { BTreeMap::new() };
        proxy.answered_ms = self.now_ms;
    }

    fn save(&mut self) {
        let checkpoint = self.ledger.checkpoint(false, self.now_ms);
        self.db.write(|db| checkpoint.store(db)).unwrap();
        self.ledger.confirm_checkpoint();
    }

    fn crash_and_restart(&mut self) {
        self.now_ms += 1;
        self.run += 1;
        self.ledger = Ledger::restore(self.db.read(db::traffic::load).unwrap(), self.now_ms);
    }

    fn total(&self, rule: &str) -> u64 {
        let summary = self.ledger.summary(None, self.now_ms);
        summary.rules.get(rule).map_or(0, |(counts, _)| counts.allowed)
    }

    fn requests(&self) -> u64 {
        let summary = self.ledger.summary(None, self.now_ms);
        summary.groups.values().map(|totals| totals.outcomes.allowed).sum()
    }

    /// Allowed in each step of the range that ends now, as it is shown once it has settled.
    fn chart(&self, filter: &Filter, range_ms: u64, points: u32) -> Vec<Option<u64>> {
        let window = Window::new(range_ms, None, points, self.now_ms + 2 * SECOND);
        let points = self.ledger.series(filter, &window).into_iter();
        points.map(|point| point.map(|counts| counts.allowed)).collect()
    }
}

impl Proxy {
    fn allow(&mut self, rule: &str, requests: u64) -> &mut Self {
        self.requests.allowed += requests;
        self.decisions.entry(rule.to_owned()).or_default().allowed += requests;
        self
    }

    fn report(&mut self, now_ms: u64) -> Report {
        self.sequence += 1;
        let mut decisions = self.decisions.clone();
        decisions.retain(|rule, counts| self.acknowledged.get(rule) != Some(counts));
        Report {
            boot: self.boot.clone(),
            group: self.group.clone(),
            sequence: self.sequence,
            span_ms: now_ms - self.answered_ms,
            seen: Seen { run: self.run, ..Seen::default() },
            requests: self.requests,
            decisions,
            ..Report::default()
        }
    }
}

fn rule(name: &str) -> Filter {
    Filter { rule: Some(name.to_owned()), group: None }
}
