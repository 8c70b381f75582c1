//! What the API reads from the ledger.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
};

use penstock_protocol::{
    Fingerprint,
    api::{
        self, AdaptivePoint, AdaptiveState, FleetHealth, KeyActivity, KeyOrder, Proxy,
        RuleActivity, TopKeys,
    },
    sync::{Counts, Revision},
};

use super::{
    counters::{self, Totals},
    ledger::{Account, Group, LISTED_MS, Ledger, Record, STALE_MS},
    sketch,
    track::MINUTE,
    window::Window,
};

/// Which rules and groups a query is about. None: all.
#[derive(Clone, Default)]
pub struct Filter {
    pub rule: Option<String>,
    pub group: Option<String>,
}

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
    pub fn series(&self, filter: &Filter, window: &Window) -> Vec<Option<Counts>> {
        let mut points = window.sum(self.groups_in(filter).map(|group| &group.requests.counts));
        if filter.rule.is_some() {
            // Wherever proxies reported, a rule that they did not mention made no decisions.
            let decisions = window.sum(self.accounts(filter).map(|(_, account)| &account.counts));
            for (point, decisions) in points.iter_mut().zip(decisions) {
                *point = point.map(|_| decisions.unwrap_or_default());
            }
        }
        points.into_iter().map(|point| point.map(counters::counts)).collect()
    }

    pub fn adaptive_series(&self, filter: &Filter, window: &Window) -> Vec<Option<AdaptivePoint>> {
        let sums = window.sum(self.accounts(filter).map(|(_, account)| &account.adaptive));
        sums.into_iter().map(|samples| samples.map(counters::means)).collect()
    }

    pub fn activity(&self, filter: &Filter, window: &Window) -> Vec<RuleActivity> {
        let describe = |(name, accounts): (&str, Vec<&Account>)| {
            let last_match_ms = accounts.iter().map(|account| account.last_ms).max()?;
            let mut rule =
                RuleActivity { name: name.to_owned(), last_match_ms, ..Default::default() };
            for point in window.sum(accounts.iter().map(|account| &account.counts)) {
                let step = counters::counts(point.unwrap_or_default());
                rule.counts += step;
                rule.matched.push(matched(step));
                rule.refused.push(step.denied.saturating_add(step.shadow_denied));
            }
            for line in [&mut rule.matched, &mut rule.refused] {
                if line.iter().all(|&count| count == 0) {
                    line.clear();
                }
            }
            (last_match_ms > 0).then_some(rule)
        };
        let mut rules: Vec<_> = self.by_rule(filter).into_iter().filter_map(describe).collect();
        rules.sort_by_key(|rule| Reverse(matched(rule.counts)));
        rules
    }

    /// `is_fleet` tells whether a rule's limit applies to the sum over proxies.
    pub fn top_keys(
        &self,
        filter: &Filter,
        (order, limit): (KeyOrder, usize),
        (range_ms, now_ms): (u64, u64),
        is_fleet: impl Fn(&str) -> bool,
    ) -> TopKeys {
        let (ring, since_ms) = sketch::reach(range_ms, now_ms);
        let mut ranked = Vec::new();
        let mut merged = HashMap::new();
        for (rule, accounts) in self.by_rule(filter) {
            let is_fleet = is_fleet(rule);
            for (&key, entry) in accounts.iter().flat_map(|a| a.keys.entries(ring, since_ms)) {
                let (_, sum) = merged.entry(key).or_insert((&*entry.label, KeyActivity::default()));
                let peak = if is_fleet { entry.second.highest } else { entry.peak_on_one_proxy };
                sum.requests = sum.requests.saturating_add(entry.requests);
                sum.refused = sum.refused.saturating_add(entry.refused);
                sum.peak_second = sum.peak_second.max(peak);
                sum.peak_minute = sum.peak_minute.max(entry.minute.highest);
            }
            ranked.extend(merged.drain().map(|(key, (label, sum))| (rule, key, label, sum)));
        }
        let weight = |sum: &KeyActivity| match order {
            KeyOrder::Requests => sum.requests,
            KeyOrder::Refused => sum.refused,
            KeyOrder::Peak => sum.peak_second,
        };
        ranked.retain(|(.., sum)| order != KeyOrder::Refused || sum.refused > 0);
        ranked.sort_unstable_by_key(|(rule, key, _, sum)| {
            (Reverse((weight(sum), sum.requests)), *rule, *key)
        });
        let keys = ranked.into_iter().take(limit).map(|(rule, fingerprint, label, sum)| {
            let key = api::Key { rule: rule.to_owned(), fingerprint, label: label.to_owned() };
            KeyActivity { key, ..sum }
        });
        TopKeys { since_ms: since_ms.max(self.started_ms), keys: keys.collect() }
    }

    pub fn knows_rule(&self, rule: &str) -> bool {
        self.groups.values().any(|group| group.rules.contains_key(rule))
    }

    pub fn label(&self, rule: &str, key: Fingerprint) -> Option<&str> {
        self.groups.values().find_map(|group| group.rules.get(rule)?.keys.label(key))
    }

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
        let mut groups: BTreeMap<_, u32> = self.groups.keys().map(|name| (name, 0)).collect();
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
            let (counts, last_ms) = rules.entry(name.to_owned()).or_default();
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

    fn groups_in<'a>(&'a self, filter: &'a Filter) -> impl Iterator<Item = &'a Group> {
        self.groups.iter().filter(|(name, _)| admits(&filter.group, name)).map(|(_, group)| group)
    }

    fn accounts<'a>(&'a self, filter: &'a Filter) -> impl Iterator<Item = (&'a str, &'a Account)> {
        let all = self.groups_in(filter).flat_map(|group| &group.rules);
        all.map(|(name, account)| (&**name, account)).filter(|(name, _)| admits(&filter.rule, name))
    }

    fn by_rule<'a>(&'a self, filter: &'a Filter) -> BTreeMap<&'a str, Vec<&'a Account>> {
        let mut rules = BTreeMap::<_, Vec<_>>::new();
        self.accounts(filter)
            .for_each(|(name, account)| rules.entry(name).or_default().push(account));
        rules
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

fn admits(wanted: &Option<String>, name: &str) -> bool {
    wanted.as_deref().is_none_or(|wanted| wanted == name)
}

fn matched(counts: Counts) -> u64 {
    counts.passed().saturating_add(counts.denied)
}
