//! What leases may cost in exactness, and what they must save in calls.

use fastrand::Rng;
use penstock_engine::{
    testing::{Describe, Fate, get},
    time::{MILLISECOND, Micros, SECOND},
    worker::TICK,
};

use crate::traffic::{Fleet, Spread};

const LIMIT: usize = 1_000;
const PERIOD: Micros = SECOND;
const LEASE_LIFE: Micros = PERIOD / 10;
const SPREADS: [Spread; 3] = [Spread::Even, Spread::Skewed, Spread::Shifting(170 * MILLISECOND)];

/// Runs `check` on 2, 10 and 100 proxies, each idle and at the start of a period.
fn on_each_size(algorithm: &str, mut check: impl FnMut(&mut Fleet, &str)) {
    for size in [2, 10, 100] {
        let mut fleet = Fleet::start(size, &format!("limit: {LIMIT}/s, algorithm: {algorithm}"));
        fleet.align(PERIOD);
        check(&mut fleet, &format!("{algorithm} on {size} proxies"));
    }
}

/// Offers twice the limit for a period with each spread. Returns what passed in each.
fn overload(fleet: &mut Fleet) -> [usize; 3] {
    let start = fleet.world.elapsed();
    for spread in SPREADS {
        fleet.offer(2 * LIMIT, PERIOD - fleet.world.elapsed() % PERIOD, spread);
    }
    [0, 1, 2].map(|period| fleet.passed_in(start + period * PERIOD, PERIOD))
}

#[test]
fn a_window_under_overload_admits_nearly_its_limit_and_never_more() {
    for algorithm in ["fixed_window", "sliding_window"] {
        on_each_size(algorithm, |fleet, what| {
            for passed in overload(fleet) {
                assert!((LIMIT * 99 / 100..=LIMIT).contains(&passed), "{what}: {passed}");
            }
        });
    }
}

#[test]
fn a_token_bucket_under_overload_holds_its_rate_and_runs_little_ahead() {
    on_each_size("token_bucket", |fleet, what| {
        let passed: usize = overload(fleet).iter().sum();
        // The burst, and three periods of refill less what is in leases or has gathered in a hold.
        assert!((4 * LIMIT - LIMIT / 5..=4 * LIMIT).contains(&passed), "{what}: {passed}");

        let refill = |span: Micros| span as usize * LIMIT / PERIOD as usize;
        fleet.passed.sort_unstable();
        let mut level = 0;
        for (count, at) in fleet.passed.iter().enumerate() {
            let ahead = count as isize - refill(*at - fleet.passed[0]) as isize;
            level = level.min(ahead);
            assert!(ahead - level <= (LIMIT + refill(LEASE_LIFE)) as isize, "{what} at {at}");
        }
    });
}

#[test]
fn a_client_at_four_fifths_of_its_limit_is_never_refused() {
    for algorithm in ["token_bucket", "fixed_window", "sliding_window"] {
        on_each_size(algorithm, |fleet, what| {
            for spread in SPREADS {
                // In tenths, so that chance does not take any stretch of one period past the mark.
                (0..10).for_each(|_| fleet.offer(LIMIT * 8 / 100, PERIOD / 10, spread));
            }
            assert_eq!(fleet.refused, 0, "{what}");
        });
    }
}

#[test]
fn leases_too_small_for_a_costly_request_do_not_refuse_it_early() {
    for size in [1, 2, 5] {
        for cost in [7, 16, 40, 80, 100, 200] {
            let rule = format!("limit: 1000/hour, algorithm: fixed_window, cost: {cost}");
            let mut fleet = Fleet::start(size, &rule);
            fleet.offer(800 / cost, SECOND, Spread::Even);
            assert_eq!(fleet.refused, 0, "{size} proxies, a cost of {cost}");
            fleet.offer(2_000 / cost, 12 * SECOND, Spread::Even);
            assert!(fleet.passed.len() <= 1_000 / cost, "{size} proxies, a cost of {cost}");
        }
    }
}

