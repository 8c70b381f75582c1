//! Which of a rule's limits a request gets.

use penstock_protocol::{
    Fingerprint,
    rules::{Limit, Override, Rule, Settings},
};

use super::tier::{Tier, quota_of};
use crate::{
    Map,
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
    by_key: Map<u128, usize>,
    by_fingerprint: Map<u128, usize>,
}

#[derive(Debug)]
struct Entry {
    when: Option<Condition>,
    tier: Option<usize>,
}

/// A rule's limits, while its overrides are being compiled.
#[derive(Default)]
pub struct Limits {
    tiers: Vec<Tier>,
    /// Each limit's tier. Those that keys name have tiers of their own.
    known: Map<(Limit, Option<u64>, bool), Option<usize>>,
    overrides: Overrides,
    /// Whether a `match` comes before a key's override, and so can take the key from it.
    can_keys_move: bool,
}

impl Limits {
    /// Starts with the overrides that the rule holds.
    pub fn new(rule: &Rule, settings: &Settings) -> Self {
        let mut limits = Self::default();
        limits.tier(rule, rule.limit, rule.burst, false);
        limits.add(rule, settings, &rule.overrides);
        limits
    }

    pub fn add(&mut self, rule: &Rule, settings: &Settings, more: &[Override]) {
        for entry in more {
            let tier = self.tier(rule, entry.limit, entry.burst, entry.when.is_none());
            let Overrides { entries, by_match, by_key, by_fingerprint } = &mut self.overrides;
            let (position, when) = (entries.len(), entry.when.as_deref().map(Condition::new));
            self.can_keys_move |= when.is_none() && !by_match.is_empty();
            if let Some(when) = &when {
                by_match.add(position as u32, when);
            } else if let Some(fingerprint) = entry.fingerprint {
                by_fingerprint.entry(fingerprint.0).or_insert(position);
            } else if let Ok(key) = Key::typed(&rule.key, settings, &entry.key) {
                by_key.entry(key.hash().0).or_insert(position);
            }
            entries.push(Entry { when, tier });
        }
    }

    /// Limits that one key can move between, from request to request, come to share an edition:
    /// otherwise each move would count as an edit, and cap what the key has used. Other limits do
    /// not, so that editing one client's override leaves every other client's debt and queue alone.
    pub fn finish(mut self) -> (Vec<Tier>, Overrides) {
        let sharing = || {
            let sharing =
                self.known.iter().filter(|((.., is_key), _)| !is_key || self.can_keys_move);
            sharing.filter_map(|(_, tier)| *tier)
        };
        // The rule's own limit, tier 0, is mixed in apart, so that swapping it with another is an edit.
        let edition = |tier: usize| self.tiers.get(tier).map_or(0, |tier| tier.quota.edition);
        let others = sharing().filter(|tier| *tier > 0).map(edition).fold(0, u16::wrapping_add);
        let shared = edition(0) ^ others.rotate_left(1);
        for tier in sharing() {
            if let Some(tier) = self.tiers.get_mut(tier) {
                tier.quota.edition = shared;
            }
        }
        (self.tiers, self.overrides)
    }

    fn tier(
        &mut self,
        rule: &Rule,
        limit: Limit,
        burst: Option<u64>,
        is_key: bool,
    ) -> Option<usize> {
        *self.known.entry((limit, burst, is_key)).or_insert_with(|| {
            self.tiers.push(Tier::new(quota_of(rule, limit, burst)?));
            Some(self.tiers.len() - 1)
        })
    }
}

impl Overrides {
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
        let by_fingerprint = sealed.and_then(|fingerprint| self.by_fingerprint.get(&fingerprint.0));
        let mut first = self.by_key.get(&key.0).into_iter().chain(by_fingerprint).min().copied();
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
