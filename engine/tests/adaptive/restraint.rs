//! When a limit must not move.

use penstock_protocol::sync::Load;

use crate::world::{MS, SECOND, Upstream, World};

const RULES: [&str; 3] = [
    "limit: 1000/s, adaptive: {target: {latency_p95: 100ms, error_rate: 5%}}",
    "limit: 1000/s, adaptive: {controller: pid, target: {latency_p95: 100ms, error_rate: 5%}}",
    "limit: 200, algorithm: concurrency, adaptive: {controller: gradient}",
];

fn assert_untouched(world: &World) {
    let status = world.status();
    assert!(status.reason.starts_with("At the rule's own limit"), "{status:?}");
}

#[test]
fn a_healthy_upstream_with_idle_gaps_is_refused_nothing() {
    for (rule, erratic) in RULES.into_iter().flat_map(|rule| [(rule, false), (rule, true)]) {
        let upstream = Upstream { erratic, failure_chance: 0.01, ..Upstream::new(100, 20 * MS) };
        let mut world = World::new(rule, 1, upstream, 1);
        for (offered, span) in [(500.0, 2), (0.0, 1), (3.0, 20), (0.0, 45), (800.0, 1)].repeat(4) {
            world.offered = offered;
            assert_eq!(world.run(span * SECOND).refused, 0, "{rule}");
        }
        assert_untouched(&world);
    }
}

#[test]
fn the_quick_first_answers_of_a_slow_upstream_are_not_taken_as_its_pace() {
    let upstream = Upstream { erratic: true, ..Upstream::new(1_000, 500 * MS) };
    for seed in 0..5 {
        let mut world = World::new(&RULES[2].replace("200", "2000"), 1, upstream, seed);
        world.offered = 600.0;
        assert_eq!(world.run(10 * SECOND).refused, 0);
    }
}

#[test]
fn one_spike_moves_nothing() {
    for rule in RULES {
        let mut world = World::new(rule, 1, Upstream::new(100, 20 * MS), 2);
        world.offered = 500.0;
        world.run(5 * SECOND);
        world.upstream.servers = 0;
        world.run(250 * MS);
        world.upstream.servers = 100;
        assert_eq!(world.run(5 * SECOND).refused, 0);
        assert_untouched(&world);
    }
}

#[test]
fn too_few_samples_tighten_nothing() {
    for rule in RULES {
        let upstream = Upstream { failure_chance: 1.0, ..Upstream::new(100, SECOND) };
        let mut world = World::new(rule, 1, upstream, 3);
        world.offered = 0.2;
        world.run(600 * SECOND);
        assert_untouched(&world);
        assert_eq!(world.status().signals.latency_p95_ms, None);
    }
}

#[test]
fn a_limit_that_is_barely_used_does_not_grow() {
    for rule in RULES {
        let mut world = World::new(rule, 1, Upstream::new(10, 20 * MS), 4);
        world.offered = 400.0;
        world.run(SECOND);
        world.offered = 1_500.0;
        world.run(15 * SECOND);
        world.offered = 20.0;
        world.run(5 * SECOND);
        let limit = world.status().limit;
        world.run(120 * SECOND);
        assert_eq!(world.status().limit, limit, "{rule}");
    }
}

#[test]
fn a_lone_or_stale_load_tightens_nothing_and_holds_nothing_down() {
    let rule = "limit: 300/s, adaptive: {controller: load, source: api, target: {cpu: 80%}}";
    let mut world = World::new(rule, 1, Upstream::new(100, 20 * MS), 5);
    let hot = Load { cpu: Some(1.0), ..Load::default() };
    world.offered = 250.0;
    world.push_load(hot);
    world.run(40 * SECOND);
    for _ in 0..10 {
        world.push_load(Load { age_ms: 9_000, ..hot });
        world.run(SECOND);
    }
    assert_untouched(&world);

    for _ in 0..10 {
        world.push_load(hot);
        world.run(SECOND);
    }
    world.run(3 * SECOND);
    let cut = world.status().limit;
    assert!(cut < 200.0, "{:?}", world.status());
    world.run(20 * SECOND);
    assert_eq!(world.status().limit, cut);
    world.run(30 * SECOND);
    assert_eq!((world.status().limit, world.status().signals.cpu), (300.0, None));
}

#[test]
fn cuts_stop_at_min_and_keep_the_cooldown() {
    let tuning = "target: {latency_p95: 10ms}, min: 6000/min, cooldown: 5s, decrease: 0.5";
    let rule = format!("limit: 800/s, burst: 40, adaptive: {{{tuning}}}");
    let mut world = World::new(&rule, 1, Upstream::new(100, 20 * MS), 6);
    world.offered = 2_000.0;
    for expected in [400.0, 200.0, 100.0, 100.0] {
        world.run(3 * SECOND);
        assert!((world.status().limit / expected - 1.0).abs() < 0.2, "{:?}", world.status());
        world.run(2 * SECOND);
    }
    assert_eq!(world.status().limit, 100.0);
}
