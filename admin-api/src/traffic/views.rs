//! Series and activity, as the API shows them.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use penstock_protocol::{
    api::{AdaptivePoint, RuleActivity},
    sync::Counts,
};

use super::{
    account::{Account, Group},
    counters,
    ledger::Ledger,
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

    pub fn knows_rule(&self, rule: &str) -> bool {
        self.groups.values().any(|group| group.rules.contains_key(rule))
    }

    fn groups_in<'a>(&'a self, filter: &'a Filter) -> impl Iterator<Item = &'a Group> {
        self.groups.iter().filter(|(name, _)| admits(&filter.group, name)).map(|(_, group)| group)
    }

    pub(super) fn accounts<'a>(
        &'a self,
        filter: &'a Filter,
    ) -> impl Iterator<Item = (&'a Arc<str>, &'a Account)> {
        self.groups_in(filter).flat_map(|Group { rules, .. }| {
            let one = filter.rule.as_deref().and_then(|rule| rules.get_key_value(rule));
            one.into_iter().chain(filter.rule.is_none().then_some(rules).into_iter().flatten())
        })
    }

    fn by_rule<'a>(&'a self, filter: &'a Filter) -> BTreeMap<&'a str, Vec<&'a Account>> {
        let mut rules = BTreeMap::<_, Vec<_>>::new();
        self.accounts(filter)
            .for_each(|(name, account)| rules.entry(&**name).or_default().push(account));
        rules
    }
}

pub(super) fn admits(wanted: &Option<String>, name: &str) -> bool {
    wanted.as_deref().is_none_or(|wanted| wanted == name)
}

fn matched(counts: Counts) -> u64 {
    counts.passed().saturating_add(counts.denied)
}
