//! What a proxy tells the server.

use std::{cmp::Reverse, collections::BTreeMap};

use penstock_protocol::sync::{KeyCounts, QuotaHealth, Report, TableUse};

use crate::{
    key::KeyHash,
    time::{MILLISECOND, Micros, SECOND},
    worker::{Host, Worker, sketch::HeavyKey},
};

/// Workers hand in keys ten times a second, so rates over a much shorter span would be far off.
const SHORTEST_KEY_SPAN: Micros = 900 * MILLISECOND;
const MOST_KEYS_PER_RULE: usize = 100;

impl<H: Host> Worker<H> {
    pub(super) fn report(&mut self, now: Micros) -> Report {
        let total = self.fold_ledger();
        let mut sequence = 0;
        self.change_control(&mut |control| {
            control.reports += 1;
            sequence = control.reports;
        });
        let (keys, keys_span) = self.heaviest_keys(now);
        let is_news =
            |(rule, counts): &(String, _)| self.link.acknowledged.get(rule) != Some(counts);
        let breaker_open =
            total.breaker_open_at > 0 && now.saturating_sub(total.breaker_open_at) < SECOND / 2;
        Report {
            boot: format!("{:016x}", self.control.boot),
            node: self.host.node(),
            group: self.group.clone(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            sequence,
            span_ms: now.saturating_sub(self.control.answered_at) / MILLISECOND,
            revision: self.loading.revision.clone(),
            rejected: self.control.rejected.clone().filter(|_| self.link.has_refused_rules),
            seen: self.control.seen,
            requests: total.requests,
            decisions: total.decisions.into_iter().filter(is_news).collect(),
            keys,
            keys_span_ms: keys_span / MILLISECOND,
            table: TableUse {
                keys: self.link.census.keys(),
                max_keys: self.max_keys.into(),
                forgotten: total.forgotten,
            },
            quota: QuotaHealth { breaker_open, ..total.quota },
            adaptive: self.adaptive_statuses(now),
            balances: std::mem::take(&mut self.link.balances),
        }
    }

    /// Within the server's budget, every rule's first key goes before any rule's second.
    fn heaviest_keys(&mut self, now: Micros) -> (BTreeMap<String, Vec<KeyCounts>>, Micros) {
        let mut reported = BTreeMap::<String, Vec<KeyCounts>>::new();
        let since = *self.link.keys_taken_at.get_or_insert(self.control.answered_at);
        let span = now.saturating_sub(since);
        let Some(secret) = self.control.secret.filter(|_| span >= SHORTEST_KEY_SPAN) else {
            return (reported, 0);
        };
        self.link.keys_taken_at = Some(now);

        let mut rules = BTreeMap::<String, BTreeMap<KeyHash, HeavyKey>>::new();
        for (rule, keys) in self.take_keys() {
            let merged = rules.entry(rule).or_default();
            for HeavyKey { hash, label, requests, refused } in keys {
                let key =
                    merged.entry(hash).or_insert(HeavyKey { hash, label, requests: 0, refused: 0 });
                key.requests += requests;
                key.refused += refused;
            }
        }
        let mut ranked = Vec::new();
        for (rule, keys) in &rules {
            let mut own: Vec<_> = keys.values().collect();
            own.sort_unstable_by_key(|key| Reverse(key.weight()));
            ranked.extend((0..MOST_KEYS_PER_RULE).zip(own).map(|(rank, key)| (rank, rule, key)));
        }
        ranked.sort_unstable_by_key(|(rank, _, key)| (*rank, Reverse(key.weight())));
        for (_, rule, key) in ranked.into_iter().take(self.control.key_budget as usize) {
            let HeavyKey { hash, label, requests, refused } = key.clone();
            reported.entry(rule.clone()).or_default().push(KeyCounts {
                key: hash.seal(secret),
                label,
                requests,
                refused,
            });
        }
        (reported, span)
    }
}
