//! Turns proxies' cumulative reports into totals, series and sketches. No IO and no clock.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use penstock_protocol::{
    api::Proxy,
    sync::{AdaptiveStatus, Report},
};

use super::{
    account::{Group, MAX_SERIES, Since},
    counters::{self, Lanes},
    sketch,
    slots::SavedKeys,
    track::{DAY, HOUR, MINUTE, SECOND, TIERS},
};

pub const MAX_GROUPS: usize = 256;
/// Live or remembered. The longest silent make way.
pub const MAX_PROXIES: usize = 10_000;

pub const STALE_MS: u64 = 5 * SECOND;
pub const LISTED_MS: u64 = 5 * MINUTE;
/// How long a silent proxy's counters are remembered, in case it was only cut off.
const REMEMBERED_MS: u64 = 7 * DAY;

/// Entries a second that the whole fleet may report, shared out between proxies.
const KEY_BUDGET: u32 = 30_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ProxyId {
    pub group: String,
    pub boot: String,
}

#[derive(Default)]
pub struct Ledger {
    pub(super) groups: BTreeMap<String, Group>,
    pub(super) proxies: HashMap<ProxyId, Record>,
    pub(super) dropped_proxies: Vec<ProxyId>,
    pub(super) dropped_totals: Vec<(String, String)>,
    /// A proxy last heard at or before this time may have been forgotten.
    pub(super) forgotten_until_ms: u64,
    pub(super) started_ms: u64,
    pub(super) series: usize,
    /// How many accounts have keys.
    pub(super) sketches: usize,
    /// Kept until a checkpoint has stored them.
    pub(super) closed_keys: Vec<SavedKeys>,
}

#[derive(Default)]
pub(super) struct Record {
    pub status: Proxy,
    pub sequence: u64,
    pub decisions: HashMap<Arc<str>, Lanes>,
    pub adaptive: BTreeMap<String, AdaptiveStatus>,
    pub forgot_ms: u64,
    /// Set while it has yet to send every rule's counters to this run of the server.
    pub resend_since: Option<Since>,
    /// Its earlier counts are in the totals but its baselines are lost, so each counter's first
    /// reading is only noted.
    pub returned: bool,
    pub unsaved: bool,
}

/// What a proxy is told about its fleet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub proxies: u32,
    pub key_budget: u32,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Full {
    #[error("the server tracks at most {MAX_GROUPS} groups")]
    Groups,
    #[error("the server tracks at most {MAX_PROXIES} proxies")]
    Proxies,
}

impl Ledger {
    pub fn record(&mut self, report: Report, now_ms: u64) -> Result<Receipt, Full> {
        // After the clock has stepped back, reports must still count as later than the start.
        self.started_ms = self.started_ms.min(now_ms);
        let id = ProxyId { group: report.group.clone(), boot: report.boot.clone() };
        if self.groups.len() >= MAX_GROUPS && !self.groups.contains_key(&id.group) {
            return Err(Full::Groups);
        }
        match self.proxies.remove(&id) {
            Some(record) if report.sequence <= record.sequence => {
                self.proxies.insert(id.clone(), record);
            }
            known => {
                let mut record = known.map_or_else(|| self.admit(&report, now_ms), Ok)?;
                self.count(&mut record, report, now_ms);
                self.proxies.insert(id.clone(), record);
            }
        }
        Ok(self.receipt(&id.group, now_ms))
    }

    fn admit(&mut self, report: &Report, now_ms: u64) -> Result<Record, Full> {
        if self.proxies.len() >= MAX_PROXIES {
            let oldest = self.proxies.values().map(|record| record.status.last_seen_ms).min();
            let silent = oldest.filter(|oldest| oldest + STALE_MS <= now_ms);
            self.forget_proxies(silent.ok_or(Full::Proxies)?);
        }
        tracing::info!(node = ?report.node, group = report.group, "a proxy joined");
        let answered_ms = now_ms.saturating_sub(report.span_ms);
        let mut record = Record {
            returned: report.seen.run.is_some()
                && answered_ms <= self.forgotten_until_ms + STALE_MS,
            ..Record::default()
        };
        record.status.first_seen_ms = now_ms;
        Ok(record)
    }

