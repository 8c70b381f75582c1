//! An upstream is offered three times its capacity, which then halves and comes back.

use crate::world::{MS, SECOND, Upstream, World};

/// Each controller runs with its default tuning, under a ceiling near capacity and one far above.
fn follows_capacity(controller: &str, concurrency: bool) {
    let cases = [(5 * MS, 1, 1.5), (5 * MS, 4, 100.0), (500 * MS, 1, 100.0), (500 * MS, 4, 1.5)];
    for (seed, (service, proxies, ceiling)) in (0..).zip(cases) {
        let (servers, scale) = if service == 5 * MS { (8, 1) } else { (60, 10) };
        let upstream = Upstream::new(servers, service);
        let unloaded_p95 = service * 118 / 100;
        let (target, bound) = match controller {
            "gradient" => (String::new(), 2 * unloaded_p95),
            _ => (format!("target: {{latency_p95: {}ms}}", 4 * service / MS), 5 * service),
        };
        let limit = match concurrency {
            true => format!("{:.0}, algorithm: concurrency", 4.0 * ceiling * servers as f64),
            false => format!("{:.0}/s", ceiling * upstream.capacity()),
        };
        let rule = format!("limit: {limit}, adaptive: {{controller: {controller}, {target}}}");
        let mut world = World::new(&rule, proxies, upstream, seed);

        for (servers, settle) in [(servers, 10), (servers / 2, 10), (servers, 20)] {
            world.upstream.servers = servers;
            world.run(settle * scale * SECOND);
            let mut seen = world.run(5 * scale * SECOND);
            let case = format!("{rule}; {proxies} proxies, {servers} servers");
            assert!(seen.p95() <= bound, "p95 of {} µs: {case}", seen.p95());
            let delivered = seen.goodput() / world.upstream.capacity();
            assert!(delivered >= 0.9, "delivered {delivered}: {case}");
            let least = *seen.by_proxy.iter().min().unwrap();
            let most = *seen.by_proxy.iter().max().unwrap();
            assert!(least * 5 >= most, "a proxy starves, {:?}: {case}", seen.by_proxy);
        }
    }
}

#[test]
fn aimd_follows_capacity() {
    follows_capacity("aimd", false);
}

#[test]
fn pid_follows_capacity() {
    follows_capacity("pid", false);
}

#[test]
fn pid_follows_capacity_with_requests_in_flight() {
    follows_capacity("pid", true);
}

#[test]
fn gradient_follows_capacity() {
    follows_capacity("gradient", true);
}

#[test]
fn gradient_gets_over_a_stall_of_an_upstream_with_a_bounded_queue() {
    for (proxies, stall) in [(1, 0), (4, 0), (1, 5), (4, 5), (4, 30)] {
        let rule = "limit: 600, algorithm: concurrency, adaptive: {controller: gradient}";
        let upstream = Upstream { queue_limit: 400, ..Upstream::new(60, 500 * MS) };
        let mut world = World::new(rule, proxies, upstream, 8);
        world.run(40 * SECOND);
        world.upstream.service = 4 * SECOND;
        world.run(stall * SECOND);
        world.upstream.service = 500 * MS;
        world.run(100 * SECOND);
        let mut seen = world.run(40 * SECOND);
        let (p95, goodput) = (seen.p95(), seen.goodput());
        assert!(p95 <= 1_180 * MS && goodput >= 108.0, "{proxies}, {stall}: {p95} µs, {goodput}/s");
    }
}

#[test]
fn gradient_accepts_an_upstream_that_has_become_slower() {
    for slower in [30 * MS, 100 * MS] {
        let rule = "limit: 500, algorithm: concurrency, adaptive: {controller: gradient}";
        let mut world = World::new(rule, 1, Upstream::new(100, 20 * MS), 1);
        world.offered = 400.0;
        world.run(10 * SECOND);
        world.upstream.service = slower;
        world.run(15 * SECOND);
        assert!(world.run(10 * SECOND).goodput() > 370.0, "{:?}", world.status());
    }
}

#[test]
fn an_upstream_that_serves_few_requests_is_protected_too() {
    for controller in ["aimd", "pid"] {
        let target = "target: {latency_p95: 800ms}";
        let rule = format!("limit: 100/s, adaptive: {{controller: {controller}, {target}}}");
        let mut world = World::new(&rule, 1, Upstream::new(2, 200 * MS), 7);
        world.run(60 * SECOND);
        let mut seen = world.run(240 * SECOND);
        let (p95, goodput) = (seen.p95(), seen.goodput());
        assert!(p95 <= 1_600 * MS && goodput >= 8.5, "{controller}: {p95} µs, {goodput} a second");
    }
}

