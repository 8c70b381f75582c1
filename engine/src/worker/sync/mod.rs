//! The proxy's one repeated call to the server. One worker holds the claim to make it, and
//! publishes what comes back through shared data.

mod census;
mod claim;
mod ledger;
mod publish;
mod report;

use std::collections::BTreeMap;

use penstock_protocol::sync::{self, Balance, Counts, Reply};

use self::census::Census;
pub use self::ledger::{Entry, RuleKeys};
use super::{Call, CallKind, CallResult, Effect, Host, Worker};
use crate::time::{MILLISECOND, Micros, SECOND};

/// Long enough for the server's hold and for a large rule file on a slow link.
const TIMEOUT: Micros = sync::HOLD_MILLIS * MILLISECOND + 4 * SECOND;
const FIRST_RETRY: Micros = 50 * MILLISECOND;
const SLOWEST_RETRY: Micros = SECOND;
/// A server that stops holding calls must not be called in a tight loop.
const LEAST_GAP: Micros = 20 * MILLISECOND;

/// This worker's part in the call.
#[derive(Default)]
pub struct Link {
    config_hash: u64,
    configured_at: Micros,
    has_claim: bool,
    claim_checked_at: Option<Micros>,

    /// The counts in the report that is under way, and when it left.
    in_flight: Option<(BTreeMap<String, Counts>, Micros)>,
    next_call: Micros,
    failures: u32,
    /// What went wrong last, so that the log says it once.
    trouble: Option<String>,
    /// The counts that this run of the server has.
    acknowledged: BTreeMap<String, Counts>,
    balances: Vec<Balance>,
    /// A revision that another worker refused is tried again, as that may have been an older build.
    has_refused_rules: bool,
    keys_taken_at: Option<Micros>,
    /// The ledger's size when this worker last saw it folded.
    folded_size: usize,
    census: Census,
}

impl Link {
    pub fn new(config_hash: u64, configured_at: Micros) -> Self {
        Self { config_hash, configured_at, ..Self::default() }
    }
}

impl<H: Host> Worker<H> {
    pub(super) fn sync_on_tick(&mut self, now: Micros) {
        if self.admin.is_some() && self.keep_claim(now) {
            self.link.census.advance(&self.table, &self.host, now);
            self.send_report(now);
        }
    }

    pub(super) fn on_sync_result(&mut self, result: CallResult, now: Micros) {
        let Some((sent, sent_at)) = self.link.in_flight.take() else { return };
        let reply = match result.message(Reply::from_json) {
            Ok(reply) if reply.run != 0 => reply,
            Ok(_) => return self.note_sync_failure("its reply is not Penstock's".to_owned(), now),
            Err(trouble) => return self.note_sync_failure(trouble, now),
        };
        drop(result);
        self.link.failures = 0;
        if self.link.trouble.take().is_some() {
            self.effects.push_back(Effect::Info("in touch with the admin API".to_owned()));
        }
        // If the claim has moved on, its new holder gets the same news, and acts on it once.
        if !self.check_claim(now) {
            return;
        }
        self.follow_control(now);

        if self.control.seen.run == Some(reply.run) {
            self.link.acknowledged.extend(sent);
        } else {
            self.link.acknowledged.clear();
        }
        let take_up = self.publish(reply, sent_at, now);
        let done = self.host.now();
        // After news the report waits, so that the server does not say "applied" too early.
        self.link.next_call = take_up.map_or(sent_at + LEAST_GAP, |time| done + time);
        self.send_report(done);
    }

    fn send_report(&mut self, now: Micros) {
        // The reply may name rules, as in a reset, that this worker has to have by then.
        if self.link.in_flight.is_some() || now < self.link.next_call || self.is_loading() {
            return;
        }
        let report = self.report(now);
        let Some(admin) = &self.admin else { return };
        self.effects.push_back(Effect::Call(Call {
            kind: CallKind::Sync,
            cluster: admin.cluster.clone(),
            path: sync::PATH,
            token: admin.token.clone().unwrap_or_default(),
            body: report.to_json(),
            timeout: TIMEOUT,
        }));
        self.link.in_flight = Some((report.decisions, now));
    }

    fn note_sync_failure(&mut self, trouble: String, now: Micros) {
        let link = &mut self.link;
        let delay = (FIRST_RETRY << link.failures.min(10)).min(SLOWEST_RETRY);
        // Spread out, so that a fleet does not come back to a restarted server all at once.
        link.next_call = now + delay / 2 + self.host.random() as u64 % (delay / 2);
        link.failures = link.failures.saturating_add(1);
        // The first try often comes before Envoy's clusters are ready.
        if link.failures > 1 && link.trouble.as_ref() != Some(&trouble) {
            let cluster = self.admin.as_ref().map_or("", |admin| &admin.cluster);
            let warning = format!(
                "cannot sync with the admin API in cluster {cluster:?}: {trouble}. The rules in force stay"
            );
            self.effects.push_back(Effect::Warn(warning));
            link.trouble = Some(trouble);
        }
    }
}