    fn count(&mut self, record: &mut Record, mut report: Report, now_ms: u64) {
        let before = std::mem::take(&mut record.status);
        let is_first = before.last_seen_ms == 0;
        let has_past = report.seen.run.is_some();
        // Our own clock is the better witness: the proxy's span starts at the last report that
        // was answered, and we may have counted a later one, or lost that one in a crash.
        let since = match (is_first, has_past) {
            (false, _) => Since::Time(before.last_seen_ms),
            (true, false) => Since::Time(now_ms.saturating_sub(report.span_ms)),
            (true, true) => Since::Unknown,
        };
        let decisions_since = record.resend_since.take().unwrap_or(since);
        if has_past && !record.returned && before.last_seen_ms < self.started_ms {
            // It names only the rules that changed lately. Our reply makes it send them all.
            report.decisions.clear();
            record.resend_since = Some(since);
        }

        if let Some(rejection) =
            report.rejected.as_ref().filter(|_| report.rejected != before.rejected)
        {
            let revision = rejection.revision.number;
            tracing::warn!(node = ?report.node, revision, "a proxy refused the rules");
        }
        record.status = status(&mut report, before.first_seen_ms, now_ms);
        record.sequence = report.sequence;
        record.unsaved = true;
        if report.table.forgotten > before.table.forgotten {
            record.forgot_ms = now_ms;
        }

        let slot = self.key_slot(now_ms);
        let group = self.groups.entry(record.status.group.clone()).or_default();
        if before.last_seen_ms + STALE_MS <= now_ms || before.last_seen_ms < self.started_ms {
            group.live += 1;
        }
        let baseline = if is_first && record.returned { &record.status } else { &before };
        let requests = group.requests.totals.advance(baseline, &record.status);
        group.requests.note(since, now_ms, requests);

        for (name, counts) in report.decisions {
            let Some((name, account)) = group.account(&name, &mut self.series) else { continue };
            let reading = counters::lanes(counts);
            let baseline = record.decisions.insert(name, reading);
            let baseline = baseline.unwrap_or(if record.returned { reading } else { [0; 4] });
            let decisions = counters::growth(baseline, reading);
            if decisions != [0; 4] {
                account.totals.outcomes += counters::counts(decisions);
                account.note(decisions_since, now_ms, decisions);
            }
        }
        for (name, keys) in &report.keys {
            let Some((_, account)) = group.account(name, &mut self.series) else { continue };
            self.sketches += usize::from(account.keys.is_empty());
            let capacity = sketch::capacity(self.sketches);
            account.sketch_for(slot).add(keys, report.keys_span_ms, now_ms, capacity);
        }
        // A reading says nothing about the distant past.
        let recent =
            before.last_seen_ms.clamp(now_ms.saturating_sub(3 * SECOND), now_ms - 1)..now_ms;
        for (name, status) in &report.adaptive {
            let Some((_, account)) = group.account(name, &mut self.series) else { continue };
            let sample = counters::sample(status);
            account.adaptive.add(recent.clone(), |_| sample);
            account.unsaved = true;
        }
        record.adaptive = report.adaptive;
    }

    fn receipt(&self, group: &str, now_ms: u64) -> Receipt {
        // Just after a restart most proxies have yet to report, and none should think itself alone.
        let starting = now_ms < self.started_ms + STALE_MS;
        let live =
            |group: &Group| group.live.max(if starting { group.live_before_start } else { 0 });
        let fleet: u32 = self.groups.values().map(live).sum();
        Receipt {
            proxies: self.groups.get(group).map_or(1, live).max(1),
            key_budget: (KEY_BUDGET / fleet.max(1)).clamp(10, 1_000),
        }
    }

    /// Call about once a second.
    pub fn count_live(&mut self, now_ms: u64) {
        self.groups.values_mut().for_each(|group| group.live = 0);
        for (id, record) in &self.proxies {
            let seen_ms = record.status.last_seen_ms;
            if let Some(group) = self.groups.get_mut(&id.group) {
                group.live += u32::from(seen_ms + STALE_MS > now_ms && seen_ms >= self.started_ms);
            }
        }
    }

    /// Drops what has grown too old. Totals that `/metrics` adds up must not fall, so a rule goes
    /// from all groups at once and only unless it `is_current`, and a group only to make room.
    pub fn expire(&mut self, now_ms: u64, is_current: impl Fn(&str) -> bool) {
        self.forget_proxies(now_ms.saturating_sub(REMEMBERED_MS));
        let crowded = self.series >= MAX_SERIES * 9 / 10;
        let idle_ms = if crowded { HOUR } else { TIERS[TIERS.len() - 1].keep_ms };
        let accounts = self.groups.values().flat_map(|group| &group.rules);
        let recent = accounts.filter(|(_, account)| account.last_ms + idle_ms > now_ms);
        let recent: HashSet<_> = recent.map(|(rule, _)| rule.clone()).collect();
        let needs_room = crowded || self.groups.len() >= MAX_GROUPS;
        let dropped = &mut self.dropped_totals;
        self.groups.retain(|name, group| {
            group.requests.counts.expire(now_ms);
            let deserted = needs_room && group.requests.counts.is_empty();
            group.rules.retain(|rule, account| {
                account.counts.expire(now_ms);
                account.adaptive.expire(now_ms);
                let keep = !deserted && (recent.contains(rule) || is_current(rule));
                dropped.extend((!keep).then(|| (name.clone(), rule.to_string())));
                keep
            });
            dropped.extend(deserted.then(|| (name.clone(), String::new())));
            !deserted
        });
        self.series = self.groups.values().map(|group| group.rules.len()).sum();
    }

    fn forget_proxies(&mut self, until_ms: u64) {
        let silent = self.proxies.extract_if(|_, record| record.status.last_seen_ms <= until_ms);
        self.dropped_proxies.extend(silent.map(|(id, _)| id));
        self.forgotten_until_ms = self.forgotten_until_ms.max(until_ms);
    }
}

/// The flags that depend on the time or on the rules are filled in when it is shown.
fn status(report: &mut Report, first_seen_ms: u64, now_ms: u64) -> Proxy {
    use std::mem::take;
    Proxy {
        id: take(&mut report.boot),
        node: take(&mut report.node),
        group: take(&mut report.group),
        version: take(&mut report.version),
        first_seen_ms,
        last_seen_ms: now_ms,
        revision: report.revision.take(),
        rejected: report.rejected.take(),
        requests: report.requests,
        table: report.table,
        quota: report.quota,
        ..Proxy::default()
    }
}
