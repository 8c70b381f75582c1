//! Files as people save them mean the same as clean ones.

use penstock_engine::rules::{parse, parse_config, parse_rule_or_name, to_yaml};
use penstock_protocol::rules::{Limit, Mode, RuleFile, ValuePattern};

use crate::{FULL, rule};

#[test]
fn line_endings_a_byte_order_mark_and_document_markers_change_nothing() {
    let clean = parse(FULL).unwrap();
    for text in [
        FULL.replace('\n', "\r\n"),
        FULL.replace('\n', "\r"),
        format!("\u{feff}{FULL}"),
        format!("---\n# Limits\n{FULL}---\n"),
        format!("\u{feff}{}", serde_json::to_string_pretty(&clean).unwrap().replace("  ", "\t")),
    ] {
        assert_eq!(parse(&text).unwrap(), clean);
    }
    for text in ["\u{feff}group: edge\r\nrules: []", "\u{feff}{\"group\":\"edge\",\"rules\":[]}"] {
        assert_eq!(parse_config(text).unwrap().group, "edge");
    }
}

#[test]
fn plain_serde_reads_back_what_is_written() {
    let file = parse(FULL).unwrap();
    let json = serde_json::to_string(&file).unwrap();
    assert_eq!(serde_json::from_str::<RuleFile>(&json).unwrap(), file);
}

#[test]
fn defaults_are_left_out() {
    let text = "settings: {headers: ietf, ipv6_prefix: 64}\n\
                rules: {name: a, limit: 5/min, cost: 1, mode: enforce, on_missing_key: ip, key: []}";
    let file = parse(text).unwrap();
    assert_eq!(
        serde_json::to_string(&file).unwrap(),
        r#"{"rules":[{"name":"a","limit":"5/min"}]}"#
    );
    assert_eq!(to_yaml(&file), "rules:\n  - name: a\n    limit: 5/min\n");
    assert_eq!(to_yaml(&RuleFile::default()), "rules: []\n");
}

#[test]
fn bare_values_case_and_spacing_are_accepted() {
    let typed = rule(
        "Limit: 5 per minute, algorithm: Token-Bucket, maxDelay: 1 s, key: [Header: X-Key], \
         match: {methods: post, hosts: API.Example.com., headers: {X-Plan: free}, ips: 10.0.0.1}, \
         unless: {paths: /up}, count: {status: 401}, overrides: {key: a, limit: 0}, show-keys: Yes, \
         description: ",
    );
    let clean = rule(
        "limit: 5/min, algorithm: token_bucket, max_delay: 1s, key: [header:x-key], \
         match: {methods: [POST], hosts: [api.example.com], headers: {x-plan: [free]}, \
         ips: [10.0.0.1/32]}, unless: [{paths: [/up]}], count: {status: [401]}, \
         overrides: [{key: [a], limit: 0}], show_keys: true",
    );
    assert_eq!(typed, clean);
    assert_eq!(clean.overrides[0].limit, Limit::Count(0));
}

#[test]
fn text_keeps_its_spelling() {
    let exact = |values: &[&str]| -> Vec<_> {
        values.iter().map(|value| ValuePattern::Exact((*value).to_owned())).collect()
    };
    let yaml = rule("limit: 1/s, match: {query: {v: [007, 1.10, True, no, 0x1F, {exact: '*'}]}}");
    assert_eq!(yaml.when.query["v"], exact(&["007", "1.10", "True", "no", "0x1F", "*"]));
    let json = r#"{"rules": {"name": 7, "limit": "1/s", "match": {"query": {"v": [1.10, 1e3]}}}}"#;
    assert_eq!(parse(json).unwrap().rules[0].when.query["v"], exact(&["1.10", "1e3"]));
}

#[test]
fn what_kubernetes_makes_of_yaml_is_accepted() {
    let json = r#"{"max_keys": 1e+06, "rules": [{"name": "a", "limit": "9/s", "burst": 20.0, "mode": false}]}"#;
    let config = parse_config(json).unwrap();
    let rule = &config.file.rules[0];
    assert_eq!((config.max_keys, rule.burst, rule.mode), (1_000_000, Some(20), Mode::Off));
}

#[test]
fn anchors_and_merges_are_expanded() {
    let shared = "rules:
      - &base {name: a, limit: 1/s, key: &who [ip]}
      - &slow {<<: *base, name: b, limit: 1/min}
      - {name: c, <<: [*slow, *base], match: {paths: /c}}
      - {name: d, limit: 2/s, key: *who}
      - {<<: {name: e, ban: 1m}, <<: *base}";
    let written_out = "rules:
      - {name: a, limit: 1/s, key: ip}
      - {name: b, limit: 1/min, key: ip}
      - {name: c, limit: 1/min, key: ip, match: {paths: /c}}
      - {name: d, limit: 2/s, key: ip}
      - {name: e, limit: 1/s, key: ip, ban: 1m}";
    assert_eq!(parse(shared).unwrap(), parse(written_out).unwrap());
}

#[test]
fn a_rule_without_a_name_takes_the_one_given() {
    let expected = Ok(rule("limit: 5/s"));
    for text in [
        "\u{feff}{\"limit\": \"5/s\"}",
        "---\nlimit: 5/s\n...\n",
        "# Five\n{limit: 5/s}",
        "  limit: 5/s\r\n  description:",
    ] {
        assert_eq!(parse_rule_or_name(text, "r"), expected, "{text}");
    }
    assert_eq!(parse_rule_or_name("Name: r\nlimit: 5/s", "other"), expected);
}

#[test]
fn a_filter_configuration_needs_rules_or_a_server() {
    let config = parse_config("admin: {cluster: penstock}").unwrap();
    assert_eq!(
        (&*config.group, config.max_keys, config.file.rules.len()),
        ("default", 1_000_000, 0)
    );
    assert_eq!(parse_config(&to_yaml(&config)).unwrap(), config);
    for (text, message) in [
        ("group: edge", "add `rules`"),
        ("rules: {name: a, limit: 1/s, scope: fleet}", "rules[0].scope: `fleet` needs a server"),
        ("rules: []\nmax_keys: 99", "line 2: max_keys: must be from 100"),
        ("rules: []\ngroup: a/b", "line 2: group:"),
        ("admin: {cluster: a, quota_timeout: 0}", "admin.quota_timeout"),
        ("admin: {cluster: a, tokn: hunter2}", "did you mean `token`"),
    ] {
        let problems = parse_config(text).unwrap_err().to_string();
        assert!(problems.contains(message) && !problems.contains("hunter2"), "{problems}");
    }
}
