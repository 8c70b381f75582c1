//! Holds the Lua script equal to the engine, step for step, in a real Valkey on virtual time.

use std::collections::HashMap;

use fastrand::Rng;
use penstock_engine::{
    algorithm::{self, Bucket, Change, Frame},
    time::{LONGEST, Micros, SECOND},
};
use penstock_protocol::{
    Fingerprint,
    quota::{Answer, Ask, Calendar, Call, LeaseAsk, Quota, Settle, Step, Take},
    rules::{Algorithm, CalendarPeriod, MAX_COUNT, Period},
};
use redis::AsyncTypedCommands;

use super::{RedisStore, script::Script};
use crate::quota::{
    check::check,
    tests::{ALGORITHMS, call, quota, take, valkey::Valkey},
};

/// 1 January 2100: Valkey's own clock is far behind, so it expires nothing meanwhile.
const START: Micros = 4_102_444_800 * SECOND;
const DAY: Micros = 86_400 * SECOND;

/// The script and the engine, side by side.
struct Twins {
    valkey: Valkey,
    store: RedisStore,
    engine: HashMap<(u64, Fingerprint), Bucket>,
}

impl Twins {
    async fn start() -> Self {
        let valkey = Valkey::start().await;
        let script = Script::new(r#"return tonumber(redis.call("GET", "now"))"#);
        let store = RedisStore::with_script(&valkey.options.redis, Default::default(), script);
        let store = store.await.unwrap();
        store.topology.refresh().await;
        Self { valkey, store, engine: HashMap::new() }
    }

    /// Fails unless both give the same answers.
    async fn apply(&mut self, call: &Call, now: Micros) -> Vec<Answer> {
        check(call).unwrap();
        let expected = call.asks.iter().map(|&Ask(index, key, step)| {
            let quota = &call.quotas[index as usize];
            let (key, frame) = ((quota.counter, key), Frame::new(quota, now, 0));
            let applied = algorithm::apply(self.engine.get(&key).cloned(), quota, &frame, step);
            match applied.change {
                Change::None => None,
                Change::Store(bucket) => self.engine.insert(key, bucket),
                Change::Remove => self.engine.remove(&key),
            };
            applied.answer
        });
        let expected: Vec<_> = expected.collect();

        self.valkey.connection.set("now", now).await.unwrap();
        // The service's clock may be well off Redis's, to either side.
        let wall = now - DAY / 2 + now % DAY;
        let answers = self.store.apply(call, wall).await;
        for (index, (answer, expected)) in answers.iter().zip(&expected).enumerate() {
            assert_eq!(*answer, Some(*expected), "ask {index} at {now} of {call:?}");
        }
        expected
    }

    async fn record(&mut self, key: &str) -> Vec<u8> {
        redis::cmd("GET").arg(key).query_async(&mut self.valkey.connection).await.unwrap()
    }
}

/// Of any order of magnitude up to `most`, and often at an edge.
fn magnitude(rng: &mut Rng, most: u64) -> u64 {
    match rng.u8(..8) {
        0 => most.saturating_sub(rng.u64(..3)),
        1..4 => rng.u64(..=most.min(12)),
        _ => rng.u64(..=most) >> rng.u32(..=most.max(1).ilog2()),
    }
}

fn any_quota(rng: &mut Rng, counter: u64, algorithm: Algorithm) -> Quota {
    let count = magnitude(rng, MAX_COUNT);
    let usual = [SECOND, 60 * SECOND, DAY][rng.usize(..3)];
    let mut quota = Quota {
        counter,
        edition: rng.u16(..2),
        period: if rng.bool() { usual } else { magnitude(rng, LONGEST).max(1) },
        ban: if rng.u8(..3) == 0 { magnitude(rng, LONGEST) } else { 0 },
        max_delay: if rng.u8(..3) == 0 { magnitude(rng, LONGEST) } else { 0 },
        ..quota(algorithm, count)
    };
    match algorithm {
        Algorithm::TokenBucket if rng.bool() => quota.capacity = magnitude(rng, MAX_COUNT),
        Algorithm::LeakyBucket => quota.capacity = 1,
        Algorithm::FixedWindow if rng.bool() => {
            let period = [CalendarPeriod::Day, CalendarPeriod::Week, CalendarPeriod::Month];
            let zones = ["UTC", "America/Havana", "Australia/Lord_Howe"];
            let (period, zone) = (period[rng.usize(..3)], zones[rng.usize(..3)]);
            quota.period = Period::Calendar(period).nominal().as_micros();
            quota.calendar = Some(Calendar { period, timezone: zone.to_owned() });
        }
        _ => {}
    }
    quota
}

fn any_step(rng: &mut Rng, quota: &Quota, grants: &[Answer]) -> Step {
    let mut amount = || {
        let most = if rng.u8(..30) == 0 { u64::MAX } else { quota.capacity + 1 };
        magnitude(rng, most)
    };
    let (first, second) = (amount(), amount());
    // Holder 0's bytes also occur within other fields, where the script must not find them.
    let (holder, unsettled) = ([0, 1, u32::MAX][rng.usize(..3)], rng.u8(..4) == 0);
    match rng.u8(..40) {
        0 => Step::Reset,
        1..3 => Step::Hold { holder, slots: first },
        3..7 => Step::Peek(first),
        7..16 => {
            let age = magnitude(rng, grants.len() as u64 - 1) as usize;
            let Answer { mark, round, .. } = grants[grants.len() - 1 - age];
            let round = (unsettled || round > 0).then_some(round);
            Step::Settle(Settle { charged: first, owed: second, mark, round, holder })
        }
        _ => Step::Take(Take {
            cost: first,
            max_delay: if rng.bool() { 0 } else { magnitude(rng, 3 * quota.period) },
            lease: rng.bool().then(|| LeaseAsk { want: second, divisor: magnitude(rng, 500) }),
            unsettled,
            holder,
        }),
    }
}

fn any_later_time(rng: &mut Rng, now: Micros, quota: &Quota, last: &Answer) -> Micros {
    let next = match rng.u8(..12) {
        // A failover can move Redis's clock back.
        0 => now - magnitude(rng, quota.period.min(DAY)),
        1 => now + last.wait + rng.u64(..3) - 1,
        2 => now + last.reset + rng.u64(..3) - 1,
        3 => now + rng.u64(..=quota.period),
        4 => now + magnitude(rng, 12 * SECOND),
        5 => now + rng.u64(..=algorithm::round_length(quota)),
        _ => now + magnitude(rng, quota.period / 4),
    };
    next.min(START + 10 * LONGEST)
}

#[tokio::test]
async fn the_script_answers_as_the_engine_does() {
    let mut twins = Twins::start().await;
    for seed in 0..240 {
        let rng = &mut Rng::with_seed(seed);
        let algorithm = ALGORITHMS[seed as usize % ALGORITHMS.len()];
        // Several limits on one counter stand for overrides and edits.
        let quotas: Vec<_> = (0..rng.u8(1..4)).map(|_| any_quota(rng, seed, algorithm)).collect();
        let mut now = START + rng.u64(..LONGEST);
        let mut grants = vec![Answer { mark: now, ..Answer::default() }];
        let mut current = 0;
        for _ in 0..30 {
            let asks = (0..rng.u8(1..8)).map(|_| {
                if rng.u8(..10) == 0 {
                    current = rng.usize(..quotas.len());
                }
                let key = Fingerprint((rng.u8(..8) == 0).into());
                Ask(current as u32, key, any_step(rng, &quotas[current], &grants))
            });
            let call = Call { asks: asks.collect(), quotas: quotas.clone() };
            let answers = twins.apply(&call, now).await;
            grants.extend(answers.iter().filter(|answer| answer.mark > 0));
            now = any_later_time(rng, now, &quotas[current], answers.last().unwrap());
        }
    }
}

/// The script works out a repeated ask on unused buckets only once.
#[tokio::test]
async fn like_asks_on_unused_and_used_buckets_are_told_apart() {
    let mut twins = Twins::start().await;
    let rng = &mut Rng::with_seed(1);
    let quotas = ALGORITHMS.map(|algorithm| Quota { period: SECOND, ..quota(algorithm, 3) });
    let steps = [take(1), take(1), take(1), take(2), take(4), Step::Peek(1), Step::Reset];
    for round in 0..40 {
        let asks = (0..60).map(|_| {
            Ask(rng.u32(..6), Fingerprint(rng.u128(..8 + round)), rng.choice(steps).unwrap())
        });
        let call = Call { asks: asks.collect(), quotas: quotas.to_vec() };
        twins.apply(&call, START + round as u64 * SECOND / 3).await;
    }
}

#[tokio::test]
async fn an_overfull_log_folds_its_oldest_entries_as_the_engine_does() {
    let mut twins = Twins::start().await;
    let quota = Quota { period: 10_000, ..quota(Algorithm::SlidingLog, 1_000) };
    let charge = call(&quota, [(1, Step::Settle(Settle { owed: 1, ..Settle::default() }))]);
    for instant in 0..2_010 {
        twins.apply(&charge, START + instant).await;
    }
    for instant in [9_999, 10_005, 10_011, 11_500] {
        twins.apply(&call(&quota, [(1, Step::Peek(1))]), START + instant).await;
    }
}

#[tokio::test]
async fn a_calendar_quota_lasts_to_the_end_of_its_period() {
    let mut twins = Twins::start().await;
    for (period, used_up, refused, hours) in [
        (CalendarPeriod::Month, "2101-01-01T00:00", "2101-01-31T12:00", 12),
        (CalendarPeriod::Month, "2104-02-01T00:00", "2104-02-28T12:00", 36),
        // The clocks go forward that night.
        (CalendarPeriod::Day, "2105-03-08T00:00", "2105-03-08T00:00", 23),
    ] {
        let timezone = "America/New_York".to_owned();
        let instant = |text: &str| {
            let time: jiff::civil::DateTime = text.parse().unwrap();
            time.in_tz(&timezone).unwrap().timestamp().as_microsecond().unsigned_abs()
        };
        let (used_up, refused) = (instant(used_up), instant(refused));
        let quota = Quota {
            period: Period::Calendar(period).nominal().as_micros(),
            calendar: Some(Calendar { period, timezone }),
            ..quota(Algorithm::FixedWindow, 5)
        };
        twins.apply(&call(&quota, [(1, take(5))]), used_up).await;
        let answers = twins.apply(&call(&quota, [(1, take(1))]), refused).await;
        assert_eq!(answers[0].wait, hours * 3_600 * SECOND);
    }
}

/// Replicas of different versions share these keys. A change here needs a new number in the key.
#[tokio::test]
async fn keys_and_records_keep_their_format() {
    let mut twins = Twins::start().await;
    let quota = Quota { edition: 0x0102, period: SECOND, ..quota(Algorithm::TokenBucket, 10) };
    twins.apply(&call(&quota, [(0xabc, take(3))]), START).await;

    let key = "penstock:1:0000000000000001:00000000000000000000000000000abc";
    let packed = |numbers: &[f64]| -> Vec<u8> {
        [1, 0x02, 0x01].into_iter().chain(numbers.iter().flat_map(|n| n.to_le_bytes())).collect()
    };
    let (start, minute) = (START as f64, 60e6);
    assert_eq!(twins.record(key).await, packed(&[start, start + 3e5, 0.0, 0.0, 3.0, 0.0]));
    // PEXPIRETIME would be plainer, but Redis 6.2 lacks it.
    let mut ask = redis::pipe();
    ask.cmd("TIME").cmd("PTTL").arg(key).cmd("TIME");
    let millis = |[seconds, micros]: [u64; 2]| seconds * 1_000 + micros / 1_000;
    let (before, left, after): (_, u64, _) =
        ask.query_async(&mut twins.valkey.connection).await.unwrap();
    let expiry = START / 1_000 + 301;
    assert!((millis(before)..=millis(after)).contains(&(expiry - left)), "{left}");

    let unsettled = |cost| Step::Take(Take { cost, unsettled: true, ..Take::default() });
    for (cost, minutes, head) in [(2, 1.0, [2.0].as_slice()), (4, 2.0, &[-2.0, 4.0])] {
        let now = start + minutes * minute;
        twins.apply(&call(&quota, [(0xabc, unsettled(cost))]), now as u64).await;
        let numbers = [&[now, now + 2.0 * minute, 0.0], head, &[cost as f64, 0.0]].concat();
        assert_eq!(twins.record(key).await, packed(&numbers));
    }
}
