//! Stands in for `penstock serve`: it hands out what a test sets, and keeps fleet buckets.

use std::collections::HashMap;

use penstock_protocol::{
    Fingerprint,
    quota::{self, Ask},
    sync::{Ban, Lookup, Reply, Report, Revision, Target},
};
use serde_json::value::RawValue;

use crate::{
    algorithm::{Bucket, Change, Frame, apply},
    time::{MILLISECOND, Micros},
    worker::{Call, CallKind, CallResult},
};

/// Shorter than the real server's, because this one is not woken by a change.
const HOLD: Micros = 100 * MILLISECOND;

pub struct Server {
    pub secret: Fingerprint,
    pub run: u64,
    pub proxies: u32,
    pub resets: Vec<Target>,
    pub lookups: Vec<Lookup>,
    /// Each call is put to this. A call that is not heard has no effect.
    pub hears: Box<dyn FnMut(CallKind) -> bool>,
    /// Each call that was acted on is put to this. Without a reply, its caller times out.
    pub replies: Box<dyn FnMut(CallKind) -> bool>,

    pub reports: Vec<Report>,
    pub quota_calls: u64,
    pub quota_asks: u64,

    rules: Option<(Revision, String)>,
    bans: (u64, Vec<Ban>),
    buckets: HashMap<(u64, Fingerprint), Bucket>,
}

impl Default for Server {
    fn default() -> Self {
        Self {
            secret: Fingerprint(0x5ec2e7),
            run: 1,
            proxies: 0,
            resets: Vec::new(),
            lookups: Vec::new(),
            hears: Box::new(|_| true),
            replies: Box::new(|_| true),
            reports: Vec::new(),
            quota_calls: 0,
            quota_asks: 0,
            rules: None,
            bans: (0, Vec::new()),
            buckets: HashMap::new(),
        }
    }
}

impl Server {
    pub fn save(&mut self, rules: &str) {
        let file = crate::rules::parse(rules).unwrap_or_else(|problems| panic!("{problems}"));
        self.save_unchecked(serde_json::to_string(&file).unwrap());
    }

    pub fn save_unchecked(&mut self, json: String) {
        let number = self.rules.as_ref().map_or(1, |(revision, _)| revision.number + 1);
        self.rules = Some((Revision { database: "test".to_owned(), number }, json));
    }

    pub fn set_bans(&mut self, bans: Vec<Ban>) {
        self.bans = (self.bans.0 + 1, bans);
    }

    /// How long the call is held, and its result.
    pub(super) fn answer(&mut self, call: &Call, wall: Micros) -> Option<(Micros, CallResult)> {
        if !(self.hears)(call.kind) {
            return None;
        }
        let (hold, body) = match call.kind {
            CallKind::Sync => {
                let report: Report = serde_json::from_slice(&call.body).unwrap();
                let reply = self.sync(&report);
                self.reports.push(report);
                let has_news =
                    reply.rules.is_some() || reply.bans.is_some() || !reply.resets.is_empty();
                (if has_news { 0 } else { HOLD }, serde_json::to_vec(&reply))
            }
            CallKind::Quota => (
                0,
                serde_json::to_vec(&self.quota(serde_json::from_slice(&call.body).unwrap(), wall)),
            ),
        };
        (self.replies)(call.kind)
            .then(|| (hold, CallResult::Reply { status: 200, body: body.unwrap() }))
    }

    fn sync(&mut self, report: &Report) -> Reply {
        self.lookups.retain(|lookup| report.balances.iter().all(|balance| balance.id != lookup.id));
        let rejected = report.rejected.as_ref().map(|rejection| &rejection.revision);
        let unseen = self.rules.as_ref().filter(|(revision, _)| {
            ![report.revision.as_ref(), rejected].contains(&Some(revision))
        });
        Reply {
            run: self.run,
            secret: self.secret,
            revision: self.rules.as_ref().map(|(revision, _)| revision.clone()),
            rules: unseen.map(|(_, json)| RawValue::from_string(json.clone()).unwrap()),
            bans_version: self.bans.0,
            bans: (report.seen.bans_version != Some(self.bans.0)).then(|| self.bans.1.clone()),
            last_reset: self.resets.len() as u64,
            resets: report
                .seen
                .last_reset
                .map_or(Vec::new(), |seen| self.resets[seen as usize..].to_vec()),
            lookups: self.lookups.clone(),
            proxies: self.proxies,
            key_budget: 100,
            ..Reply::default()
        }
    }

    fn quota(&mut self, call: quota::Call, wall: Micros) -> quota::Reply {
        self.quota_calls += 1;
        self.quota_asks += call.asks.len() as u64;
        let answers = call.asks.into_iter().map(|Ask(position, key, step)| {
            let quota = &call.quotas[position as usize];
            let name = (quota.counter, key);
            let applied =
                apply(self.buckets.get(&name).cloned(), quota, &Frame::new(quota, wall, 0), step);
            match applied.change {
                Change::Store(bucket) => self.buckets.insert(name, bucket),
                Change::Remove => self.buckets.remove(&name),
                Change::None => None,
            };
            Some(applied.answer)
        });
        quota::Reply { answers: answers.collect(), is_partly_down: false }
    }
}
