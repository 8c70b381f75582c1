//! What the ledger keeps on a group and on each of its rules.

use std::{collections::HashMap, sync::Arc};

use super::{
    counters::{Lanes, Totals},
    sketch::{Sketch, Slot},
    track::Track,
    window::MAX_RANGE_MS,
};

/// Pairs of a rule and a group. Decisions under further ones go uncounted.
pub const MAX_SERIES: usize = 20_000;

#[derive(Default)]
pub struct Group {
    pub requests: Account,
    pub rules: HashMap<Arc<str>, Account>,
    pub live: u32,
    /// `live` when the server last stopped.
    pub live_before_start: u32,
}

/// What is kept on one rule in one group, or on all of a group's requests.
#[derive(Default)]
pub struct Account {
    pub totals: Totals,
    pub last_ms: u64,
    pub counts: Track<4>,
    pub adaptive: Track<18>,
    /// Those of the slots that no checkpoint has closed yet, oldest first.
    pub keys: Vec<(Slot, Sketch)>,
    pub unsaved: bool,
}

/// When a counter's growth began.
#[derive(Clone, Copy)]
pub enum Since {
    Time(u64),
    /// The proxy counted it while it reported to another database.
    Unknown,
}

impl Group {
    /// Also gives the one copy of the name that every proxy's baselines share.
    pub fn account(&mut self, rule: &str, series: &mut usize) -> Option<(Arc<str>, &mut Account)> {
        let name = match self.rules.get_key_value(rule) {
            Some((name, _)) => name.clone(),
            None if *series >= MAX_SERIES => return None,
            None => {
                *series += 1;
                rule.into()
            }
        };
        Some((name.clone(), self.rules.entry(name).or_default()))
    }
}

impl Account {
    pub fn sketch_for(&mut self, slot: Slot) -> &mut Sketch {
        let position = self.keys.iter().position(|(own, _)| *own == slot).unwrap_or_else(|| {
            self.keys.push((slot, Sketch::default()));
            self.keys.len() - 1
        });
        &mut self.keys[position].1
    }

    /// Charts `amounts`. Those of unknown age are left out, or they would show as one huge burst.
    pub fn note(&mut self, since: Since, now_ms: u64, amounts: Lanes) {
        let (since_ms, amounts) = match since {
            Since::Time(since_ms) => (since_ms, amounts),
            Since::Unknown => (now_ms, [0; 4]),
        };
        let since_ms = since_ms.clamp(now_ms.saturating_sub(MAX_RANGE_MS), now_ms - 1);
        self.counts.spread(since_ms..now_ms, amounts);
        self.last_ms = now_ms;
        self.unsaved = true;
    }
}
