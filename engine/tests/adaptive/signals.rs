//! Each kind of signal, and what counts towards it.

use penstock_protocol::sync::Load;

use crate::world::{MS, SECOND, Upstream, World};

#[test]
fn load_holds_cpu_under_its_target() {
    for (controller, proxies) in [("load", 1), ("load", 4), ("aimd", 1), ("pid", 1)] {
        let rule =
            format!("limit: 5000/s, adaptive: {{controller: {controller}, target: {{cpu: 80%}}}}");
        let upstream = Upstream { sends_orca: true, ..Upstream::new(8, 20 * MS) };
        let mut world = World::new(&rule, proxies, upstream, 1);
        for servers in [8, 4, 8] {
            world.upstream.servers = servers;
            world.run(60 * SECOND);
            let cpu = world.run(15 * SECOND).cpu;
            let mean = cpu.iter().sum::<f64>() / cpu.len() as f64;
            assert!((0.65..0.8).contains(&mean), "{controller}, {servers} servers: {cpu:.2?}");
        }
    }
}

#[test]
fn weights_set_how_hard_each_load_cuts() {
    let limit_with = |weights: &str| {
        let targets = "source: api, target: {cpu: 80%, memory: 80%}";
        let rule = format!("limit: 300/s, adaptive: {{controller: load, {targets}, {weights}}}");
        let mut world = World::new(&rule, 1, Upstream::new(100, 20 * MS), 2);
        world.offered = 600.0;
        for _ in 0..10 {
            world.push_load(Load { cpu: Some(0.1), memory: Some(1.0), age_ms: 0 });
            world.run(SECOND);
        }
        world.status().limit
    };
    let (default, heavy) = (limit_with(""), limit_with("weights: {cpu: 0.1, memory: 0.9}"));
    assert!(heavy < default && default < 270.0, "{heavy} and {default}");
    assert_eq!(limit_with("weights: {memory: 0}"), 300.0);
}

#[test]
fn an_upstream_that_sheds_load_is_held_to_its_error_target() {
    for controller in ["aimd", "pid"] {
        let target = "target: {error_rate: 5%}";
        let rule = format!("limit: 5000/s, adaptive: {{controller: {controller}, {target}}}");
        let upstream = Upstream { queue_limit: 8, ..Upstream::new(8, 20 * MS) };
        let mut world = World::new(&rule, 1, upstream, 3);
        world.run(15 * SECOND);
        let seen = world.run(30 * SECOND);
        let failed = seen.failed as f64 / 30.0;
        assert!(failed / (failed + seen.goodput()) < 0.08, "{controller}: {failed} a second");
        assert!(seen.goodput() > 360.0, "{controller}: {}", seen.goodput());
    }
}

#[test]
fn an_upstream_that_answers_nothing_is_cut_off_and_let_back() {
    let rule = "limit: 1000/s, adaptive: {target: {latency_p95: 100ms}}";
    let mut world = World::new(rule, 1, Upstream::new(0, 20 * MS), 4);
    world.offered = 500.0;
    world.run(5 * SECOND);
    assert!(world.status().limit < 25.0, "{:?}", world.status());

    world.upstream.servers = 100;
    world.run(15 * SECOND);
    assert_eq!(world.run(5 * SECOND).refused, 0, "{:?}", world.status());
}

#[test]
fn traffic_is_soon_let_back_after_an_outage() {
    for controller in ["aimd", "pid"] {
        let target = "target: {latency_p95: 100ms, error_rate: 5%}";
        let rule = format!("limit: 1000/s, adaptive: {{controller: {controller}, {target}}}");
        let upstream = Upstream { failure_chance: 1.0, ..Upstream::new(100, 20 * MS) };
        let mut world = World::new(&rule, 1, upstream, 6);
        world.offered = 500.0;
        world.run(30 * SECOND);
        assert!(world.status().limit < 10.0, "{:?}", world.status());

        world.upstream.failure_chance = 0.0;
        world.run(15 * SECOND);
        assert_eq!(world.run(SECOND).refused, 0, "{:?}", world.status());
    }
}

#[test]
fn the_status_gives_the_signals_and_the_reason() {
    let rule = "limit: 1000/s, adaptive: {target: {latency_p95: 15ms}, min: 200/s}";
    let upstream = Upstream { failure_chance: 0.2, ..Upstream::new(100, 20 * MS) };
    let mut world = World::new(rule, 1, upstream, 5);
    world.offered = 900.0;
    world.run(10 * SECOND);

    let status = world.status();
    let near = |value: Option<f64>, truth: f64, error: f64| (value.unwrap() - truth).abs() < error;
    assert!(near(status.signals.rate, 200.0, 25.0), "{status:?}");
    assert!(near(status.signals.latency_mean_ms, 20.0, 1.0), "{status:?}");
    assert!(near(status.signals.latency_p95_ms, 23.6, 1.0), "{status:?}");
    assert!(near(status.signals.error_rate, 0.2, 0.1), "{status:?}");
    assert!(status.reason.starts_with("Cut: p95 latency was 2"), "{status:?}");
    assert!(status.reason.ends_with(" ms, over its target of 15 ms"), "{status:?}");

    world.offered = 0.0;
    world.run(60 * SECOND);
    let idle = world.status().signals;
    assert_eq!((idle.rate, idle.latency_p95_ms, idle.error_rate), (Some(0.0), None, None));
}
