//! Leases together with the rest of the rule language.

use penstock_engine::{
    testing::{Describe, get},
    time::{MILLISECOND, SECOND},
};

use crate::traffic::{Fleet, Spread};

#[test]
fn a_burst_sent_at_once_gets_all_of_its_limit() {
    let mut fleet = Fleet::start(1, "limit: 150/hour");
    fleet.offer(200, 1, Spread::Even);
    assert_eq!(fleet.passed.len(), 150);
}

#[test]
fn a_key_seen_once_takes_no_lease_and_writes_nothing() {
    let mut fleet = Fleet::start(1, "limit: 600/min, key: 'header:x-key'");
    let proxy = fleet.proxies[0].clone();
    let writes = proxy.memory.writes.get();
    let streams: Vec<_> = (0..500)
        .map(|key| fleet.world.send(proxy.lanes[0], &get("/").with("x-key", &key.to_string())))
        .collect();
    assert!(streams.into_iter().all(|stream| fleet.world.wait_for(stream).passed()));
    assert_eq!((proxy.memory.writes.get(), fleet.world.server.quota_calls), (writes, 1));
}

#[test]
fn a_client_that_uses_exactly_its_limit_is_not_banned() {
    let mut fleet = Fleet::start(10, "limit: 1000/hour, algorithm: fixed_window, ban: 1h");
    fleet.offer(1_000, SECOND, Spread::Skewed);
    assert_eq!(fleet.refused, 0);
}

#[test]
fn an_override_neither_spends_nor_heeds_what_came_under_another_limit() {
    let rule = "limit: 200/hour, overrides: [{match: {paths: /pro}, limit: 100000/hour}]";
    let mut fleet = Fleet::start(1, rule);
    let proxy = fleet.proxies[0].clone();
    for _ in 0..2 {
        assert_eq!(fleet.world.count_passed(&proxy, &get("/pro"), 300), 300);
        assert_eq!(fleet.world.count_passed(&proxy, &get("/"), 20), 0);
    }
}

#[test]
fn unused_leases_come_back_and_a_raised_limit_keeps_the_count() {
    let mut fleet = Fleet::start(2, "limit: 1000/day");
    fleet.offer(500, SECOND, Spread::Even);
    fleet.world.server.save("rules: [{name: api, scope: fleet, limit: 1200/day}]");
    fleet.world.advance(6 * SECOND);
    fleet.offer(1_000, 8 * SECOND, Spread::Even);
    assert_eq!(fleet.passed.len(), 1_200);
}

#[test]
fn a_request_that_another_rule_refuses_puts_its_leased_token_back() {
    let rules = "[{name: team, scope: fleet, limit: 300/day},
        {name: user, scope: fleet, limit: 1/day, key: 'header:x-user', on_missing_key: skip}]";
    let mut fleet = Fleet::with_rules(1, rules);
    let proxy = fleet.proxies[0].clone();
    for user in 0..100 {
        let request = get("/").with("x-user", &user.to_string());
        assert_eq!(fleet.world.count_passed(&proxy, &request, 3), 1);
    }
    fleet.offer(400, 8 * SECOND, Spread::Even);
    assert_eq!(fleet.passed.len(), 200);
}

#[test]
fn costs_from_responses_that_use_up_the_limit_end_the_lease() {
    let mut fleet = Fleet::start(1, "limit: 100000/day, cost: {from: 'response_header:x-cost'}");
    fleet.offer(600, SECOND, Spread::Even);
    let (world, lane) = (&mut fleet.world, fleet.proxies[0].lanes[0]);
    let stream = world.send(lane, &get("/"));
    world.wait_for(stream);
    world.respond(stream, &[(":status", "200"), ("x-cost", "200000")]);
    world.advance(5 * MILLISECOND);
    assert!(!world.exchange(lane, &get("/"), "200").passed());
}

#[test]
fn waiting_requests_keep_the_rate_of_a_leased_bucket() {
    let mut fleet = Fleet::start(3, "limit: 500/s, max_delay: 200ms");
    let start = fleet.world.elapsed();
    fleet.offer(3_000, 3 * SECOND, Spread::Even);
    assert!((495..=505).contains(&fleet.passed_in(start + 2 * SECOND, SECOND)));
    assert!(fleet.longest_wait <= 205 * MILLISECOND);
}

#[test]
fn retry_after_is_true_for_a_month_used_up_on_its_first_day() {
    let mut fleet = Fleet::start(2, "limit: 200/month");
    fleet.offer(300, 8 * SECOND, Spread::Even);
    let (world, lane) = (&mut fleet.world, fleet.proxies[1].lanes[0]);
    world.jump((30 * 24 + 12) * 3_600 * SECOND - world.elapsed());
    for _ in 0..2 {
        assert_eq!(world.exchange(lane, &get("/"), "200").retry_after(), Some(43_200));
    }
    world.jump(43_199 * SECOND);
    assert!(!world.exchange(lane, &get("/"), "200").passed());
    world.jump(SECOND);
    assert!(world.exchange(lane, &get("/"), "200").passed());
}
