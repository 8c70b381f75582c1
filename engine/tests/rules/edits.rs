//! Differences between files, and rules in words.

use penstock_engine::rules::{describe, describe_fully, diff, parse, restarts_counts};
use penstock_protocol::rules::RuleFile;

use crate::{FULL, rule};

#[test]
fn a_diff_lists_every_kind_of_change() {
    let old = "rules:
      - {name: kept, limit: 1/s}
      - {name: gone, limit: 2/s}
      - {name: raised, limit: 3/s, match: {paths: /a}}
      - {name: rekeyed, limit: 4/s, ban: 1m}";
    let new = "settings: {ipv6_prefix: 56}\nrules:
      - {name: raised, limit: 30/s, match: {paths: [/a, /b]}}
      - {name: kept, limit: 1 per second}
      - {name: rekeyed, limit: 4/s, key: ip}
      - {name: new, limit: 5/min, key: ip}";
    let expected = "\
~ settings (counts of IPv6 clients restart)
    ipv6_prefix: (unset) -> 56
+ new: 5 per minute per IP
- gone: 2 per second in total
~ raised
    match.paths: [/a] -> [/a, /b]
    limit: 3/s -> 30/s
~ rekeyed (counts restart)
    key: (unset) -> [ip]
    ban: 1m -> (unset)
~ the order of the rules
";
    assert_eq!(diff(&parse(old).unwrap(), &parse(new).unwrap()).to_string(), expected);
    assert!(diff(&parse(FULL).unwrap(), &parse(FULL).unwrap()).is_empty());
}

#[test]
fn a_long_list_shows_only_the_entries_that_differ() {
    let file = |last: &str| {
        let paths: Vec<_> = (0..500).map(|n| format!("/{n}")).collect();
        let rules =
            vec![rule(&format!("limit: 0, match: {{paths: [{}, {last}]}}", paths.join(", ")))];
        RuleFile { rules, ..RuleFile::default() }
    };
    let expected = "match.paths: [/old, … 500 unchanged] -> [/new, … 500 unchanged]";
    assert_eq!(diff(&file("/old"), &file("/new")).changed[0].fields[0].to_string(), expected);
}

#[test]
fn of_many_overrides_only_the_edited_ones_are_shown() {
    let file = |limit: u32, keys: &[u32]| {
        let overrides: Vec<_> = keys.iter().map(|n| format!("{{key: k{n}, limit: 0}}")).collect();
        let fields = format!("limit: {limit}/s, key: peer, overrides: [{}]", overrides.join(", "));
        RuleFile { rules: vec![rule(&fields)], ..RuleFile::default() }
    };
    let all: Vec<_> = (0..20).collect();
    let shown = |limit, keys: &[&[u32]]| {
        let diff = diff(&file(1, &all), &file(limit, &keys.concat()));
        diff.changed[0].fields.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
    };
    assert_eq!(shown(2, &[&all]), "limit: 1/s -> 2/s");
    assert_eq!(
        shown(1, &[&all[..3], &all[4..9], &[77], &all[9..]]),
        "overrides: [#4 {key: [k3], limit: 0}, … 19 unchanged] -> [#9 {key: [k77], limit: 0}, … 19 unchanged]"
    );
    assert_eq!(
        shown(1, &[&all[..3], &[4, 3, 77], &all[5..]]),
        "overrides: [… 20 unchanged] -> [#6 {key: [k77], limit: 0}, … 20 unchanged], in another order"
    );
    assert_eq!(
        shown(1, &[&all[..3], &[4, 3], &all[5..]]),
        "overrides: [… 20 unchanged] -> the same entries, in another order"
    );
    assert!(shown(1, &[]).ends_with("{key: [k9], limit: 0}, … 10 more] -> (unset)"));
}

#[test]
fn only_a_changed_key_algorithm_or_scope_restarts_counts() {
    let old = rule("limit: 5/hour, key: ip");
    for (fields, restarts) in [
        ("limit: 9/s, key: ip, burst: 3, mode: shadow, match: {paths: /a}", false),
        ("limit: 5/hour, key: ip, algorithm: token_bucket, scope: proxy", false),
        ("limit: 5/hour, key: path", true),
        ("limit: 5/hour, key: ip, algorithm: sliding_log", true),
        ("limit: 5/hour, key: ip, scope: fleet", true),
        ("limit: 5/day, key: ip, scope: proxy", true),
    ] {
        assert_eq!(restarts_counts(&old, &rule(fields)), restarts, "{fields}");
    }
}

#[test]
fn a_rule_reads_as_a_sentence() {
    for (fields, sentence) in [
        (
            "limit: 5/min, key: ip, match: {methods: POST, paths: /login}",
            "5 per minute per IP on POST /login",
        ),
        ("limit: 10k/30s", "10,000 per 30 seconds in total"),
        ("limit: 20, algorithm: concurrency, key: jwt:tenant", "20 at once per tenant claim"),
        (
            "limit: 0, match: {ips: [10.0.0.0/8]}, unless: {paths: [/a, /b, /c, /d]}",
            "Blocks all requests from 10.0.0.0/8, except on /a, /b or 2 more",
        ),
    ] {
        assert_eq!(describe(&rule(fields)), sentence);
    }
}

#[test]
fn the_full_account_gives_the_burst_and_the_total_over_proxies() {
    let account = describe_fully(&rule("limit: 100/min, burst: 20, key: ip"), Some(12)).join(" ");
    assert!(account.contains("A burst of 20 passes at once"), "{account}");
    assert!(account.contains("12 proxies together allow up to 1,200 per minute"), "{account}");
}
