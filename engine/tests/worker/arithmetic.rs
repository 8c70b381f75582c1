use penstock_engine::{
    testing::{Describe, NEW_YEAR, get},
    time::{MILLISECOND, SECOND},
};

use crate::{HOUR, MINUTE, RATE_ALGORITHMS, standalone};

#[test]
fn a_burst_on_each_side_of_a_window_boundary() {
    for (algorithm, expected) in
        [("fixed_window", 20), ("sliding_log", 10), ("token_bucket", 10), ("sliding_window", 11)]
    {
        let (mut world, proxy) =
            standalone(&format!("{{name: a, limit: 10/60s, algorithm: {algorithm}}}"));
        world.jump(59 * SECOND);
        let before = world.count_passed(&proxy, &get("/"), 10);
        world.jump(2 * SECOND);
        assert_eq!(before + world.count_passed(&proxy, &get("/"), 10), expected, "{algorithm}");
    }
}

#[test]
fn a_sliding_window_does_not_count_refusals() {
    let (mut world, proxy) = standalone("{name: a, limit: 10/min, algorithm: sliding_window}");
    for minute in 0..10 {
        let mut passed = 0;
        for _ in 0..12 {
            passed += world.count_passed(&proxy, &get("/"), 1);
            world.jump(5 * SECOND);
        }
        assert!((9..=10).contains(&passed), "{passed} passed in minute {minute}");
    }
}

#[test]
fn polling_gets_as_much_as_waiting() {
    for gap in [7 * MILLISECOND, 333 * MILLISECOND, 30 * SECOND] {
        let (mut world, proxy) = standalone("{name: a, limit: 7/min}");
        assert_eq!(world.count_passed(&proxy, &get("/"), 8), 7);
        let mut passed = 0;
        while world.elapsed() < 3 * MINUTE {
            world.jump(gap);
            while world.count_passed(&proxy, &get("/"), 1) == 1 {
                passed += 1;
            }
        }
        assert_eq!(passed, 21, "every {gap} µs");
    }
}

#[test]
fn requests_in_one_microsecond_each_count() {
    for algorithm in RATE_ALGORITHMS {
        let (mut world, proxy) =
            standalone(&format!("{{name: a, limit: 1000/hour, algorithm: {algorithm}}}"));
        assert_eq!(world.count_passed(&proxy, &get("/"), 1_100), 1_000, "{algorithm}");
        assert_eq!(world.elapsed(), 0);
    }
}

#[test]
fn large_counts_are_exact() {
    let (mut world, _) = standalone(
        "{name: a, limit: 30000000000/month, scope: proxy, cost: {from: 'header:cost'}}",
    );
    let stream = world.send(0, &get("/").with("cost", "5000000000"));
    assert_eq!(world.respond(stream, &[])["ratelimit"], r#""a";r=25000000000;t=2678400"#);
}

#[test]
fn calendar_periods_end_at_local_midnight() {
    let micros = |time: &str| {
        u64::try_from(time.parse::<jiff::Timestamp>().unwrap().as_microsecond()).unwrap()
    };
    for (limit, zone, used_at, asked_at, hours_left) in [
        ("2/month", "UTC", "2027-01-01T00:00Z", "2027-01-31T12:00Z", 12),
        ("2/month", "UTC", "2028-02-01T00:00Z", "2028-02-28T12:00Z", 36),
        ("2/week", "UTC", "2027-01-04T00:00Z", "2027-01-10T23:00Z", 1),
        ("2/day", "Europe/Berlin", "2027-03-27T23:00Z", "2027-03-27T23:00Z", 23),
        ("2/day", "America/New_York", "2027-11-07T04:00Z", "2027-11-07T04:00Z", 25),
        // Clocks there skip midnight itself.
        ("2/day", "America/Santiago", "2027-09-05T04:00Z", "2027-09-05T04:00Z", 23),
    ] {
        let (mut world, proxy) =
            standalone(&format!("{{name: a, limit: {limit}, scope: proxy, timezone: {zone}}}"));
        world.jump(micros(used_at) - NEW_YEAR);
        assert_eq!(world.count_passed(&proxy, &get("/"), 3), 2);
        world.jump(micros(asked_at) - micros(used_at));
        assert_eq!(
            world.exchange(0, &get("/"), "200").retry_after(),
            Some(hours_left * 3_600),
            "{asked_at} in {zone}"
        );
        world.jump(hours_left * HOUR - 1);
        assert_eq!(world.count_passed(&proxy, &get("/"), 1), 0);
        world.jump(1);
        assert_eq!(world.count_passed(&proxy, &get("/"), 3), 2);
    }
}

#[test]
fn a_step_of_the_wall_clock_gives_no_burst_and_no_lock_out() {
    for algorithm in RATE_ALGORITHMS {
        for step in [HOUR.cast_signed(), -HOUR.cast_signed()] {
            let (mut world, proxy) =
                standalone(&format!("{{name: a, limit: 5/min, algorithm: {algorithm}}}"));
            assert_eq!(world.count_passed(&proxy, &get("/"), 6), 5);
            proxy.memory.wall_offset.update(|offset| offset + step);
            world.advance(SECOND);
            assert_eq!(world.count_passed(&proxy, &get("/"), 6), 0, "{algorithm} after {step}");
            world.jump(2 * MINUTE);
            assert_eq!(world.count_passed(&proxy, &get("/"), 6), 5, "{algorithm} after {step}");
        }
    }
}

#[test]
fn a_step_back_opens_no_short_window_with_a_quota_of_its_own() {
    for step in [HOUR, 2 * SECOND] {
        let (mut world, proxy) = standalone("{name: a, limit: 5/day, scope: proxy}");
        world.jump(12 * HOUR);
        world.count_passed(&proxy, &get("/"), 5);
        proxy.memory.wall_offset.update(|offset| offset - step.cast_signed());
        world.advance(SECOND);
        for (wait, expected) in [(12 * HOUR - SECOND, 5), (step, 0), (24 * HOUR, 5)] {
            world.jump(wait);
            assert_eq!(world.count_passed(&proxy, &get("/"), 6), expected, "{step} µs back");
        }
    }
}

#[test]
fn nor_do_many_steps_back_in_one_window() {
    for steps in [2, 30] {
        let (mut world, proxy) = standalone("{name: a, limit: 5/day, scope: proxy}");
        world.count_passed(&proxy, &get("/"), 5);
        for _ in 0..steps {
            proxy.memory.wall_offset.update(|offset| offset - 2 * SECOND.cast_signed());
            world.advance(SECOND);
        }
        for (wait, expected) in [(24 * HOUR - world.elapsed(), 5), (2 * steps * SECOND, 0)] {
            world.jump(wait);
            assert_eq!(world.count_passed(&proxy, &get("/"), 6), expected, "{steps} steps");
        }
    }
}
