//! Bans and resets made through the API, and what each proxy still has to hear of them.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use axum::body::Bytes;
use parking_lot::Mutex;
use penstock_engine::key::shown_label;
use penstock_protocol::{
    Fingerprint,
    api::{Ban, Key},
    sync::{self, Target},
};

use crate::{
    db::{
        self, Db, DbError,
        audit::{self, Actor},
    },
    server::{Changes, random_id},
};

const MAX_BANS: usize = 10_000;
/// A proxy that was cut off while more than this many were made misses the oldest.
const MAX_RESETS: usize = 10_000;
/// How long the list is reused for other proxies, and so how much later a ban may end there.
const LIST_REUSE_MS: u64 = 100;

pub struct Bans {
    state: Mutex<State>,
    /// Held while writing, so that memory and the database change in step.
    changing: Mutex<()>,
    db: Arc<Db>,
    changes: Changes,
}

struct State {
    bans: HashMap<(String, Fingerprint), Ban>,
    /// Random, so that no restart or restore can repeat one that a proxy has seen.
    version: u64,
    list: Option<(u64, Bytes)>,
    resets: VecDeque<(u64, Target)>,
}

#[derive(Debug, thiserror::Error)]
pub enum BanError {
    #[error("there are {MAX_BANS} bans already; block whole ranges with a rule whose limit is 0")]
    TooMany,
    #[error(transparent)]
    Storage(#[from] DbError),
}

/// What a sync reply says about bans and resets.
pub struct News {
    pub bans_version: u64,
    /// As JSON, if the proxy has another version.
    pub bans: Option<Bytes>,
    pub last_reset: u64,
    pub resets: Vec<Target>,
}

impl Bans {
    pub fn load(db: Arc<Db>, changes: Changes) -> Result<Self, DbError> {
        let state = State {
            bans: db.read(db::bans::bans)?.into_iter().map(|ban| (id(&ban.key), ban)).collect(),
            version: random_id(),
            list: None,
            resets: db.read(db::bans::resets)?.into(),
        };
        Ok(Self { state: Mutex::new(state), changing: Mutex::default(), db, changes })
    }

    /// Newest first.
    pub fn list(&self, now_ms: u64) -> Vec<Ban> {
        let mut bans: Vec<_> = self.state.lock().in_force(now_ms).cloned().collect();
        bans.sort_by_key(|ban| (std::cmp::Reverse(ban.created_ms), ban.key.fingerprint));
        bans
    }

    pub fn count(&self, now_ms: u64) -> usize {
        self.state.lock().in_force(now_ms).count()
    }

    pub fn get(&self, key: &Key, now_ms: u64) -> Option<Ban> {
        self.state.lock().bans.get(&id(key)).filter(|ban| ban.until_ms > now_ms).cloned()
    }

    /// Replaces any earlier ban of the key. Blocks, as do the other changes.
    pub fn ban(&self, ban: Ban, detail: &str) -> Result<(), BanError> {
        let _changing = self.changing.lock();
        let by = Actor { name: &ban.author, now_ms: ban.created_ms };
        if self.count(by.now_ms) >= MAX_BANS && self.get(&ban.key, by.now_ms).is_none() {
            return Err(BanError::TooMany);
        }
        self.record(by, "ban", &ban.key, detail, |db| db::bans::put_ban(db, &ban))?;
        self.change_bans(|bans| {
            bans.retain(|_, old| old.until_ms > ban.created_ms);
            bans.insert(id(&ban.key), ban);
        });
        Ok(())
    }

    pub fn unban(&self, key: &Key, by: Actor) -> Result<(), DbError> {
        let _changing = self.changing.lock();
        self.record(by, "unban", key, "", |db| db::bans::remove_ban(db, key))?;
        self.change_bans(|bans| drop(bans.remove(&id(key))));
        Ok(())
    }

    pub fn reset(&self, key: &Key, by: Actor) -> Result<(), DbError> {
        let _changing = self.changing.lock();
        let id = by.now_ms.max(self.state.lock().last_reset() + 1);
        self.record(by, "reset", key, "", |db| db::bans::add_reset(db, id, key, MAX_RESETS))?;
        let mut state = self.state.lock();
        state.resets.push_back((id, Target { rule: key.rule.clone(), key: key.fingerprint }));
        state.resets.retain_back(MAX_RESETS);
        self.changes.announce();
        Ok(())
    }

