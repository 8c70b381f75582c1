//! Which of a rule's limits a request gets.

use std::collections::HashMap;

use foldhash::fast::FixedState;
use penstock_protocol::{
    Fingerprint,
    rules::{Rule, Settings},
};

use super::tier::{Editions, Tier, quota_in_edition};
use crate::{
    key::{Key, KeyHash},
    matcher::{Condition, Fit, Index},
    request::Request,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Choice {
    /// A position in the rule's tiers. None: unlimited.
    pub tier: Option<usize>,
    /// The position of the override that fitted.
    pub by_override: Option<usize>,
}

#[derive(Debug, Default)]
pub struct Overrides {
    entries: Vec<Entry>,
    by_match: Index,
    by_key: HashMap<KeyHash, usize, FixedState>,
    by_fingerprint: HashMap<Fingerprint, usize, FixedState>,
}

#[derive(Debug)]
struct Entry {
    when: Option<Condition>,
    tier: Option<usize>,
}

impl Overrides {
    #[cold]
    pub fn compile(rule: &Rule, settings: &Settings) -> (Vec<Tier>, Self) {
        let editions = Editions::new(rule);
        let mut tiers = Vec::new();
        let mut known = HashMap::<_, _, FixedState>::default();
        let mut tier_of = |limit, burst, is_apart| {
            *known.entry((limit, burst, is_apart)).or_insert_with(|| {
                let edition =
                    if is_apart { Editions::apart(rule, limit, burst) } else { editions.shared };
                tiers.push(Tier::new(quota_in_edition(rule, limit, burst, edition)?));
                Some(tiers.len() - 1)
            })
        };
        tier_of(rule.limit, rule.burst, false);

        let matches =
            (0..).zip(&rule.overrides).filter_map(|(at, entry)| Some((at, entry.when.as_deref()?)));
        let mut overrides = Self { by_match: Index::new(matches), ..Self::default() };
        for (position, entry) in rule.overrides.iter().enumerate() {
            overrides.entries.push(Entry {
                when: entry.when.as_deref().map(Condition::new),
                tier: tier_of(entry.limit, entry.burst, editions.is_apart(entry)),
            });
            if let Some(fingerprint) = entry.fingerprint {
                overrides.by_fingerprint.entry(fingerprint).or_insert(position);
            } else if entry.when.is_none()
                && let Ok(key) = Key::typed(&rule.key, settings, &entry.key)
            {
                overrides.by_key.entry(key.hash()).or_insert(position);
            }
        }
        (tiers, overrides)
    }

    /// The first override that fits. One that fits only loosely counts if it is stricter than what
    /// the request would get without it, so that spelling neither earns nor escapes a limit.
    #[inline]
    pub fn choose(
        &self,
        tiers: &[Tier],
        request: Option<&Request>,
        key: KeyHash,
        secret: Option<Fingerprint>,
    ) -> Choice {
        if self.entries.is_empty() {
            self.choice(None)
        } else {
            self.search(tiers, request, key, secret)
        }
    }

    fn search(
        &self,
        tiers: &[Tier],
        request: Option<&Request>,
        key: KeyHash,
        secret: Option<Fingerprint>,
    ) -> Choice {
        let sealed =
            secret.filter(|_| !self.by_fingerprint.is_empty()).map(|secret| key.seal(secret));
        let by_fingerprint = sealed.and_then(|fingerprint| self.by_fingerprint.get(&fingerprint));
        let mut first = self.by_key.get(&key).into_iter().chain(by_fingerprint).min().copied();
        let mut loose = Vec::new();
        if let Some(request) = request {
            for position in self.by_match.candidates(request).iter().map(|at| *at as usize) {
                if first.is_some_and(|first| first < position) {
                    break;
                }
                let when = self.entries.get(position).and_then(|entry| entry.when.as_ref());
                match when.map(|when| when.fit(request)) {
                    Some(Fit::Exact) => first = Some(position),
                    Some(Fit::Loose) => loose.push(position),
                    _ => {}
                }
            }
        }
        let tier = |choice: &Choice| tiers.get(choice.tier?);
        loose.into_iter().map(|position| self.choice(Some(position))).fold(
            self.choice(first),
            |best, other| {
                let is_stricter = tier(&other).is_some_and(|other| {
                    tier(&best).is_none_or(|best| other.is_stricter_than(best))
                });
                if is_stricter { other } else { best }
            },
        )
    }

    fn choice(&self, by_override: Option<usize>) -> Choice {
        let entry = by_override.and_then(|position| self.entries.get(position));
        Choice { tier: entry.map_or(Some(0), |entry| entry.tier), by_override }
    }
}
