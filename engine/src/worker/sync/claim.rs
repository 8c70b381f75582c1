//! Which worker speaks for the proxy.

use serde::{Deserialize, Serialize};

use crate::{
    shared::{self, Kind},
    time::{MILLISECOND, Micros, SECOND},
    worker::{Host, Worker},
};

/// A holder that trapped says nothing, so its claim has to lapse.
const LIFE: Micros = 3 * SECOND;
const CHECK_EVERY: Micros = 250 * MILLISECOND;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Claim {
    holder: u32,
    until: Micros,
    config_hash: u64,
    configured_at: Micros,
    serves_requests: bool,
}

impl Claim {
    /// The newest configuration has the right address and token. Within one, the VM on Envoy's main
    /// thread is best, as it keeps no request waiting; it is the one that never serves any.
    fn beats(&self, held: &Self, now: Micros) -> bool {
        if held.holder == self.holder || held.until <= now {
            true
        } else if held.config_hash == self.config_hash {
            held.serves_requests && !self.serves_requests
        } else {
            self.configured_at > held.configured_at
        }
    }
}

impl<H: Host> Worker<H> {
    pub(super) fn keep_claim(&mut self, now: Micros) -> bool {
        let is_due =
            self.link.claim_checked_at.is_none_or(|then| now.saturating_sub(then) >= CHECK_EVERY);
        if is_due { self.check_claim(now) } else { self.link.has_claim }
    }

    pub(super) fn check_claim(&mut self, now: Micros) -> bool {
        let own = Claim {
            holder: self.id,
            until: now + LIFE,
            config_hash: self.link.config_hash,
            configured_at: self.link.configured_at,
            serves_requests: self.has_served,
        };
        let has_claim =
            shared::update(&self.host, &self.record(Kind::Claim), |held: &mut Claim| {
                let wins = own.beats(held, now);
                if wins {
                    *held = own;
                }
                wins
            });
        self.link.claim_checked_at = Some(now);
        self.link.has_claim = has_claim == Some(true);
        if !self.link.has_claim {
            self.link.acknowledged.clear();
            self.link.keys_taken_at = None;
        }
        self.link.has_claim
    }

    pub(in crate::worker) fn give_up_claim(&mut self) {
        if self.link.has_claim {
            shared::update(&self.host, &self.record(Kind::Claim), |held: &mut Claim| {
                if held.holder == self.id {
                    held.until = 0;
                }
            });
        }
    }
}
