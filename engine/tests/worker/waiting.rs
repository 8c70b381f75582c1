//! `max_delay` and concurrency.

use std::assert_matches;

use penstock_engine::{
    testing::{Fate, World, get},
    time::{MILLISECOND, Micros, SECOND},
    worker::StreamId,
};

use crate::{MINUTE, SETTLE, standalone};

fn passed_at(world: &World, stream: StreamId) -> Option<Micros> {
    match world.fate(stream) {
        Fate::Passed { at, .. } => Some(*at),
        _ => None,
    }
}

/// To the nearest tenth of a second below.
fn release_times(world: &World, streams: &[StreamId]) -> Vec<Option<u64>> {
    streams
        .iter()
        .map(|stream| passed_at(world, *stream).map(|at| at / (100 * MILLISECOND)))
        .collect()
}

#[test]
fn a_leaky_bucket_releases_at_its_rate() {
    for (limit, spacing, max_delay) in [
        ("12/min", 5_000_000.0, "10s"),
        ("750/s", 1_333.3, "1s"),
        ("1500/s", 666.7, "1s"),
        ("5000/s", 200.0, "1s"),
    ] {
        let (mut world, _) = standalone(&format!(
            "{{name: a, limit: {limit}, algorithm: leaky_bucket, max_delay: {max_delay}}}"
        ));
        let mut streams = Vec::new();
        for number in 0..if spacing > 1e6 { 300 } else { 8_000 } {
            streams.push(world.send(number % 4, &get("/")));
            world.advance((spacing / 2.0) as u64);
        }
        let released = streams.iter().filter_map(|stream| passed_at(&world, *stream)).count();
        let expected = world.elapsed() as f64 / spacing;
        assert!(
            (released as f64 / expected - 1.0).abs() < 0.01,
            "{limit}: {released} of {expected}"
        );
    }
}

#[test]
fn a_wait_that_cannot_be_met_is_refused_at_once() {
    for (algorithm, expected) in [
        ("token_bucket", [Some(0), Some(0), Some(5), Some(10), Some(15), None]),
        ("fixed_window", [Some(0), Some(0), Some(10), Some(10), None, None]),
        ("sliding_window", [Some(0), Some(0), Some(10), Some(15), None, None]),
        ("sliding_log", [Some(0), Some(0), Some(10), Some(10), None, None]),
    ] {
        let (mut world, _) = standalone(&format!(
            "{{name: a, limit: 2/s, algorithm: {algorithm}, max_delay: 1600ms}}"
        ));
        let streams: Vec<_> = (0..6).map(|number| world.send(number % 4, &get("/"))).collect();
        assert_matches!(world.fate(streams[5]), Fate::Refused { at: 0, .. }, "{algorithm}");
        world.advance(3 * SECOND);
        assert_eq!(release_times(&world, &streams), expected, "{algorithm}");
    }
}

#[test]
fn those_behind_a_client_that_leaves_move_up() {
    for fields in ["algorithm: leaky_bucket", "algorithm: sliding_log", "algorithm: fixed_window"] {
        let (mut world, _) =
            standalone(&format!("{{name: a, limit: 1/s, {fields}, max_delay: 3s}}"));
        let mut streams: Vec<_> = (0..4).map(|_| world.send(0, &get("/"))).collect();
        world.end(streams.remove(1));
        streams.push(world.send(0, &get("/")));
        world.advance(4 * SECOND);
        assert_eq!(
            release_times(&world, &streams),
            [Some(0), Some(10), Some(20), Some(30)],
            "{fields}"
        );
        assert_eq!(
            (world.stats["penstock.rule.a.allowed"], world.stats["penstock.rule.a.delayed"]),
            (1, 3)
        );
    }
}

#[test]
fn the_queue_is_bounded() {
    let (mut world, _) =
        standalone("{name: a, limit: 1000/s, algorithm: leaky_bucket, max_delay: 1m}");
    let streams: Vec<_> = (0..10_100).map(|_| world.send(0, &get("/"))).collect();
    assert_eq!(
        streams.iter().filter(|stream| *world.fate(**stream) == Fate::Paused).count(),
        10_000
    );
}

#[test]
fn a_paused_request_that_envoy_answers_itself_is_never_resumed() {
    let (mut world, _) = standalone("{name: a, limit: 1/s, max_delay: 1s}");
    let [_, waiting] = [0; 2].map(|lane| world.send(lane, &get("/")));
    world.respond(waiting, &[(":status", "408")]);
    world.advance(2 * SECOND);
    assert_eq!(*world.fate(waiting), Fate::Paused);
}

#[test]
fn slots_come_back_when_streams_end_and_last_while_they_live() {
    let (mut world, proxy) = standalone("{name: a, limit: 2, algorithm: concurrency}");
    let [answered, aborted] = [0, 1].map(|lane| world.send(lane, &get("/")));
    world.respond(answered, &[(":status", "200")]);
    world.advance(MINUTE);
    assert_eq!(world.count_passed(&proxy, &get("/"), 4), 0);
    world.end(aborted);
    assert_eq!(world.count_passed(&proxy, &get("/"), 4), 4);
    world.send(2, &get("/"));
    assert_eq!(world.count_passed(&proxy, &get("/"), 4), 0);
    world.end(answered);
    assert_eq!(world.count_passed(&proxy, &get("/"), 4), 4);
}

#[test]
fn a_dead_workers_slots_lapse_within_ten_seconds() {
    let (mut world, _) = standalone("{name: a, limit: 1, algorithm: concurrency}");
    world.send(0, &get("/"));
    world.advance(5 * SECOND);
    world.kill(&[0]);
    assert!(!world.exchange(1, &get("/"), "200").passed());
    world.advance(10 * SECOND);
    assert!(world.exchange(1, &get("/"), "200").passed());
}

#[test]
fn requests_wait_for_a_slot_in_order_and_give_up_at_max_delay() {
    let (mut world, _) = standalone(
        "{name: a, limit: 1, algorithm: concurrency, max_delay: 1s}, {name: rate, limit: 3/hour}",
    );
    let holder = world.send(1, &get("/"));
    let [first, leaver, second, third] = [0; 4].map(|lane| world.send(lane, &get("/")));
    world.advance(SETTLE);
    world.end(leaver);
    world.end(holder);
    world.advance(10 * MILLISECOND);
    assert_eq!([first, second].map(|stream| world.fate(stream).passed()), [true, false]);
    world.end(first);
    world.advance(0);
    assert!(world.fate(second).passed());
    world.advance(SETTLE);
    assert_matches!(world.fate(third), Fate::Refused { .. }, "the other rule has run out");

    let (mut world, _) = standalone("{name: a, limit: 1, algorithm: concurrency, max_delay: 1s}");
    let [_, late] = [0; 2].map(|lane| world.send(lane, &get("/")));
    let timed_out = SECOND..SECOND + 10 * MILLISECOND;
    assert_matches!(world.wait_for(late), Fate::Refused { at, .. } if timed_out.contains(at));
}
