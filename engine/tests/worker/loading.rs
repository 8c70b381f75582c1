//! Large rule files, which a worker compiles in steps while it serves.

use std::sync::Arc;

use penstock_engine::{
    policy::{
        Policy,
        loader::{Compiled, Loader, cut},
    },
    rules,
    testing::{Describe, get},
    time::MILLISECOND,
};

use crate::{SETTLE, managed};

const OVERRIDES: u32 = 6_000;
const BLOCK: &str = "{name: block, limit: 0, match: {paths: /blocked}}";

/// Client `n` may send `1 + n % 3` an hour, whether a key or a match says so. Others may send 9.
pub fn large() -> String {
    let entry = |client: u32| {
        let by = match client % 2 {
            0 => format!("key: c{client}"),
            _ => format!("match: {{headers: {{k: c{client}}}}}"),
        };
        format!("{{{by}, limit: {}/hour}}", 1 + client % 3)
    };
    let overrides: Vec<_> = (0..OVERRIDES).map(entry).collect();
    format!("{{name: large, key: 'header:k', limit: 9/hour, overrides: [{}]}}", overrides.join(","))
}

/// Also returns the steps that it took.
fn load(text: &str, earlier: &Compiled) -> (Policy, Compiled, usize) {
    let json = serde_json::to_string(&rules::parse(text).unwrap()).unwrap();
    let (mut loader, mut steps) = (Loader::new(cut(&json).unwrap()), 1);
    while loader.step("default", earlier).unwrap() {
        steps += 1;
    }
    let (policy, compiled) = loader.finish();
    (policy, compiled, steps)
}

#[test]
fn compiling_in_pieces_gives_what_compiling_whole_does() {
    for text in [include_str!("../rules/full.yaml"), &format!("rules: [{}, {BLOCK}]", large())] {
        let whole = Policy::compile(&rules::parse(text).unwrap(), "default");
        let (in_pieces, ..) = load(text, &Compiled::default());
        assert!(format!("{in_pieces:?}") == format!("{whole:?}"), "{:.80}", text);
    }
}

#[test]
fn a_large_rule_takes_several_steps_and_none_once_it_is_known() {
    let (first, compiled, steps) = load(&format!("rules: [{}]", large()), &Compiled::default());
    assert_eq!(steps, 4);
    let (second, _, steps) = load(&format!("rules: [{BLOCK}, {}]", large()), &compiled);
    assert_eq!((steps, second.rules.len()), (1, 2));
    assert!(Arc::ptr_eq(&first.rules[0], &second.rules[0]));
}

#[test]
fn every_worker_ends_with_every_override_and_one_count() {
    let (mut world, proxy) = managed(&large());
    for client in [0, 1, 255, 256, 257, 3_000, OVERRIDES - 2, OVERRIDES - 1] {
        let probe = get("/").with("k", &format!("c{client}"));
        assert_eq!(world.count_passed(&proxy, &probe, 8), 1 + client as usize % 3, "{client}");
    }
    assert_eq!(world.count_passed(&proxy, &get("/").with("k", "other"), 12), 9);
}

#[test]
fn a_revision_is_reported_only_once_every_worker_applies_it() {
    let (mut world, proxy) = managed("");
    world.count_passed(&proxy, &get("/"), 4);
    world.server.save(&format!("rules: [{}, {BLOCK}]", large()));
    while world.server.reports.last().unwrap().revision.as_ref().unwrap().number < 2 {
        world.advance(MILLISECOND);
    }
    assert_eq!(world.count_passed(&proxy, &get("/blocked"), 4), 0);
}

#[test]
fn a_new_configuration_lets_no_request_past_rules_that_it_has_yet_to_compile() {
    let (mut world, old) = managed(&format!("{}, {BLOCK}", large()));
    let new = world.configure(&old, "admin: {cluster: penstock} # changed");
    world.advance(2 * MILLISECOND);
    assert_eq!(world.count_passed(&new, &get("/blocked"), 4), 0);
}

#[test]
fn a_changed_setting_reaches_a_rule_that_is_itself_unchanged() {
    let rule = "{name: a, key: ip, limit: 1/hour, overrides: {key: '2001:db8::1', limit: 3/hour}}";
    let (mut world, proxy) = managed(rule);
    world.server.save(&format!("settings: {{ipv6_prefix: 128}}\nrules: [{rule}]"));
    world.advance(SETTLE);
    assert_eq!(world.count_passed(&proxy, &get("/").at_ip("2001:db8::1"), 8), 3);
}
