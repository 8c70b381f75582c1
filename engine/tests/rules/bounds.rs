//! Large files are read, and files past the stated limits are refused.

use penstock_engine::rules::{MAX_FILE_BYTES, MAX_PROBLEMS, MAX_RULES, parse};

use crate::only_problem;

fn joined(count: usize, entry: impl Fn(usize) -> String) -> String {
    (0..count).map(entry).collect::<Vec<_>>().join(",")
}

fn rules(count: usize, limit: &str) -> String {
    let rules = joined(count, |n| format!(r#"{{"name":"r{n}","limit":"{limit}"}}"#));
    format!(r#"{{"rules":[{rules}]}}"#)
}

#[test]
fn the_most_rules_are_read_and_one_more_is_refused() {
    assert_eq!(parse(&rules(MAX_RULES, "1/s")).unwrap().rules.len(), MAX_RULES);
    assert!(only_problem(&rules(MAX_RULES + 1, "1/s")).message.contains("more than 10000 rules"));
}

#[test]
fn a_hundred_thousand_overrides_and_ranges_are_read() {
    let overrides = joined(100_000, |n| format!(r#"{{"key":"k{n}","limit":0}}"#));
    let ips = joined(100_000, |n| format!(r#""{}""#, std::net::Ipv4Addr::from(n as u32)));
    let rule = format!(r#""key":"peer","match":{{"ips":[{ips}]}},"overrides":[{overrides}]"#);
    let file = parse(&format!(r#"{{"rules":{{"name":"a","limit":"1/s",{rule}}}}}"#)).unwrap();
    assert_eq!((file.rules[0].overrides.len(), file.rules[0].when.ips.len()), (100_000, 100_000));
}

#[test]
fn a_file_that_is_too_large_is_refused() {
    assert!(only_problem(&" ".repeat(MAX_FILE_BYTES + 1)).message.contains("16 MiB"));
}

#[test]
fn deep_nesting_is_refused() {
    let json = "[".repeat(10_000) + &"]".repeat(10_000);
    for text in [format!("rules: {}", "[".repeat(20) + &"]".repeat(20)), json] {
        assert!(only_problem(&text).message.contains("nested more than 16"));
    }
}

#[test]
fn aliases_cannot_multiply_a_small_file() {
    let mut text = "a0: &a0 [x, x]\n".to_owned();
    for level in 1..64 {
        text += &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
    }
    assert!(only_problem(&text).message.contains("aliases written out"));
    let text = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), joined(200, |_| "*a".into()));
    assert!(only_problem(&text).message.contains("aliases written out"));
}

#[test]
fn only_the_first_problems_are_reported() {
    for limit in ["unreadable", "unlimited"] {
        assert_eq!(parse(&rules(1_000, limit)).unwrap_err().0.len(), MAX_PROBLEMS);
    }
}
