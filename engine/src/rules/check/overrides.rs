use std::collections::HashSet;

use foldhash::fast::FixedState;
use penstock_protocol::rules::{KeyPart, Rule, Settings, quoted};

use super::{MAX_KEY_PARTS, Report, limits, matching};
use crate::key::{Key, KeyError, KeyHash};

pub(super) fn check(report: &mut Report, rule: &Rule) {
    // Keys' hashes and fingerprints are both random, so they can share a set.
    let by_client = rule.overrides.iter().filter(|one| one.when.is_none()).count();
    let mut clients = HashSet::with_capacity_and_hasher(by_client, FixedState::default());
    report.each(&"overrides", &rule.overrides, |report, one| {
        let is_repeat = match (&one.when, one.key.as_slice(), one.fingerprint) {
            (Some(when), [], None) => {
                if when.is_empty() {
                    note!(report, "match", "has no condition: add one, or change the rule's limit");
                }
                report.within(&"match", |report| matching::check(report, when));
                false
            }
            (None, [_, ..], None) | (None, [], Some(_)) if rule.key.is_empty() => {
                note!(report, "", "the rule has no key: give it one, or choose by `match`");
                false
            }
            // A key of too many parts is a problem already, and would be spelled out for each.
            (None, [_, ..], None) if rule.key.len() > MAX_KEY_PARTS => false,
            (None, values @ [_, ..], None) => {
                key(report, &rule.key, values).is_some_and(|key| !clients.insert(key.0))
            }
            (None, [], Some(fingerprint)) => !clients.insert(fingerprint.0),
            _ => {
                note!(report, "", "needs exactly one of `match`, `key` and `fingerprint`");
                false
            }
        };
        if is_repeat {
            note!(report, "", "an earlier override has the same key and always wins: keep one");
        }
        limits::limit(report, rule, one.limit, one.burst);
    });
}

/// The client that the values name, where that can be told.
fn key(report: &mut Report, parts: &[KeyPart], values: &[String]) -> Option<KeyHash> {
    // Apart from its file, any IPv6 prefix may be a client.
    let settings =
        report.settings.clone().unwrap_or(Settings { ipv6_prefix: 1, ..Settings::default() });
    match Key::typed(parts, &settings, values) {
        Err(KeyError::WrongCount { parts, .. }) => note!(
            report,
            "key",
            "needs one value for each part of the rule's key, [{parts}]; each client gets an \
             override of its own"
        ),
        Err(KeyError::NotAnAddress(value)) => note!(
            report,
            "key",
            "{} is not one client's address: for a range, use `match: {{ips: ...}}`",
            quoted(&value)
        ),
        Ok(_) if values.iter().any(String::is_empty) => {
            note!(report, "key", "an empty value counts as a missing key: see `on_missing_key`");
        }
        Ok(_) if report.settings.is_none() && parts.contains(&KeyPart::Ip) => {}
        Ok(key) => return Some(key.hash()),
    }
    None
}