#[test]
fn the_cuts_that_drain_a_backlog_end_with_it() {
    for (controller, proxies) in [("aimd", 1), ("aimd", 4), ("pid", 1), ("pid", 4)] {
        let target = "target: {latency_p95: 20ms}";
        let rule = format!("limit: 16000/s, adaptive: {{controller: {controller}, {target}}}");
        let mut world = World::new(&rule, proxies, Upstream::new(8, 5 * MS), 1);
        world.run(5 * SECOND);
        world.upstream.servers = 0;
        world.run(200 * MS);
        world.upstream.servers = 8;
        let delivered = world.run(3 * SECOND).goodput() / world.upstream.capacity();
        assert!(delivered >= 0.8, "{controller} on {proxies}: {delivered}");
    }
}

#[test]
fn an_upstream_that_becomes_slower_but_stays_within_its_target_is_let_back() {
    for controller in ["aimd", "pid"] {
        let target = "target: {latency_p95: 80ms}";
        let rule = format!("limit: 1000/s, adaptive: {{controller: {controller}, {target}}}");
        let mut world = World::new(&rule, 1, Upstream::new(8, 20 * MS), 9);
        world.offered = 800.0;
        world.run(10 * SECOND);
        world.upstream = Upstream::new(100, 60 * MS);
        world.run(40 * SECOND);
        assert_eq!(world.run(SECOND).refused, 0, "{controller}: {:?}", world.status());
    }
}

#[test]
fn the_limit_returns_to_the_rules_own() {
    let rule = "limit: 1000/s, adaptive: {target: {latency_p95: 80ms}}";
    let mut world = World::new(rule, 1, Upstream::new(8, 20 * MS), 2);
    world.run(10 * SECOND);
    assert!(world.status().limit < 450.0);

    world.upstream.servers = 100;
    world.run(20 * SECOND);
    let status = world.status();
    assert_eq!((status.limit, &*status.reason), (1000.0, "Back at the rule's own limit"));
}

#[test]
fn a_keyed_rule_cuts_the_heavy_client_and_spares_the_light_ones() {
    for (seed, controller) in (0..8).zip(["aimd", "pid"].into_iter().cycle()) {
        let target = "target: {latency_p95: 80ms}";
        let rule =
            format!("limit: 2000/s, key: ip, adaptive: {{controller: {controller}, {target}}}");
        let mut world = World::new(&rule, 1, Upstream::new(8, 20 * MS), seed);
        world.keys = (1..=10).chain([0; 90]).collect();
        world.run(20 * SECOND);
        let mut seen = world.run(10 * SECOND);
        let (p95, goodput) = (seen.p95(), seen.goodput());
        assert!(p95 <= 120 * MS && goodput >= 360.0, "{controller}: {p95} µs, {goodput} a second");
        assert_eq!(seen.refused_by_key.keys().collect::<Vec<_>>(), [&0]);
    }
}

#[test]
fn the_limit_survives_a_reload_and_a_higher_ceiling() {
    let rule = |limit| format!("limit: {limit}/s, adaptive: {{target: {{latency_p95: 80ms}}}}");
    let mut world = World::new(&rule(1000), 1, Upstream::new(8, 20 * MS), 4);
    world.run(10 * SECOND);
    let found = world.status().limit;

    world.reload(&rule(9000));
    assert_eq!(world.status().limit, found);
    world.reload(&rule(100));
    assert_eq!(world.status().limit, 100.0);
}

#[test]
fn a_change_of_controller_ends_a_measurement() {
    let rule = |adaptive| format!("limit: 200, algorithm: concurrency, adaptive: {{{adaptive}}}");
    let mut world = World::new(&rule("controller: gradient"), 1, Upstream::new(8, 20 * MS), 6);
    let is_measuring = |world: &World| world.status().reason.starts_with("Halved briefly");
    let began = (0..400).any(|_| {
        world.run(50 * MS);
        is_measuring(&world)
    });
    assert!(began);

    world.reload(&rule("target: {latency_p95: 80ms}"));
    world.run(5 * SECOND);
    for _ in 0..20 {
        world.run(250 * MS);
        assert!(!is_measuring(&world), "{:?}", world.status());
    }
}

#[test]
fn shadow_mode_shows_about_the_limit_that_enforcing_would_find() {
    let rule = "limit: 5000/s, mode: shadow, adaptive: {target: {latency_p95: 80ms}}";
    let mut world = World::new(rule, 1, Upstream::new(8, 20 * MS), 5);
    world.run(10 * SECOND);
    assert!((280.0..440.0).contains(&world.status().limit), "{:?}", world.status());
}
