use penstock_protocol::sync::Circuit;

use crate::world::{MS, SECOND, Upstream, World};

fn world(trip: &str) -> World {
    let rule = format!(
        "limit: 1000/s, adaptive: {{target: {{latency_p95: 100ms}}, trip: {trip}, open_for: 2s}}"
    );
    let mut world = World::new(&rule, 1, Upstream::new(100, 20 * MS), 1);
    world.offered = 500.0;
    world.run(3 * SECOND);
    world
}

#[test]
fn opens_probes_and_closes() {
    let mut world = world("{error_rate: 50%}");
    world.upstream.failure_chance = 1.0;
    world.run(SECOND);
    let status = world.status();
    assert_eq!(status.circuit, Circuit::Open);
    assert_eq!(status.reason, "Circuit opened: error rate was 100%, over its trip level of 50%");

    let seen = world.run(20 * SECOND);
    assert!((30..120).contains(&seen.failed), "only probes pass: {}", seen.failed);
    assert_eq!(seen.barred, seen.refused);

    world.upstream.failure_chance = 0.0;
    world.run(5 * SECOND);
    assert_eq!(world.status().circuit, Circuit::Closed);
    assert_eq!(world.run(SECOND).refused, 0);
}

#[test]
fn stays_open_while_probes_go_unanswered() {
    let mut world = world("{latency_p95: 300ms}");
    world.upstream.servers = 0;
    world.run(3 * SECOND);
    for _ in 0..20 {
        assert_ne!(world.status().circuit, Circuit::Closed);
        world.run(SECOND);
    }
    world.upstream.servers = 100;
    world.run(8 * SECOND);
    assert_eq!(world.status().circuit, Circuit::Closed);
}

#[test]
fn a_brief_failure_does_not_open_it() {
    let mut world = world("{error_rate: 50%}");
    world.upstream.failure_chance = 1.0;
    world.run(200 * MS);
    world.upstream.failure_chance = 0.0;
    assert_eq!(world.run(3 * SECOND).refused, 0);
}

#[test]
fn taking_trip_out_of_the_rule_closes_it() {
    let mut world = world("{error_rate: 50%}");
    world.upstream.failure_chance = 1.0;
    world.run(SECOND);
    world.reload("limit: 1000/s, adaptive: {target: {latency_p95: 100ms}}");
    assert_eq!(world.run(SECOND).barred, 0);
}
