//! The ledger as it is stored. A checkpoint holds totals together with the baselines that they
//! include, so after a crash the proxies' next reports make up exactly what was lost.

use std::{collections::HashMap, mem::take, sync::Arc};

use penstock_protocol::api::Proxy;

use super::{
    account::Account,
    counters::{Lanes, Totals},
    ledger::{Ledger, ProxyId, Record, STALE_MS},
    slots::{self, SHORTEST, SavedKeys},
    track::TIERS,
};
use crate::db;

const COUNTS: &str = "counts";
const ADAPTIVE: &str = "adaptive";

#[derive(Default)]
pub struct Checkpoint {
    /// Replaces everything stored, where others hold only what has changed.
    pub whole: bool,
    pub proxies: Vec<SavedProxy>,
    pub totals: Vec<SavedTotals>,
    pub chunks: Vec<SavedChunk>,
    /// Always additions, even in a `whole` checkpoint.
    pub keys: Vec<SavedKeys>,
    pub at_ms: u64,
    pub dropped_proxies: Vec<ProxyId>,
    /// Group and rule.
    pub dropped_totals: Vec<(String, String)>,
    /// A step, and the time before which its chunks go.
    pub expired_chunks: Vec<(u64, u64)>,
}

pub struct SavedProxy {
    pub sequence: u64,
    pub status: Proxy,
    pub decisions: HashMap<Arc<str>, Lanes>,
}

pub struct SavedTotals {
    pub group: String,
    /// Empty for the group's requests.
    pub rule: String,
    pub last_ms: u64,
    pub counters: Totals,
}

pub struct SavedChunk {
    pub step_ms: u64,
    pub start_ms: u64,
    pub group: String,
    pub rule: String,
    pub kind: String,
    pub points: Arc<[u8]>,
}

impl Checkpoint {
    pub fn store(&self, db: &rusqlite::Connection) -> rusqlite::Result<()> {
        db::traffic::save(db, self)?;
        slots::store(db, &self.keys, self.at_ms)
    }

    pub fn is_empty(&self) -> bool {
        !self.whole
            && self.totals.is_empty()
            && self.keys.is_empty()
            && self.dropped_proxies.is_empty()
            && self.dropped_totals.is_empty()
    }

    fn add(&mut self, group: &str, rule: &str, account: &mut Account) {
        if !take(&mut account.unsaved) && !self.whole {
            return;
        }
        let (group, rule) = (|| group.to_owned(), || rule.to_owned());
        let (last_ms, counters) = (account.last_ms, account.totals);
        self.totals.push(SavedTotals { group: group(), rule: rule(), last_ms, counters });
        let mut push = |kind: &str, step_ms, start_ms, points| {
            let (group, rule, kind) = (group(), rule(), kind.to_owned());
            self.chunks.push(SavedChunk { step_ms, start_ms, group, rule, kind, points });
        };
        account.counts.save(self.whole, |step, start, points| push(COUNTS, step, start, points));
        account
            .adaptive
            .save(self.whole, |step, start, points| push(ADAPTIVE, step, start, points));
    }
}

impl Ledger {
    /// What has changed since the last call. If that one was not stored, ask for the `whole`.
    pub fn checkpoint(&mut self, whole: bool, now_ms: u64) -> Checkpoint {
        if whole {
            // Keys must not pile up while the disk is full.
            self.closed_keys.retain(|keys| keys.slot.start_ms + SHORTEST.keep_ms >= now_ms);
        }
        self.close_keys(now_ms - now_ms % SHORTEST.step_ms);
        let mut checkpoint = Checkpoint {
            whole,
            keys: self.closed_keys.clone(),
            at_ms: now_ms,
            dropped_proxies: take(&mut self.dropped_proxies),
            dropped_totals: take(&mut self.dropped_totals),
            expired_chunks: TIERS.map(|tier| (tier.step_ms, tier.oldest_chunk(now_ms))).into(),
            ..Checkpoint::default()
        };
        for record in self.proxies.values_mut() {
            if take(&mut record.unsaved) || whole {
                checkpoint.proxies.push(SavedProxy {
                    sequence: record.sequence,
                    status: record.status.clone(),
                    decisions: record.decisions.clone(),
                });
            }
        }
        for (name, group) in &mut self.groups {
            checkpoint.add(name, "", &mut group.requests);
            group.rules.iter_mut().for_each(|(rule, account)| checkpoint.add(name, rule, account));
        }
        checkpoint
    }

    /// Call it when the last checkpoint is on disk.
    pub fn confirm_checkpoint(&mut self) {
        self.closed_keys = Vec::new();
    }

    pub fn restore(saved: Checkpoint, now_ms: u64) -> Self {
        let mut ledger = Self { started_ms: now_ms, ..Self::default() };
        for SavedTotals { group, rule, last_ms, counters } in saved.totals {
            let group = ledger.groups.entry(group).or_default();
            let account = Account { totals: counters, last_ms, ..Account::default() };
            if rule.is_empty() {
                group.requests = account;
            } else {
                group.rules.insert(rule.into(), account);
                ledger.series += 1;
            }
        }
        for SavedChunk { step_ms, start_ms, group, rule, kind, points } in saved.chunks {
            let Some(group) = ledger.groups.get_mut(&group) else { continue };
            let account = match rule.as_str() {
                "" => Some(&mut group.requests),
                rule => group.rules.get_mut(rule),
            };
            match (account, kind.as_str()) {
                (Some(account), COUNTS) => account.counts.restore(step_ms, start_ms, points),
                (Some(account), ADAPTIVE) => account.adaptive.restore(step_ms, start_ms, points),
                _ => {}
            }
        }
        let stopped_ms = saved.proxies.iter().map(|proxy| proxy.status.last_seen_ms).max();
        for SavedProxy { sequence, status, decisions } in saved.proxies {
            let group = ledger.groups.entry(status.group.clone()).or_default();
            group.live_before_start += u32::from(Some(status.last_seen_ms + STALE_MS) > stopped_ms);
            let shared = |name: Arc<str>| {
                group.rules.get_key_value(&name).map_or(name, |(own, _)| own.clone())
            };
            let decisions =
                decisions.into_iter().map(|(name, lanes)| (shared(name), lanes)).collect();
            let id = ProxyId { group: status.group.clone(), boot: status.id.clone() };
            ledger.proxies.insert(id, Record { status, sequence, decisions, ..Record::default() });
        }
        ledger
    }
}
