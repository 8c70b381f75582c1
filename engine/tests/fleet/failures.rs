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

#[test]
fn a_lost_charge_does_not_keep_a_guesser_from_being_banned() {
    for algorithm in ["token_bucket", "fixed_window", "sliding_window", "sliding_log"] {
        for scope in ["fleet", "proxy"] {
            let mut fleet = Fleet::with_rules(
                1,
                &format!(
                    "[{{name: login, limit: 5/hour, algorithm: {algorithm}, scope: {scope},
                        count: {{status: 401}}, ban: 24h}}]"
                ),
            );
            let (world, lanes) = (&mut fleet.world, &fleet.proxies[0].lanes);
            if scope == "fleet" {
                world.server.replies = Box::new(|kind| kind == CallKind::Sync);
            }
            let lost = world.send(lanes[0], &get("/"));
            world.wait_for(lost);
            world.kill(&lanes[..1]);
            world.server.replies = Box::new(|_| true);

            let mut guess = || {
                world.jump(20 * SECOND);
                world.exchange(lanes[1], &get("/"), "401")
            };
            let fates = [0; 6].map(|_| guess());
            assert!(fates[3].passed(), "{algorithm}, {scope}");
            assert!(fates[5].retry_after() > Some(86_000), "{algorithm}, {scope}");
        }
    }
}

#[test]
fn slow_and_waiting_requests_that_succeed_lead_to_no_ban() {
    for (limit, gap) in [
        ("limit: 2/s", SECOND),
        ("limit: 2/s, algorithm: fixed_window", SECOND),
        ("limit: 2/s, algorithm: sliding_log", 59 * SECOND),
    ] {
        let mut fleet = Fleet::start(1, &format!("{limit}, count: {{status: 401}}, ban: 24h"));
        let (world, lane) = (&mut fleet.world, fleet.proxies[0].lanes[0]);
        let send_two = |world: &mut World| {
            let streams = [0; 2].map(|_| world.send(lane, &get("/")));
            assert!(streams.iter().all(|stream| world.wait_for(*stream).passed()), "{limit}");
            streams
        };
        let slow = send_two(world);
        world.jump(gap);
        send_two(world);
        for stream in slow {
            world.respond(stream, &[(":status", "200")]);
        }
        assert_eq!(world.exchange(lane, &get("/"), "200").retry_after(), Some(1), "{limit}");
    }

    let rule = "limit: 1/3m, max_delay: 200s, count: {status: 401}, ban: 24h";
    let mut fleet = Fleet::start(1, rule);
    let (world, lane) = (&mut fleet.world, fleet.proxies[0].lanes[0]);
    (0..2).for_each(|_| _ = world.send(lane, &get("/")));
    world.advance(SECOND);
    world.jump(149 * SECOND);
    assert_eq!(world.exchange(lane, &get("/"), "200").retry_after(), Some(10));
}
