//! Keys that an operator has banned. Bans under a rule's own `ban` live in the buckets.

use serde::{Deserialize, Serialize};

use crate::{key::KeyHash, time::Micros};

/// A key, the rule that bans it, and until when; in order of key.
#[derive(Default, Serialize, Deserialize)]
pub struct Bans(Vec<(KeyHash, String, Micros)>);

impl Bans {
    pub fn new(mut bans: Vec<(KeyHash, String, Micros)>) -> Self {
        bans.sort_unstable_by_key(|(key, ..)| *key);
        Self(bans)
    }

    #[inline]
    pub fn time_left(&self, rule: &str, key: KeyHash, now: Micros) -> Option<Micros> {
        let from_key = self.0.get(self.0.partition_point(|(own, ..)| *own < key)..)?;
        let mut own = from_key.iter().take_while(|(own, ..)| *own == key);
        own.find(|(_, name, until)| name == rule && *until > now).map(|(.., until)| until - now)
    }
}
