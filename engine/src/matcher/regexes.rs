//! Regexes, behind a memory of recent results. One run over a browser's `user-agent` costs as much
//! as the rest of a decision, and a few such values make up most traffic.

use std::sync::Mutex;

use regex_lite::Regex;
use siphasher::sip128::SipHasher13;

use crate::rules::whole_value_regex;

const REMEMBERED: usize = 16_384;

/// Hashes of a value under some regexes, with the result in place of the lowest bit. One table
/// serves every rule, so that its size does not follow their number.
static RESULTS: Mutex<[u128; REMEMBERED]> = Mutex::new([0; REMEMBERED]);

#[derive(Debug)]
pub struct Regexes {
    compiled: Box<[Regex]>,
    /// Keyed by the regexes' text.
    hasher: SipHasher13,
}

impl Regexes {
    /// None if there are none.
    pub fn new(sources: &[&str]) -> Option<Self> {
        let compiled = sources.iter().filter_map(|source| whole_value_regex(source).ok()).collect();
        let key = |key: [u8; 16], source: &&str| {
            SipHasher13::new_with_key(&key).hash(source.as_bytes()).as_bytes()
        };
        let hasher = SipHasher13::new_with_key(&sources.iter().fold([0; 16], key));
        (!sources.is_empty()).then_some(Self { compiled, hasher })
    }

    /// Whether any of them matches the whole value.
    pub fn matches(&self, value: &[u8]) -> bool {
        let run = || {
            let text = String::from_utf8_lossy(value);
            self.compiled.iter().any(|regex| regex.is_match(&text))
        };
        let hash = self.hasher.hash(value).as_u128();
        let mut results = RESULTS.try_lock().ok();
        let place = (hash >> 64) as usize % REMEMBERED;
        let Some(result) = results.as_mut().and_then(|results| results.get_mut(place)) else {
            return run();
        };
        if *result >> 1 != hash >> 1 {
            *result = hash & !1 | u128::from(run());
        }
        *result & 1 == 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remembered_result_belongs_to_one_value_and_one_set_of_regexes() {
        let sets = [&["[0-9]*[05]"][..], &["[0-9]*0", "[0-9]*[2468]"]];
        let [fives, evens] = sets.map(|sources| Regexes::new(sources).unwrap());
        // More values than the table holds, each twice running.
        for number in (0..2 * REMEMBERED).map(|turn| turn / 2) {
            let value = number.to_string().into_bytes();
            assert_eq!(fives.matches(&value), number % 5 == 0, "{number}");
            assert_eq!(evens.matches(&value), number % 2 == 0, "{number}");
        }
    }
}
