//! Series, activity and heavy keys, as the API shows them.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
};

use penstock_protocol::{
    Fingerprint,
    api::{self, AdaptivePoint, KeyActivity, KeyOrder, RuleActivity, TopKeys},
    sync::Counts,
};

use super::{
    account::{Account, Group},
    counters,
    ledger::Ledger,
    sketch,
    window::Window,
};

/// Which rules and groups a query is about. None: all.
#[derive(Clone, Default)]
pub struct Filter {
    pub rule: Option<String>,
    pub group: Option<String>,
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

    fn groups_in<'a>(&'a self, filter: &'a Filter) -> impl Iterator<Item = &'a Group> {
        self.groups.iter().filter(|(name, _)| admits(&filter.group, name)).map(|(_, group)| group)
    }

    pub(super) fn accounts<'a>(
        &'a self,
        filter: &'a Filter,
    ) -> impl Iterator<Item = (&'a str, &'a Account)> {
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

pub(super) fn admits(wanted: &Option<String>, name: &str) -> bool {
    wanted.as_deref().is_none_or(|wanted| wanted == name)
}

fn matched(counts: Counts) -> u64 {
    counts.passed().saturating_add(counts.denied)
}
