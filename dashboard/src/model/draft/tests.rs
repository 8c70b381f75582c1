use penstock_protocol::Fingerprint;

use super::*;

const FINGERPRINT: &str = "00000000000000000000000000000123";

fn rule(fields: &str) -> Rule {
    parse_rule(&format!("{{name: api, {fields}}}")).unwrap()
}

/// The rule after the client with this label is given 9/s, and what the user is told.
fn overridden(fields: &str, label: &str) -> (Rule, String) {
    let mut draft = RuleDraft::of(&rule(fields));
    let client = Key { label: label.to_owned(), fingerprint: Fingerprint(0x123), ..Key::default() };
    draft.start_override(&client, &Settings::default());
    draft.form.overrides[0].limit = "9/s".to_owned();
    (draft.check().0.unwrap(), draft.override_note)
}

fn merged(base: &str, mine: &str, theirs: &str) -> Option<Rule> {
    let mut draft = RuleDraft::of(&rule(base));
    draft.yaml = Some(to_yaml(&rule(mine)));
    draft.merged_with(&rule(theirs)).map(|form| form.check().0.unwrap())
}

#[test]
fn only_a_change_counts_as_an_edit() {
    let saved = rule("key: ip, limit: 5/s, cost: 2, adaptive: {target: {cpu: 80%}}");
    for mut draft in [RuleDraft::blank(), RuleDraft::of(&saved), RuleDraft::copy_of(&saved)] {
        draft.show_yaml(true);
        assert!(!draft.is_edited());
        draft.yaml = Some("limit: [".to_owned());
        draft.show_yaml(false);
        assert!(draft.is_edited() && draft.yaml.is_some());
    }
}

#[test]
fn an_address_is_overridden_by_name_and_a_secret_by_fingerprint() {
    for address in ["192.0.2.1", "2001:db8::/64"] {
        let expected = format!("key: ip, limit: 5/s, overrides: {{key: '{address}', limit: 9/s}}");
        assert_eq!(overridden("key: ip, limit: 5/s", address).0, rule(&expected));
    }
    // A request without the header is counted by address, which no value of the header names.
    let keyed = "key: 'header:x-key', limit: 5/s";
    let expected = format!("{keyed}, overrides: {{fingerprint: '{FINGERPRINT}', limit: 9/s}}");
    for label in ["…7f3a", "192.0.2.1"] {
        assert_eq!(overridden(keyed, label).0, rule(&expected));
    }
}

#[test]
fn a_clients_own_override_is_changed_and_never_left_dead_behind_a_new_one() {
    let shown = "key: 'header:x-key', show_keys: true";
    let cases = [
        ("key: ip", "key: '::ffff:192.0.2.1'".to_owned(), "192.0.2.1"),
        ("key: ip", format!("fingerprint: '{FINGERPRINT}'"), "192.0.2.1"),
        ("key: ip", "key: '2001:db8::7'".to_owned(), "2001:db8::/64"),
        (shown, "key: partner".to_owned(), "partner"),
    ];
    let other = "{match: {paths: /a}, limit: 1/s}";
    for (key, whom, label) in cases {
        let before = format!("{key}, limit: 5/s, overrides: [{other}, {{{whom}, limit: 7/s}}]");
        let after = format!("{key}, limit: 5/s, overrides: [{{{whom}, limit: 9/s}}, {other}]");
        assert_eq!(overridden(&before, label).0, rule(&after));
    }
}

#[test]
fn a_secret_that_only_ends_alike_is_pointed_out_and_left_alone() {
    let fields = "key: 'header:x-key', limit: 5/s, overrides: {key: long-secret-7f3a, limit: 7/s}";
    let (edited, note) = overridden(fields, "…7f3a");
    assert_eq!(edited.overrides[1..], rule(fields).overrides);
    assert!(note.contains("Override 2 has a key that looks the same"), "{note}");
}

#[test]
fn edits_of_different_fields_merge_and_those_of_one_do_not() {
    let base = "key: ip, limit: 5/s, ban: 1m";
    let both = merged(base, "key: ip, limit: 9/s, ban: 1m", "key: path, limit: 5/s, mode: off");
    assert_eq!(both, Some(rule("key: path, limit: 9/s, mode: off")));
    assert_eq!(merged(base, "key: ip, limit: 9/s, ban: 1m", "key: ip, limit: 7/s, ban: 1m"), None);
    assert_eq!(merged(base, "key: ip, limit: 5/s", "key: ip, limit: 5/s, ban: 2m"), None);
    assert_eq!(merged(base, "key: ip, limit: 5/s, ban: 2m", "key: ip, limit: 5/s"), None);
}

#[test]
fn overrides_that_two_people_added_are_both_kept() {
    let with = |keys: &str| {
        let rows: Vec<_> = keys.chars().map(|key| format!("{{key: {key}, limit: 0}}")).collect();
        format!("key: 'query:k', limit: 5/s, overrides: [{}]", rows.join(", "))
    };
    let merge = |mine, theirs| merged(&with("ab"), &with(mine), &with(theirs));
    assert_eq!(merge("mab", "tab"), Some(rule(&with("mtab"))));
    assert_eq!(merge("abm", "b"), Some(rule(&with("bm"))));
    assert_eq!(merge("amb", "tab"), Some(rule(&with("tamb"))));
    assert_eq!(merge("amb", "b"), None);
    assert_eq!(merge("amb", "ba"), None);
    assert_eq!(merge("b", "tab"), None);
}

#[test]
fn a_change_does_not_merge_with_the_removal_of_what_it_rests_on() {
    let overridden =
        format!("key: ip, limit: 5/s, overrides: {{fingerprint: '{FINGERPRINT}', limit: 0}}");
    let adaptive = "limit: 5/s, adaptive: {target: {cpu: 80%}}";
    for (base, one, other) in [
        ("key: ip, limit: 5/s", &*overridden, "key: path, limit: 5/s"),
        (adaptive, "limit: 5/s, adaptive: {target: {cpu: 80%}, min: 2/s}", "limit: 5/s"),
    ] {
        assert_eq!([merged(base, one, other), merged(base, other, one)], [None, None], "{one}");
    }
    let faster = adaptive.replace("5/s", "9/s");
    assert_eq!(merged(adaptive, &faster, "limit: 5/s"), Some(rule("limit: 9/s")));
}

#[test]
fn a_client_counted_by_address_is_not_taken_for_a_value_that_reads_the_same() {
    let fields =
        "key: 'header:x-ip', show_keys: true, limit: 5/s, overrides: {key: 192.0.2.1, limit: 7/s}";
    assert_eq!(overridden(fields, "192.0.2.1").0.overrides[1..], rule(fields).overrides);
}

#[test]
fn another_key_strands_overrides_by_fingerprint() {
    let overrides = format!("limit: 5/s, overrides: {{fingerprint: '{FINGERPRINT}', limit: 0}}");
    let draft = RuleDraft::of(&rule(&format!("key: ip, {overrides}")));
    assert!(draft.strands_overrides(&rule(&format!("key: [ip, path], {overrides}"))));
    assert!(!draft.strands_overrides(&rule(&format!("key: ip, {overrides}"))));
    assert!(!draft.strands_overrides(&rule("key: [ip, path], limit: 5/s")));
    let copy = RuleDraft::copy_of(&rule(&format!("key: ip, {overrides}")));
    assert!(copy.strands_overrides(&rule(&format!("key: path, {overrides}"))));
    let without = RuleDraft::of(&rule("key: ip, limit: 5/s"));
    assert!(without.strands_overrides(&rule(&format!("key: path, {overrides}"))));
}