#[test]
fn leases_left_on_every_proxy_still_leave_room_for_four_fifths_on_one() {
    for size in [2, 10, 100] {
        let mut fleet = Fleet::start(size, "limit: 5000/hour, algorithm: fixed_window");
        fleet.offer(1_500, 300 * MILLISECOND, Spread::Even);
        fleet.proxies.truncate(1);
        fleet.offer(2_500, 300 * MILLISECOND, Spread::Even);
        assert_eq!(fleet.refused, 0, "{size} proxies");
    }
}

#[test]
fn busy_keys_seldom_call_and_never_wait() {
    for algorithm in ["token_bucket", "fixed_window", "sliding_window"] {
        let mut fleet = Fleet::start(2, &format!("limit: 100000/min, algorithm: {algorithm}"));
        fleet.offer(500, 10 * SECOND, Spread::Even);
        let asks_before = fleet.world.server.quota_asks;
        fleet.longest_wait = 0;
        fleet.offer(1_000, 20 * SECOND, Spread::Even);
        let asks = fleet.world.server.quota_asks - asks_before;
        assert!(asks <= 20 && fleet.longest_wait == 0, "{algorithm}: {asks} asks");
    }
}

#[test]
fn overload_is_no_call_storm() {
    for algorithm in ["token_bucket", "fixed_window", "sliding_window"] {
        for size in [2, 10, 100] {
            let mut fleet = Fleet::start(size, &format!("limit: 600/min, algorithm: {algorithm}"));
            // Past a window's end, from where a sliding window's room trickles in.
            fleet.offer(1_000, 500 * MILLISECOND, Spread::Even);
            fleet.align(60 * SECOND);
            fleet.offer(2_000, SECOND, Spread::Even);
            let asks_before = fleet.world.server.quota_asks;
            fleet.offer(4_000, 2 * SECOND, Spread::Even);
            let asks = fleet.world.server.quota_asks - asks_before;
            let holds = if algorithm == "sliding_window" { 7 } else { 2 };
            assert!(asks <= 2 * holds * size as u64, "{algorithm} on {size} proxies: {asks} asks");
        }
    }
}

#[test]
fn the_largest_limits_hold_a_refusal_as_long_as_any() {
    let rule = "limit: 9000000000000000/hour, cost: 4000000000000000";
    for algorithm in ["token_bucket", "fixed_window"] {
        let mut fleet = Fleet::start(1, &format!("{rule}, algorithm: {algorithm}"));
        fleet.offer(10, 100 * MILLISECOND, Spread::Even);
        let asks = fleet.world.server.quota_asks;
        fleet.offer(100, 500 * MILLISECOND, Spread::Even);
        assert_eq!((fleet.passed.len(), fleet.world.server.quota_asks), (2, asks), "{algorithm}");
    }
}

#[test]
fn a_blocked_clients_flood_writes_nothing() {
    let mut fleet = Fleet::start(1, "limit: 200/hour");
    fleet.offer(400, 10 * MILLISECOND, Spread::Even);
    let writes = fleet.proxies[0].memory.writes.get();
    fleet.offer(1_000, MILLISECOND, Spread::Even);
    assert_eq!((fleet.passed.len(), fleet.proxies[0].memory.writes.get()), (200, writes));
}

#[test]
fn keys_that_turn_busy_soon_stop_waiting_and_renew_together() {
    const KEYS: usize = 100;
    let mut fleet = Fleet::start(1, "limit: 1000000/min, key: 'header:x-key'");
    let (world, lane) = (&mut fleet.world, fleet.proxies[0].lanes[0]);
    let mut rng = Rng::with_seed(1);
    // Returns the calls made for 200 requests a second on each key, and how many of those waited.
    let mut offer = |span: Micros| {
        let (calls, mut waits) = (world.server.quota_calls, 0);
        for _ in 0..span / 50 {
            let stream = world.send(lane, &get("/").with("x-key", &rng.usize(..KEYS).to_string()));
            waits += usize::from(*world.fate(stream) == Fate::Paused);
            world.advance(50);
        }
        (world.server.quota_calls - calls, waits)
    };
    let (_, waits) = offer(200 * MILLISECOND);
    assert!(waits <= 4 * KEYS, "{waits} waits");
    let (calls, waits) = offer(800 * MILLISECOND);
    assert!(calls <= 800 * MILLISECOND / TICK && waits == 0, "{calls} calls, {waits} waits");
}
