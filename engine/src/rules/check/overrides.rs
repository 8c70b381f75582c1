use std::{collections::BTreeSet, net::IpAddr};

use penstock_protocol::rules::{KeyPart, Override, Rule, quoted};

use super::{Report, limits, matching};

pub(super) fn check(report: &mut Report, rule: &Rule) {
    let mut keys = BTreeSet::new();
    let mut fingerprints = BTreeSet::new();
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
            (None, [_, ..], None) => {
                key_values(report, rule, one);
                !keys.insert(&one.key)
            }
            (None, [], Some(fingerprint)) => !fingerprints.insert(fingerprint),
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

fn key_values(report: &mut Report, rule: &Rule, one: &Override) {
    if one.key.len() != rule.key.len() {
        let parts: Vec<_> = rule.key.iter().take(8).map(KeyPart::to_string).collect();
        return note!(
            report,
            "key",
            "needs one value for each part of the rule's key, [{}]; each client gets an override \
             of its own",
            parts.join(", ")
        );
    }
    for (index, (part, value)) in rule.key.iter().zip(&one.key).enumerate() {
        let field = format_args!("key[{index}]");
        if value.is_empty() {
            note!(report, field, "is empty, which counts as a missing key: see `on_missing_key`");
        } else if *part == KeyPart::Ip && !is_client_address(value) {
            let value = quoted(value);
            note!(
                report,
                field,
                "{value} is not an address: for a range, use `match: {{ips: ...}}`"
            );
        }
    }
}

fn is_client_address(text: &str) -> bool {
    text.parse::<IpAddr>().is_ok()
}
