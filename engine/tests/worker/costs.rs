//! Costs, counting by status, and bans.

use penstock_engine::{
    testing::{Describe, get},
    time::SECOND,
};

use crate::{MINUTE, RATE_ALGORITHMS, standalone};

#[test]
fn a_cost_from_the_request_is_never_free() {
    for (stated, passes) in [
        ("4", 3),
        ("2.5", 4),
        ("0", 12),
        ("-3", 6),
        ("lots", 6),
        ("NaN", 6),
        ("13", 0),
        ("1e99", 0),
    ] {
        let (mut world, proxy) =
            standalone("{name: a, limit: 12/hour, cost: {from: 'header:cost', default: 2}}");
        assert_eq!(
            world.count_passed(&proxy, &get("/").with("cost", stated), 20),
            passes,
            "{stated}"
        );
    }
}

#[test]
fn a_cost_from_the_response_settles_either_way() {
    let (mut world, _) = standalone(
        "{name: a, limit: 100/min, cost: {from: 'response_header:tokens', default: 10}}",
    );
    for (headers, remaining) in [(&[("tokens", "3")][..], 97), (&[], 87), (&[("tokens", "187")], 0)]
    {
        let stream = world.send(0, &get("/"));
        assert!(world.respond(stream, headers)["ratelimit"].contains(&format!(";r={remaining};")));
        world.end(stream);
    }
    assert_eq!(
        world.exchange(0, &get("/"), "200").retry_after(),
        Some(66),
        "100 of debt and a cost of 10"
    );
}

#[test]
fn a_cost_from_a_trailer_settles_once() {
    let (mut world, proxy) =
        standalone("{name: a, limit: 10/hour, cost: {from: 'trailer:tokens', default: 1}}");
    let stream = world.send(0, &get("/"));
    world.respond(stream, &[("tokens", "9")]);
    world.send_trailers(stream, &[("tokens", "4")]);
    world.end(stream);
    assert_eq!(world.count_passed(&proxy, &get("/"), 10), 6);
}

#[test]
fn only_listed_statuses_count_yet_parallel_guesses_and_aborts_do_not_slip_through() {
    for algorithm in RATE_ALGORITHMS {
        let (mut world, proxy) = standalone(&format!(
            "{{name: a, limit: 3/hour, algorithm: {algorithm}, count: {{status: 4xx}}}}"
        ));
        assert_eq!(world.count_passed(&proxy, &get("/"), 10), 10);
        let guesses: Vec<_> = (0..4).map(|lane| world.send(lane, &get("/"))).collect();
        assert!(!world.fate(guesses[3]).passed(), "{algorithm}");
        world.respond(guesses[0], &[(":status", "401")]);
        world.end(guesses[1]);
        world.respond(guesses[2], &[(":status", "200")]);
        assert!(world.exchange(3, &get("/"), "403").passed(), "{algorithm}");
        assert!(!world.exchange(3, &get("/"), "200").passed(), "{algorithm}");
    }
}

#[test]
fn a_ban_outlasts_the_refill_and_knocking_does_not_extend_it() {
    let (mut world, proxy) = standalone("{name: a, limit: 2/s, ban: 1m}");
    assert_eq!(world.count_passed(&proxy, &get("/"), 3), 2);
    world.jump(59 * SECOND);
    assert_eq!(world.exchange(1, &get("/"), "200").retry_after(), Some(1));
    world.jump(SECOND);
    assert_eq!(world.count_passed(&proxy, &get("/"), 2), 2);
}

#[test]
fn only_settled_charges_lead_to_a_ban() {
    let (mut world, proxy) = standalone("{name: a, limit: 2/min, count: {status: 401}, ban: 15m}");
    let parallel: Vec<_> = (0..3).map(|lane| world.send(lane, &get("/"))).collect();
    assert_eq!(world.fate(parallel[2]).retry_after(), Some(30));
    for stream in &parallel[..2] {
        world.respond(*stream, &[(":status", "200")]);
    }
    assert_eq!(world.count_passed(&proxy, &get("/"), 5), 5);

    world.exchange(0, &get("/"), "401");
    world.exchange(1, &get("/"), "401");
    assert_eq!(world.exchange(2, &get("/"), "200").retry_after(), Some(900));
    world.jump(14 * MINUTE);
    assert_eq!(world.count_passed(&proxy, &get("/"), 4), 0);
}
