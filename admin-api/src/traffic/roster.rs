//! How the proxies stand, as the API and the metrics show it.

use std::collections::BTreeMap;

use penstock_protocol::{
    api::{self, AdaptiveState, FleetHealth, Proxy},
    sync::{Counts, Revision},
};

use super::{
    counters::Totals,
    ledger::{LISTED_MS, Ledger, Record, STALE_MS},
    track::MINUTE,
    views::{Filter, admits},
};

/// Everything that `/metrics` shows of the ledger.
#[derive(Debug, Default)]
pub struct Summary {
    pub groups: BTreeMap<String, Totals>,
    /// Each rule's decisions, and the time of its last.
    pub rules: BTreeMap<String, (Counts, u64)>,
    pub proxies: Vec<Proxy>,
    pub adaptive: Vec<AdaptiveState>,
}

impl Ledger {
    /// `newest` is None if rules have never been saved.
    pub fn proxies(&self, newest: Option<&Revision>, now_ms: u64) -> Vec<Proxy> {
        let show = |record: &Record| Proxy {
            stale: record.is_stale(now_ms),
            current: record.status.revision.as_ref() == newest,
            forgetting: record.is_forgetting(now_ms),
            ..record.status.clone()
        };
        let mut proxies: Vec<_> = self.listed(now_ms).map(show).collect();
        proxies
            .sort_unstable_by(|a, b| (&a.group, &a.node, &a.id).cmp(&(&b.group, &b.node, &b.id)));
        proxies
    }

    pub fn health(&self, newest: Option<&Revision>, now_ms: u64) -> FleetHealth {
        let mut health = FleetHealth::default();
        let charted = self.groups.iter().filter(|(_, group)| !group.requests.counts.is_empty());
        let mut groups: BTreeMap<_, u32> = charted.map(|(name, _)| (name, 0)).collect();
        for record in self.listed(now_ms) {
            if record.is_stale(now_ms) {
                health.stale += 1;
                continue;
            }
            let status = &record.status;
            let refused = status.rejected.as_ref().map(|rejection| &rejection.revision);
            let rejecting = refused.is_some() && refused == newest;
            *groups.entry(&status.group).or_default() += 1;
            health.live += 1;
            health.rejecting += u32::from(rejecting);
            health.behind += u32::from(!rejecting && status.revision.as_ref() != newest);
            health.breakers_open += u32::from(status.quota.breaker_open);
            health.forgetting += u32::from(record.is_forgetting(now_ms));
        }
        let group = |(name, live): (&String, u32)| api::Group { name: name.clone(), live };
        FleetHealth { groups: groups.into_iter().map(group).collect(), ..health }
    }

    pub fn adaptive(&self, filter: &Filter, now_ms: u64) -> Vec<AdaptiveState> {
        let mut states = Vec::new();
        for Record { status: proxy, adaptive, .. } in self.proxies.values().filter(|record| {
            !record.is_stale(now_ms) && admits(&filter.group, &record.status.group)
        }) {
            let rules = adaptive.iter().filter(|(rule, _)| admits(&filter.rule, rule));
            states.extend(rules.map(|(rule, status)| AdaptiveState {
                rule: rule.clone(),
                proxy: proxy.id.clone(),
                node: proxy.node.clone(),
                group: proxy.group.clone(),
                status: status.clone(),
            }));
        }
        states.sort_unstable_by(|a, b| {
            (&a.rule, &a.node, &a.proxy).cmp(&(&b.rule, &b.node, &b.proxy))
        });
        states
    }

    pub fn summary(&self, newest: Option<&Revision>, now_ms: u64) -> Summary {
        let all = Filter::default();
        let mut rules = BTreeMap::<_, (Counts, u64)>::new();
        for (name, account) in self.accounts(&all) {
            let (counts, last_ms) = rules.entry(name.to_string()).or_default();
            *counts += account.totals.outcomes;
            *last_ms = account.last_ms.max(*last_ms);
        }
        Summary {
            groups: self.groups.iter().map(|(name, g)| (name.clone(), g.requests.totals)).collect(),
            rules,
            proxies: self.proxies(newest, now_ms),
            adaptive: self.adaptive(&all, now_ms),
        }
    }

    fn listed(&self, now_ms: u64) -> impl Iterator<Item = &Record> {
        self.proxies.values().filter(move |record| record.status.last_seen_ms + LISTED_MS > now_ms)
    }
}

impl Record {
    fn is_stale(&self, now_ms: u64) -> bool {
        self.status.last_seen_ms + STALE_MS <= now_ms
    }

    fn is_forgetting(&self, now_ms: u64) -> bool {
        self.forgot_ms + MINUTE > now_ms
    }
}
