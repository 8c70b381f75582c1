//! Recent refusals, so that a blocked client's flood takes no lock and makes no call.

use std::collections::HashMap;

use foldhash::fast::FixedState;
use penstock_protocol::quota::{Answer, Verdict};

use super::passage::BucketRef;
use crate::{
    key::KeyHash,
    time::{MILLISECOND, Micros, SECOND},
};

/// A refusal can become untrue early, when a racing request gives its charge back. These bound how
/// long that goes unnoticed.
const TRUSTED_FOR: Micros = 100 * MILLISECOND;
const FLEET_TRUSTED_FOR: Micros = SECOND;

const CAPACITY: usize = 16_384;

pub struct Refusals(HashMap<(u64, KeyHash), Remembered, FixedState>);

struct Remembered {
    /// It holds for the same cost under the same limit only.
    terms: [u64; 4],
    verdict: Verdict,
    remaining: u64,
    /// When the bucket will have room.
    retry_at: Micros,
    trusted_until: Micros,
    /// A fleet refusal is kept to its end, for the case that the quota service fails.
    kept_until: Micros,
}

impl Refusals {
    /// Clients choose keys, so the map needs a seed that they do not know.
    pub fn new(seed: u64) -> Self {
        Self(HashMap::with_hasher(FixedState::with_seed(seed)))
    }

    pub fn remember(&mut self, bucket: BucketRef, cost: u64, answer: Answer, now: Micros) {
        let rule = bucket.rule;
        let may_free_up = rule.settles_later() || rule.holds_slots();
        let refused_for = match answer.verdict {
            Verdict::NotYet if !may_free_up => answer.wait,
            Verdict::Banned => answer.wait,
            _ => return,
        };
        let key = (bucket.tier.quota.counter, bucket.key);
        if self.0.len() < CAPACITY || self.0.contains_key(&key) {
            let trusted_for =
                refused_for.min(if rule.is_fleet { FLEET_TRUSTED_FOR } else { TRUSTED_FOR });
            let remembered = Remembered {
                terms: terms(bucket, cost),
                verdict: answer.verdict,
                remaining: answer.remaining,
                retry_at: now.saturating_add(answer.wait),
                trusted_until: now + trusted_for,
                kept_until: now.saturating_add(if rule.is_fleet {
                    refused_for
                } else {
                    trusted_for
                }),
            };
            self.0.insert(key, remembered);
        }
    }

    /// `in_outage`: there is nobody to ask again, so an old refusal counts too.
    #[inline]
    pub fn recall(
        &self,
        bucket: BucketRef,
        cost: u64,
        now: Micros,
        in_outage: bool,
    ) -> Option<Answer> {
        let known = self.0.get(&(bucket.tier.quota.counter, bucket.key))?;
        let until = if in_outage { known.kept_until } else { known.trusted_until };
        let wait = known.retry_at.saturating_sub(now);
        let answer = Answer {
            verdict: known.verdict,
            wait,
            remaining: known.remaining,
            reset: wait,
            ..Answer::default()
        };
        (now < until && known.terms == terms(bucket, cost)).then_some(answer)
    }

    pub fn sweep(&mut self, now: Micros) {
        let is_crowded = self.0.len() > CAPACITY / 2;
        self.0.retain(|_, known| {
            now < if is_crowded { known.trusted_until } else { known.kept_until }
        });
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

fn terms(bucket: BucketRef, cost: u64) -> [u64; 4] {
    let quota = &bucket.tier.quota;
    [cost, quota.count, quota.period, quota.capacity]
}
