//! Lost replies, dying proxies and outages.

use fastrand::Rng;
use penstock_engine::{
    testing::{World, get},
    time::{MILLISECOND, SECOND},
    worker::CallKind,
};

use crate::traffic::{Fleet, LINKED, Spread};

fn cut_off(fleet: &mut Fleet, is_cut_off: bool) {
    fleet.world.server.hears = Box::new(move |_| !is_cut_off);
}

#[test]
fn lost_replies_and_dying_proxies_never_admit_more() {
    for (size, algorithm) in [(2, "fixed_window"), (10, "sliding_window"), (100, "fixed_window")] {
        let rule = format!("limit: 1000/s, algorithm: {algorithm}, on_outage: deny");
        let mut fleet = Fleet::start(size, &rule);
        let mut rng = Rng::with_seed(1);
        fleet.world.server.replies =
            Box::new(move |kind| kind == CallKind::Sync || rng.u8(..20) > 0);
        fleet.align(SECOND);
        fleet.offer(1_000, 400 * MILLISECOND, Spread::Skewed);
        (0..size / 2).for_each(|_| fleet.kill_one());
        fleet.offer(5_000, 2 * SECOND, Spread::Skewed);
        for second in 1..3 {
            let passed = fleet.passed_in(second * SECOND, SECOND);
            assert!((700..=1_000).contains(&passed), "{size} proxies: {passed}");
        }
    }
}

#[test]
fn an_outage_adds_no_wait_follows_the_policy_and_ends_unaided() {
    for (policy, expected) in [("share", 60), ("allow", 200), ("deny", 0)] {
        let mut fleet = Fleet::start(3, &format!("limit: 60/hour, on_outage: {policy}"));
        cut_off(&mut fleet, true);
        fleet.offer(100, 2 * SECOND, Spread::Even);
        assert!(fleet.longest_wait <= 200 * MILLISECOND, "{policy}: {}", fleet.longest_wait);
        fleet.longest_wait = 0;
        fleet.offer(100, SECOND, Spread::Even);
        assert_eq!((fleet.passed.len(), fleet.longest_wait), (expected, 0), "{policy}");

        cut_off(&mut fleet, false);
        fleet.world.advance(SECOND);
        fleet.offer(100, SECOND, Spread::Even);
        assert_eq!(fleet.passed.len(), expected + 60, "{policy}");
    }
}

#[test]
fn a_refused_client_stays_refused_through_an_outage() {
    for limit in [50, 500] {
        let mut fleet = Fleet::start(2, &format!("limit: {limit}/day, on_outage: allow"));
        fleet.offer(700, 8 * SECOND, Spread::Even);
        cut_off(&mut fleet, true);
        fleet.offer(100, 5 * SECOND, Spread::Even);
        assert_eq!(fleet.passed.len(), limit);
    }
}

#[test]
fn a_proxys_first_requests_wait_for_the_server_but_not_for_long() {
    let config =
        format!("{LINKED}\nrules: [{{name: api, limit: 2/hour, scope: fleet, on_outage: deny}}]");
    let mut world = World::new(1);
    for expected in [2, 0] {
        let proxy = world.start(&config, 2);
        assert_eq!(world.count_passed(&proxy, &get("/"), 3), expected);
    }

    world.server.hears = Box::new(|_| false);
    let (proxy, started) = (world.start(&config, 1), world.elapsed());
    assert_eq!(world.count_passed(&proxy, &get("/"), 50), 0);
    assert!(world.elapsed() - started <= 150 * MILLISECOND);
}

#[test]
fn a_slow_service_holds_no_request_much_longer_than_the_timeout() {
    let mut fleet = Fleet::start(1, "limit: 1000000/s, exact: true");
    fleet.proxies[0].lanes.truncate(1);
    fleet.world.latency = 45 * MILLISECOND;
    let lane = fleet.proxies[0].lanes[0];
    let started = fleet.world.elapsed();
    let streams: Vec<_> = (0..6_000).map(|_| fleet.world.send(lane, &get("/"))).collect();
    assert!(streams.into_iter().all(|stream| fleet.world.wait_for(stream).passed()));
    assert!(fleet.world.elapsed() - started <= 300 * MILLISECOND);
}
