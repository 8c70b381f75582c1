//! Heavy keys as the API shows them: the newest from the ledger, and the rest from the database.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use penstock_protocol::{
    Fingerprint,
    api::{Key, KeyActivity, KeyOrder},
};
use rusqlite::{Connection, Result};

use super::{
    ledger::Ledger,
    sketch::{self, Entry, Sketch, Slot},
    slots::{self, LEVELS, SHORTEST, SavedKeys},
    track::MINUTE,
    views::{Filter, admits},
};
use crate::db;

/// The ledger's part in a query, copied out so that reports need not wait for the rest.
pub struct RecentKeys {
    pub since_ms: u64,
    /// The database may have later slots by the time that it is read, which must not count twice.
    stored_until_ms: u64,
    group: Option<String>,
    /// Each rule that may have keys in the range, with its sketches that are not yet stored.
    rules: BTreeMap<Arc<str>, Vec<Unstored>>,
}

/// A packed sketch.
type Unstored = (Slot, Arc<[u8]>);

impl Ledger {
    pub fn recent_keys(&self, filter: &Filter, range_ms: u64, now_ms: u64) -> RecentKeys {
        let since_ms = slots::start_of(range_ms, now_ms);
        let mut rules = BTreeMap::<_, Vec<_>>::new();
        for SavedKeys { slot, rule, group, packed } in &self.closed_keys {
            if admits(&filter.rule, rule) && admits(&filter.group, group) {
                rules.entry(rule.clone()).or_default().push((*slot, packed.clone()));
            }
        }
        // Keys are reported a moment after the decisions about them.
        let active = self.accounts(filter).filter(|(_, it)| it.last_ms + MINUTE >= since_ms);
        for (rule, account) in active {
            let open = account.keys.iter().map(|(slot, sketch)| (*slot, sketch.pack()));
            rules.entry(rule.clone()).or_default().extend(open);
        }
        let starts = rules.values().flatten().map(|(slot, _)| slot.start_ms);
        let stored_until_ms = starts.min().unwrap_or(now_ms);
        for sketches in rules.values_mut() {
            sketches.retain(|(slot, _)| slot.start_ms >= since_ms);
            sketches.sort_by_key(|(slot, _)| slot.start_ms);
        }
        RecentKeys { since_ms, stored_until_ms, group: filter.group.clone(), rules }
    }

    /// Readies the sketches of the slots that start before `until_ms` for the next checkpoint.
    pub fn close_keys(&mut self, until_ms: u64) {
        let capacity = sketch::capacity(self.sketches);
        self.sketches = 0;
        for (name, group) in &mut self.groups {
            for (rule, account) in &mut group.rules {
                let ended = account.keys.extract_if(.., |(slot, _)| slot.start_ms < until_ms);
                self.closed_keys.extend(ended.map(|(slot, mut sketch)| {
                    sketch.prune(capacity);
                    let (rule, group) = (rule.clone(), name.clone());
                    SavedKeys { slot, rule, group, packed: sketch.pack() }
                }));
                self.sketches += usize::from(!account.keys.is_empty());
            }
        }
    }

    /// The first slot of a run starts with the run, so that it cannot replace the last run's last.
    pub(super) fn key_slot(&self, now_ms: u64) -> Slot {
        let step_ms = SHORTEST.step_ms;
        Slot { step_ms, start_ms: (now_ms - now_ms % step_ms).max(self.started_ms) }
    }
}

impl RecentKeys {
    /// `is_fleet` tells whether a rule's limit applies to the sum over proxies.
    pub fn top(
        &self,
        db: &Connection,
        (order, limit): (KeyOrder, usize),
        is_fleet: impl Fn(&str) -> bool,
    ) -> Result<Vec<KeyActivity>> {
        let stored = slots::covering(db, self.since_ms..self.stored_until_ms)?;
        let (mut ranked, mut sum) = (Vec::new(), Sketch::default());
        for (rule, unstored) in &self.rules {
            let group = self.group.as_deref();
            db::keys::visit(db, &stored, rule, group, |slot, packed| sum.merge(slot, packed))?;
            unstored.iter().for_each(|(slot, packed)| sum.merge(*slot, packed));
            let is_fleet = is_fleet(rule);
            let peak = |it: &Entry| if is_fleet { it.second.highest } else { it.peak_on_one_proxy };
            for (key, entry) in sum.keys.drain() {
                let weight = match order {
                    KeyOrder::Requests => entry.requests,
                    KeyOrder::Refused if entry.refused == 0 => continue,
                    KeyOrder::Refused => entry.refused,
                    KeyOrder::Peak => peak(&entry),
                };
                ranked.push(((Reverse((weight, entry.requests)), rule, key), peak(&entry), entry));
                if ranked.len() / 2 > limit {
                    ranked.select_nth_unstable_by_key(limit, |(rank, ..)| *rank);
                    ranked.truncate(limit);
                }
            }
        }
        ranked.sort_unstable_by_key(|(rank, ..)| *rank);
        let top = ranked.into_iter().take(limit);
        let shown = top.map(|((_, rule, fingerprint), peak_second, entry)| KeyActivity {
            key: Key { rule: rule.to_string(), fingerprint, label: entry.label.into() },
            requests: entry.requests,
            refused: entry.refused,
            peak_second,
            peak_minute: entry.minute.highest,
            banned_until_ms: None,
        });
        Ok(shown.collect())
    }

    /// Looks in slots of every length, since a longer one may have had no room for the key.
    pub fn label(&self, db: &Connection, key: Fingerprint) -> Result<Option<String>> {
        let mut unstored = self.rules.values().flatten();
        let mut label = unstored.find_map(|(_, packed)| sketch::label_in(packed, key));
        for (rule, level) in self.rules.keys().flat_map(|rule| LEVELS.map(|level| (rule, level))) {
            if label.is_none() {
                let stored = db::keys::slots(db, level.step_ms, 0..self.stored_until_ms)?;
                db::keys::visit(db, &stored, rule, None, |_, packed| {
                    label = label.take().or_else(|| sketch::label_in(packed, key));
                })?;
            }
        }
        Ok(label)
    }
}
