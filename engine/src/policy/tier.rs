//! One limit of a rule, ready to be applied.

use std::cell::Cell;

use penstock_protocol::{
    quota::{Calendar, Quota},
    rules::{Algorithm, Limit, Override, Period, Rule, Scope},
};
use siphasher::sip::SipHasher13;

use crate::{
    algorithm::{Frame, WallClock},
    compact,
    time::Micros,
};

#[derive(Debug)]
pub struct Tier {
    pub quota: Quota,
    /// The last window worked out, until when that holds, and the wall clock's offset then.
    window: Cell<(Frame, Micros, i64)>,
}

impl Tier {
    pub fn new(quota: Quota) -> Self {
        Self { quota, window: Cell::default() }
    }

    pub fn frame(&self, now: Micros, clock: &WallClock) -> Frame {
        let (window, until, offset) = self.window.get();
        window.at(now).filter(|_| now < until && offset == clock.offset).unwrap_or_else(|| {
            let (frame, until) = clock.frame(&self.quota, now);
            self.window.set((frame, until, clock.offset));
            frame
        })
    }

    pub fn is_stricter_than(&self, other: &Self) -> bool {
        let scaled = |a: &Quota, b: &Quota| u128::from(a.count) * u128::from(b.period.max(1));
        scaled(&self.quota, &other.quota) < scaled(&other.quota, &self.quota)
    }
}

/// One of a rule's limits as a quota. None: unlimited.
pub fn quota_of(rule: &Rule, limit: Limit, burst: Option<u64>) -> Option<Quota> {
    quota_in_edition(rule, limit, burst, Editions::new(rule).shared)
}

#[cold]
pub(super) fn quota_in_edition(
    rule: &Rule,
    limit: Limit,
    burst: Option<u64>,
    edition: u16,
) -> Option<Quota> {
    let algorithm = rule.effective_algorithm();
    let (count, period) = match limit {
        Limit::Rate { count, period } => (count, Some(period)),
        Limit::Count(count) => (count, None),
        Limit::Unlimited => return None,
    };
    let capacity = match algorithm {
        _ if count == 0 => 0,
        Algorithm::TokenBucket => burst.unwrap_or(count),
        Algorithm::LeakyBucket => burst.unwrap_or(1),
        _ => count,
    };
    let calendar = match (period, algorithm) {
        (Some(Period::Calendar(period)), Algorithm::FixedWindow) => Some(Calendar {
            period,
            timezone: rule.timezone.as_deref().unwrap_or("UTC").to_owned(),
        }),
        _ => None,
    };
    Some(Quota {
        rule: rule.name.clone(),
        counter: counter(rule),
        edition,
        algorithm,
        count,
        period: period.map_or(0, |period| period.nominal().as_micros()),
        capacity,
        calendar,
        ban: rule.ban.unwrap_or_default().as_micros(),
        withheld: 0,
    })
}

/// Stored counts are filed under this hash, so it is made of the rule file's own words, which stay
/// the same from release to release.
fn counter(rule: &Rule) -> u64 {
    let is_fleet = rule.effective_scope() == Scope::Fleet;
    hash(&(&rule.name, &rule.key, rule.effective_algorithm(), is_fleet))
}

/// Limits that one key can move between, from request to request, must share an edition: otherwise
/// each move would count as an edit, and cap what the key has used. Other limits must not, so that
/// editing one client's override leaves every other client's debt and queue alone.
pub(super) struct Editions {
    pub shared: u16,
    are_keys_apart: bool,
}

impl Editions {
    pub fn new(rule: &Rule) -> Self {
        // No `match` can take a key from its own override if the keys' overrides come first.
        let are_keys_apart = rule.overrides.is_sorted_by_key(|entry| entry.when.is_some());
        let sharing = rule.overrides.iter().filter(|entry| entry.when.is_some() || !are_keys_apart);
        let mut others: Vec<_> =
            sharing.filter_map(|entry| numbers(entry.limit, entry.burst)).collect();
        compact::sort_by(&mut others, Ord::cmp);
        others.dedup();
        Self { shared: edition(rule, rule.limit, rule.burst, &others), are_keys_apart }
    }

    pub fn is_apart(&self, entry: &Override) -> bool {
        self.are_keys_apart && entry.when.is_none()
    }

    pub fn apart(rule: &Rule, limit: Limit, burst: Option<u64>) -> u16 {
        edition(rule, limit, burst, &[])
    }
}

/// A limit's count, period and burst.
type Numbers = (u64, Micros, Option<u64>);

#[cold]
fn edition(rule: &Rule, limit: Limit, burst: Option<u64>, others: &[Numbers]) -> u16 {
    hash(&(numbers(limit, burst), others, &rule.timezone)) as u16
}

fn numbers(limit: Limit, burst: Option<u64>) -> Option<Numbers> {
    match limit {
        Limit::Rate { count, period } => Some((count, period.nominal().as_micros(), burst)),
        Limit::Count(count) => Some((count, 0, burst)),
        Limit::Unlimited => None,
    }
}

#[cold]
fn hash(value: &impl serde::Serialize) -> u64 {
    SipHasher13::new().hash(&serde_json::to_vec(value).unwrap_or_default())
}