    pub fn has_news(&self, seen: &sync::Seen) -> bool {
        let state = self.state.lock();
        seen.bans_version != Some(state.version) || seen.last_reset != Some(state.last_reset())
    }

    pub fn news(&self, seen: &sync::Seen, now_ms: u64) -> News {
        let mut state = self.state.lock();
        let first_unseen = match seen.last_reset {
            Some(last) => state.resets.partition_point(|(id, _)| *id <= last),
            None => state.resets.len(),
        };
        News {
            bans_version: state.version,
            bans: (seen.bans_version != Some(state.version)).then(|| state.json(now_ms)),
            last_reset: state.last_reset(),
            resets: state.resets.range(first_unseen..).map(|(_, target)| target.clone()).collect(),
        }
    }

    fn record(
        &self,
        by: Actor,
        action: &str,
        key: &Key,
        detail: &str,
        change: impl FnOnce(&rusqlite::Connection) -> rusqlite::Result<()>,
    ) -> Result<(), DbError> {
        let Key { rule, fingerprint, label } = key;
        // The trail outlasts `show_keys`.
        let label = shown_label(label, false);
        let detail = format!("{label} ({fingerprint}) under {rule}{detail}");
        self.db
            .write(|db| change(db).and_then(|()| audit::record(db, by, action, detail.trim())))?;
        tracing::info!(by = by.name, rule, %fingerprint, "{action}");
        Ok(())
    }

    fn change_bans(&self, change: impl FnOnce(&mut HashMap<(String, Fingerprint), Ban>)) {
        let mut state = self.state.lock();
        change(&mut state.bans);
        (state.version, state.list) = (random_id(), None);
        self.changes.announce();
    }
}

impl State {
    fn in_force(&self, now_ms: u64) -> impl Iterator<Item = &Ban> {
        self.bans.values().filter(move |ban| ban.until_ms > now_ms)
    }

    fn last_reset(&self) -> u64 {
        self.resets.back().map_or(0, |(id, _)| *id)
    }

    fn json(&mut self, now_ms: u64) -> Bytes {
        if let Some((_, json)) =
            self.list.as_ref().filter(|(at, _)| at.abs_diff(now_ms) < LIST_REUSE_MS)
        {
            return json.clone();
        }
        let relative = |ban: &Ban| sync::Ban {
            target: Target { rule: ban.key.rule.clone(), key: ban.key.fingerprint },
            remaining_ms: ban.until_ms - now_ms,
        };
        let bans: Vec<_> = self.in_force(now_ms).map(relative).collect();
        let json = Bytes::from(serde_json::to_vec(&bans).expect("bans are plain data"));
        self.list = Some((now_ms, json.clone()));
        json
    }
}

fn id(key: &Key) -> (String, Fingerprint) {
    (key.rule.clone(), key.fingerprint)
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    #[test]
    fn bans_are_bounded_but_can_be_renewed_and_ended_ones_make_way() {
        let folder = tempfile::tempdir().unwrap();
        let db = Arc::new(Db::open(&folder.path().join("penstock.db")).unwrap());
        let ban = |key: usize, created_ms| Ban {
            key: Key { rule: "a".into(), fingerprint: Fingerprint(key as u128), label: "".into() },
            created_ms,
            until_ms: created_ms + 10,
            author: "admin".into(),
            reason: String::new(),
        };
        db.write(|db| (0..MAX_BANS).try_for_each(|key| db::bans::put_ban(db, &ban(key, 0))))
            .unwrap();
        let bans = Bans::load(db, Changes::default()).unwrap();

        assert_matches!(bans.ban(ban(MAX_BANS, 5), ""), Err(BanError::TooMany));
        bans.ban(ban(0, 5), "").unwrap();
        bans.ban(ban(MAX_BANS, 10), "").unwrap();
        assert_eq!(bans.count(10), 2);
    }
}
