//! One limit of a rule, ready to be applied.

use std::sync::Mutex;

use penstock_protocol::{
    quota::{Calendar, Quota},
    rules::{Algorithm, Limit, Period, Rule, Scope},
};
use siphasher::sip::SipHasher13;

use crate::{
    algorithm::{Frame, WallClock},
    time::Micros,
};

#[derive(Debug)]
pub struct Tier {
    pub quota: Quota,
    /// The last window worked out, until when that holds, and the wall clock's offset then.
    /// It has a lock only because the server shares compiled rules between threads.
    window: Mutex<(Frame, Micros, i64)>,
}

impl Tier {
    pub fn new(quota: Quota) -> Self {
        Self { quota, window: Mutex::default() }
    }

    pub fn frame(&self, now: Micros, clock: &WallClock) -> Frame {
        let Ok(mut last) = self.window.try_lock() else { return clock.frame(&self.quota, now).0 };
        let (window, until, offset) = *last;
        window.at(now).filter(|_| now < until && offset == clock.offset).unwrap_or_else(|| {
            let (frame, until) = clock.frame(&self.quota, now);
            *last = (frame, until, clock.offset);
            frame
        })
    }

    /// By rate, and then by burst.
    pub fn is_stricter_than(&self, other: &Self) -> bool {
        let scaled =
            |a: &Quota, b: &Quota| (u128::from(a.count) * u128::from(b.period.max(1)), a.capacity);
        scaled(&self.quota, &other.quota) < scaled(&other.quota, &self.quota)
    }
}

/// One of a rule's limits as a quota. None: unlimited.
pub fn quota_of(rule: &Rule, limit: Limit, burst: Option<u64>) -> Option<Quota> {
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
    let period = period.map_or(0, |period| period.nominal().as_micros());
    Some(Quota {
        rule: rule.name.clone(),
        counter: counter(rule),
        edition: hash(&(count, period, burst, &rule.timezone)) as u16,
        algorithm,
        count,
        period,
        capacity,
        calendar,
        ban: rule.ban.unwrap_or_default().as_micros(),
        max_delay: rule.effective_max_delay().as_micros(),
        withheld: 0,
    })
}

/// Stored counts are filed under this hash, so it is made of the rule file's own words, which stay
/// the same from release to release.
fn counter(rule: &Rule) -> u64 {
    let is_fleet = rule.effective_scope() == Scope::Fleet;
    hash(&(&rule.name, &rule.key, rule.effective_algorithm(), is_fleet))
}

fn hash(value: &impl serde::Serialize) -> u64 {
    SipHasher13::new().hash(&serde_json::to_vec(value).unwrap_or_default())
}
