//! Several rules on one request, and several workers on one bucket.

use std::{assert_matches, cell::Cell, rc::Rc};

use penstock_engine::{
    testing::{Describe, Fate, TestHost, World, get},
    time::SECOND,
    worker::{Decision, Note, Outcome, Worker},
};
use proptest::{collection::vec, prelude::*, sample::subsequence};

use crate::{SETTLE, managed, seeded, standalone};

const TEAM: &str = "{name: team, limit: 10/hour}";
const USER: &str = "{name: user, limit: 5/hour, key: 'header:user'}";

#[test]
fn a_refused_request_is_charged_to_no_rule() {
    for rules in [[TEAM, USER], [USER, TEAM]] {
        let (mut world, proxy) = standalone(&rules.join(","));
        assert_eq!(world.count_passed(&proxy, &get("/").with("user", "a"), 8), 5);
        assert_eq!(world.count_passed(&proxy, &get("/").with("user", "b"), 5), 5);
        assert_eq!(world.count_passed(&proxy, &get("/").with("user", "c"), 5), 0);
    }
}

#[test]
fn a_worker_that_loses_a_race_for_the_last_token_gives_the_rest_back() {
    let config = format!("rules: [{USER}, {{name: team, limit: 1/hour, match: {{paths: /team}}}}]");
    let mut world = World::new(1);
    let proxy = world.start(&config, 1);
    world.advance(SETTLE);

    let host = TestHost::new(Rc::clone(&proxy.memory), Rc::new(Cell::new(0)), 2, 0);
    let mut rival = Worker::configure(host, config.as_bytes(), None).unwrap();
    proxy.memory.before_next_write.set(Some(Box::new(move || {
        assert_matches!(
            rival.on_request(1, &get("/team").with("user", "b")),
            Decision::Pass { .. }
        );
    })));
    // The rival's clock is at 0, so its charge has to outlast the world's head start.
    assert_eq!(world.exchange(0, &get("/team").with("user", "a"), "200").refusal().rule, "team");
    assert_eq!(world.count_passed(&proxy, &get("/").with("user", "a"), 6), 5);
}

#[test]
fn only_the_empty_rule_is_named() {
    let (mut world, proxy) = standalone(&format!("{TEAM}, {{name: tight, limit: 1/hour}}, {USER}"));
    world.count_passed(&proxy, &get("/"), 1);
    let fate = world.exchange(1, &get("/"), "200");
    assert_eq!(fate.refusal().rule, "tight");
    assert_eq!(fate.header("ratelimit-policy"), Some(r#""tight";q=1;w=3600"#));
    assert!(
        str::from_utf8(&fate.refusal().body).unwrap().contains(r#""violated-policies":["tight"]"#)
    );
    world.advance(SETTLE);
    let denied: Vec<_> = world.stats.keys().filter(|stat| stat.ends_with(".denied")).collect();
    assert_eq!(denied, ["penstock.requests.denied", "penstock.rule.tight.denied"]);
    assert_eq!(world.stats["penstock.rule.team.allowed"], 1);
}

const NEAR: &str = "{name: near, limit: 2/min, key: 'header:user'}";

#[test]
fn a_proxy_rules_refusal_names_the_longer_wait_of_an_empty_fleet_rule() {
    for (far, rule, wait) in [
        ("limit: 2/hour", "far", 1_800),
        ("limit: 2/hour, max_delay: 10s", "far", 1_790),
        ("limit: 1000/hour, cost: 500", "far", 1_800),
        ("limit: 2/10s", "near", 30),
        ("limit: 3/hour", "near", 30),
    ] {
        let (mut world, proxy) = managed(&format!("{NEAR}, {{name: far, scope: fleet, {far}}}"));
        // One worker, so that the key is seen again and the second refusal is a remembered one.
        let fates = [(); 4].map(|()| world.exchange(0, &get("/"), "200"));
        for fate in &fates[2..] {
            let told = (fate.refusal().rule.as_str(), fate.retry_after());
            assert_eq!(told, (rule, Some(wait)), "{far}");
        }
        world.jump(wait * SECOND);
        assert_eq!(world.count_passed(&proxy, &get("/"), 1), 1, "{far}");
    }
}

#[test]
fn a_flood_that_a_proxy_rule_refuses_hardly_reaches_the_quota_service() {
    let (mut world, _) =
        managed(&format!("{NEAR}, {{name: far, scope: fleet, limit: 99/s, key: 'header:user'}}"));
    let clients: Vec<_> = (0..500).map(|user| get("/").with("user", &user.to_string())).collect();
    let flood = |world: &mut World| {
        clients.iter().filter(|client| world.exchange(0, client, "200").passed()).count()
    };
    assert_eq!([flood(&mut world), flood(&mut world)], [500, 500]);
    let asks = world.server.quota_asks;
    assert_eq!(flood(&mut world), 0);
    assert_eq!(world.server.quota_asks - asks, 33);
}

#[test]
fn a_proxy_rules_refusal_stands_when_the_quota_service_is_silent() {
    let (mut world, proxy) =
        managed(&format!("{NEAR}, {{name: far, scope: fleet, limit: 2/hour, on_outage: deny}}"));
    world.count_passed(&proxy, &get("/"), 2);
    world.server.hears = Box::new(|_| false);
    let fate = world.exchange(0, &get("/"), "200");
    assert_eq!((fate.refusal().rule.as_str(), fate.retry_after()), ("near", Some(30)));
    assert!(!str::from_utf8(&fate.refusal().body).unwrap().contains("far"));
}

#[test]
fn a_shadow_rule_notes_what_it_would_refuse_and_tells_the_client_nothing() {
    let (mut world, proxy) = standalone("{name: trial, limit: 1/hour, mode: shadow}");
    world.count_passed(&proxy, &get("/"), 1);
    let stream = world.send(0, &get("/"));
    let note = Some(Note { outcome: Outcome::ShadowDenied, rule: "trial".to_owned() });
    assert_eq!(*world.fate(stream), Fate::Passed { at: 0, note });
    assert!(world.respond(stream, &[]).is_empty());
}

const RULES: &[&str] = &[
    TEAM,
    USER,
    "{name: log, limit: 3/2s, algorithm: sliding_log, key: 'header:user', ban: 3s}",
    "{name: window, limit: 4/3s, algorithm: sliding_window, match: {paths: /a}}",
    "{name: fixed, limit: 2/s, algorithm: fixed_window, key: path}",
    "{name: paced, limit: 2/s, algorithm: leaky_bucket}",
];
const SHADOWS: &str = "{name: s1, limit: 1/min, mode: shadow, ban: 1m},
    {name: s2, limit: 1/s, mode: shadow, max_delay: 5s},
    {name: s3, limit: 9/s, mode: shadow, key: 'header:none', on_missing_key: deny}";

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn neither_file_order_nor_shadow_rules_change_a_result(
        rules in subsequence(RULES, 2..=RULES.len()).prop_shuffle(),
        traffic in vec((0..SECOND, "/a|/b", "x|y"), 1..40),
    ) {
        let run = |rules: String| {
            let (mut world, _) = standalone(&rules);
            let fates = traffic.iter().enumerate().map(|(number, (gap, path, user))| {
                world.jump(*gap);
                match world.exchange(number % 4, &get(path).with("user", user), "200") {
                    Fate::Passed { at, .. } => Fate::Passed { at, note: None },
                    fate => fate,
                }
            });
            fates.collect::<Vec<_>>()
        };
        let reversed: Vec<&str> = rules.iter().rev().copied().chain([SHADOWS]).collect();
        prop_assert_eq!(run(rules.join(",")), run(reversed.join(",")));
    }
}
