use penstock_engine::{
    testing::{World, get},
    time::SECOND,
};

use crate::{MINUTE, RATE_ALGORITHMS, SETTLE, managed, save};

const A: &str = "{name: a, limit: 3/hour, match: {paths: /a}}";

#[test]
fn edits_to_other_rules_touch_nothing() {
    let (mut world, proxy) = managed(&format!("{A}, {{name: b, limit: 9/s}}"));
    assert_eq!(world.count_passed(&proxy, &get("/a"), 4), 3);
    for rules in [
        format!("{A}, {{name: b, limit: 9/s}}"),
        format!("{A}, {{name: b, limit: 90/s}}"),
        format!("{{name: '0', limit: 9/s, key: ip}}, {A}"),
        "{name: a, limit: 3/hour, description: wider}".to_owned(),
    ] {
        save(&mut world, &rules);
        assert_eq!(world.count_passed(&proxy, &get("/a"), 4), 0, "{rules}");
    }
}

#[test]
fn a_changed_limit_keeps_what_was_used() {
    for algorithm in RATE_ALGORITHMS {
        let rule = |limit| format!("{{name: a, limit: {limit}, algorithm: {algorithm}}}");
        let (mut world, proxy) = managed(&rule("10/hour"));
        assert_eq!(world.count_passed(&proxy, &get("/"), 12), 10);
        save(&mut world, &rule("15/hour"));
        assert_eq!(world.count_passed(&proxy, &get("/"), 12), 5, "{algorithm}");
        save(&mut world, &rule("5/hour"));
        assert!(
            world.exchange(0, &get("/"), "200").header("ratelimit").unwrap().contains(";r=0;"),
            "{algorithm}"
        );
    }
}

#[test]
fn a_shortened_period_takes_effect_within_that_period() {
    for algorithm in RATE_ALGORITHMS {
        let (mut world, proxy) =
            managed(&format!("{{name: a, limit: 5/hour, algorithm: {algorithm}}}"));
        world.count_passed(&proxy, &get("/"), 6);
        save(&mut world, &format!("{{name: a, limit: 5/10s, algorithm: {algorithm}}}"));
        world.jump(10 * SECOND);
        assert_eq!(world.count_passed(&proxy, &get("/"), 1), 1, "{algorithm}");
    }
}

#[test]
fn a_lengthened_period_keeps_a_refused_client_refused() {
    for algorithm in RATE_ALGORITHMS {
        let (mut world, proxy) =
            managed(&format!("{{name: a, limit: 5/min, algorithm: {algorithm}}}"));
        world.count_passed(&proxy, &get("/"), 6);
        save(&mut world, &format!("{{name: a, limit: 5/hour, algorithm: {algorithm}}}"));
        assert_eq!(world.count_passed(&proxy, &get("/"), 1), 0, "{algorithm}");
        world.jump(5 * MINUTE);
        assert_eq!(world.count_passed(&proxy, &get("/"), 1), 0, "{algorithm}");
    }
}

#[test]
fn only_a_changed_key_or_algorithm_starts_afresh() {
    for (change, expected) in [
        ("key: ip", 3),
        ("algorithm: sliding_log", 3),
        ("algorithm: token_bucket", 0),
        ("ban: 1m", 0),
    ] {
        let (mut world, proxy) = managed("{name: a, limit: 3/hour, mode: shadow}");
        world.count_passed(&proxy, &get("/"), 4);
        save(&mut world, &format!("{{name: a, limit: 3/hour, {change}}}"));
        assert_eq!(world.count_passed(&proxy, &get("/"), 4), expected, "{change}");
    }
}

#[test]
fn counts_survive_the_first_sync_and_a_new_configuration() {
    let mut world = World::new(1);
    let config = format!("admin: {{cluster: penstock}}\nrules: [{A}]");
    let old = world.start(&config, 2);
    assert_eq!(world.count_passed(&old, &get("/a"), 2), 2);
    save(&mut world, &format!("{A}, {{name: b, limit: 0, match: {{paths: /b}}}}"));

    let new = world.configure(&old, &format!("{config}\n# changed"));
    assert_eq!(world.count_passed(&new, &get("/b"), 2), 0, "the server's rules apply at once");
    assert_eq!(world.count_passed(&new, &get("/a"), 2), 1);
    world.retire(&old.lanes);
    world.advance(SETTLE);
    assert_eq!(world.server.reports.last().unwrap().requests.allowed, 3);
}

#[test]
fn a_request_from_before_an_edit_settles_without_bringing_its_limit_back() {
    for (old, new) in [("10/min", "100/hour"), ("10/day, scope: proxy", "100/day, scope: proxy")] {
        let rule = |limit| {
            format!(
                "{{name: a, algorithm: fixed_window, cost: {{from: 'response_header:n'}}, limit: {limit}}}"
            )
        };
        let (mut world, proxy) = managed(&rule(old));
        let slow = world.send(0, &get("/"));
        save(&mut world, &rule(new));
        assert_eq!(world.count_passed(&proxy, &get("/"), 50), 50);
        world.respond(slow, &[("n", "1000")]);
        world.jump(2 * MINUTE);
        assert!(world.count_passed(&proxy, &get("/"), 100) <= 49, "{old}");
    }
}

#[test]
fn an_override_for_one_client_leaves_the_debt_of_others() {
    let rule = "name: a, key: ip, limit: 10/min, cost: {from: 'response_header:n'}";
    let (mut world, _) = managed(&format!("{{{rule}}}"));
    let stream = world.send(0, &get("/"));
    world.respond(stream, &[("n", "109")]);
    save(&mut world, &format!("{{{rule}, overrides: {{key: 10.0.0.1, limit: 600/min}}}}"));
    assert_eq!(world.exchange(0, &get("/"), "200").retry_after(), Some(600));
}

#[test]
fn a_bucket_refills_while_two_revisions_take_turns() {
    let config = |other| {
        format!(
            "rules: [{{name: a, limit: 10/min, overrides: {{match: {{paths: /x}}, limit: {other}}}}}]"
        )
    };
    let mut world = World::new(1);
    let old = world.start(&config("1/s"), 1);
    let new = world.configure(&old, &config("2/s"));
    world.count_passed(&old, &get("/"), 10);
    let mut passed = 0;
    for proxy in [&old, &new].into_iter().cycle().take(60) {
        world.jump(SECOND);
        passed += world.count_passed(proxy, &get("/"), 1);
    }
    assert_eq!(passed, 10);
}
