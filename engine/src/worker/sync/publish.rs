//! Acting on the server's reply, and passing it on to the other workers.

use std::rc::Rc;

use penstock_protocol::{
    Fingerprint,
    quota::Step,
    sync::{Balance, Ban, Lookup, Rejection, Reply, Revision, Seen, Target},
};

use crate::{
    algorithm::balance,
    key::KeyHash,
    shared::{self, Kind},
    time::{MILLISECOND, Micros},
    worker::{
        Effect, Host, TICK, Worker,
        bans::Bans,
        passage::{BucketRef, InForce, Place},
    },
};

const LONGEST_REASON: usize = 1_000;
/// By then every worker has looked for news.
const TAKE_UP: Micros = TICK * 5 / 2;

impl<H: Host> Worker<H> {
    /// Returns how long the other workers need to take up the news, if there is any.
    pub(super) fn publish(&mut self, reply: Reply, sent_at: Micros, now: Micros) -> Option<Micros> {
        self.publish_loads(&reply.loads, now);
        // A server without rules, as after losing its data, takes none away.
        let offered = reply.revision.zip(reply.rules);
        let outcome = offered.map(|(revision, rules)| self.publish_rules(revision, rules.get()));
        let has_bans = reply.bans.map(|bans| self.publish_bans(bans, reply.secret, now)).is_some();
        let rules = Rc::clone(&self.rules);
        for target in &reply.resets {
            if let Some(bucket) = bucket_of(&rules, target, reply.secret) {
                self.reset(bucket, now);
            }
        }
        let balances =
            reply.lookups.iter().map(|lookup| self.look_up(&rules, lookup, reply.secret, now));
        self.link.balances = balances.collect();

        let has_rules = matches!(outcome, Some(Ok(_)));
        let is_first = self.control.secret != Some(reply.secret);
        self.change_control(&mut |control| {
            if let Some(outcome) = &outcome {
                control.rejected = outcome.clone().err();
            }
            control.rules_edition += u64::from(has_rules);
            control.bans_edition += u64::from(has_bans);
            control.resets_edition += u64::from(!reply.resets.is_empty());
            control.secret = Some(reply.secret);
            control.seen = Seen {
                run: Some(reply.run),
                bans_version: Some(reply.bans_version),
                last_reset: Some(reply.last_reset),
            };
            control.proxies = reply.proxies;
            control.key_budget = reply.key_budget;
            control.answered_at = sent_at;
        });
        self.follow_control(now);
        let has_news = is_first || has_rules || has_bans || !reply.resets.is_empty();
        has_news.then(|| TAKE_UP + outcome.and_then(Result::ok).unwrap_or(0))
    }

    fn publish_rules(&mut self, revision: Revision, json: &str) -> Result<Micros, Rejection> {
        match self.share_rules(&revision, json) {
            Ok(compile_time) => {
                self.effects.push_back(Effect::Info(format!(
                    "applied revision {}: {} rule(s)",
                    revision.number,
                    self.rules.policy.rules.len()
                )));
                Ok(compile_time)
            }
            Err(reason) => {
                self.link.has_refused_rules = true;
                let reason: String = reason.chars().take(LONGEST_REASON).collect();
                self.effects.push_back(Effect::Warn(format!(
                    "refused revision {}, keeping the last good rules: {reason}",
                    revision.number
                )));
                Err(Rejection { revision, reason })
            }
        }
    }

    fn publish_bans(&self, listed: Vec<Ban>, secret: Fingerprint, now: Micros) {
        let bans = listed.into_iter().map(|Ban { target, remaining_ms }| {
            (
                KeyHash::unseal(target.key, secret),
                target.rule,
                now.saturating_add(remaining_ms.saturating_mul(MILLISECOND)),
            )
        });
        let bytes = postcard::to_allocvec(&Bans::new(bans.collect())).ok();
        shared::update_bytes(&self.host, &self.record(Kind::Bans), |_| (bytes.clone(), ()));
    }

    fn reset(&mut self, bucket: BucketRef, now: Micros) {
        if bucket.rule.is_fleet {
            self.forget_stock(bucket, now);
        }
        self.apply(
            bucket,
            if bucket.rule.is_fleet { Place::Share } else { Place::Table },
            Step::Reset,
            now,
        );
    }

    fn look_up(
        &mut self,
        rules: &Rc<InForce>,
        lookup: &Lookup,
        secret: Fingerprint,
        now: Micros,
    ) -> Balance {
        let known = bucket_of(rules, &lookup.target, secret).map(|bucket| {
            balance(&bucket.tier.quota, &self.apply(bucket, Place::Table, Step::Peek(1), now))
        });
        Balance { id: lookup.id, ..known.unwrap_or_default() }
    }
}

fn bucket_of<'a>(
    rules: &'a Rc<InForce>,
    target: &Target,
    secret: Fingerprint,
) -> Option<BucketRef<'a>> {
    let (position, rule) = rules.policy.find(&target.rule)?;
    let key = KeyHash::unseal(target.key, secret);
    rules.bucket_at(position, rule.limit_for_key(key, Some(secret)).tier.unwrap_or(0), key)
}
