use penstock_engine::{algorithm::SLOT_LIFE, time::Micros};
use penstock_protocol::{
    quota::{Quota, Step, Take, Verdict},
    rules::{Algorithm, MAX_COUNT},
};
use proptest::{collection::vec, prelude::*, sample::select};

use crate::{Stored, quota, seeded};

const RATES: &[Algorithm] = &[
    Algorithm::TokenBucket,
    Algorithm::LeakyBucket,
    Algorithm::FixedWindow,
    Algorithm::SlidingWindow,
    Algorithm::SlidingLog,
];

/// What is left at `now`, by each algorithm's definition, given every charge so far.
fn remaining(quota: &Quota, charges: &[(Micros, u64)], now: Micros) -> u64 {
    let period = quota.period;
    let sum = |counts: &dyn Fn(Micros) -> bool| -> u128 {
        charges.iter().filter(|(at, _)| counts(*at)).map(|(_, cost)| u128::from(*cost)).sum()
    };
    let this_window = sum(&|at| at / period == now / period);
    let used = match quota.algorithm {
        Algorithm::FixedWindow => this_window,
        Algorithm::SlidingWindow => {
            let last_window = sum(&|at| at / period + 1 == now / period);
            this_window + last_window * u128::from(period - now % period) / u128::from(period)
        }
        Algorithm::SlidingLog => sum(&|at| at + period > now),
        // The most, over every stretch up to now, by which charges exceed the refill.
        _ => {
            let excess = |(start, _): &(Micros, u64)| {
                let refill = u128::from(now - start) * u128::from(quota.count) / u128::from(period);
                sum(&|at| at >= *start).saturating_sub(refill)
            };
            charges.iter().map(excess).max().unwrap_or(0)
        }
    };
    quota.capacity.saturating_sub(used.try_into().unwrap_or(u64::MAX))
}

fn quotas() -> impl Strategy<Value = Quota> {
    let amount = || prop_oneof![1..20u64, 1..1_000u64, MAX_COUNT - 5..=MAX_COUNT, 1..=MAX_COUNT];
    let period = prop_oneof![1_000..5_000u64, Just(60_000_000), Just(366 * 86_400_000_000)];
    (select(RATES), amount(), amount(), period).prop_map(|(algorithm, count, burst, period)| {
        let mut quota = quota(algorithm, count, period);
        match algorithm {
            // No more than ten years to refill, past which waits are not told exactly.
            Algorithm::TokenBucket => quota.capacity = burst.min(count.saturating_mul(5)),
            Algorithm::LeakyBucket => quota.capacity = 1,
            _ => {}
        }
        quota
    })
}

/// Gaps in thousandths of the period, and costs in hundredths of the capacity.
fn traffic() -> impl Strategy<Value = Vec<(u64, u64)>> {
    vec(
        (
            prop_oneof![3 => Just(0u64), 5 => 0..100u64, 1 => 0..2_500u64],
            prop_oneof![Just(0u64), 0..60u64],
        ),
        1..60,
    )
}

fn cost_of(quota: &Quota, hundredths: u64) -> u64 {
    (quota.capacity * hundredths / 100).max(1)
}

proptest! {
    #![proptest_config(seeded(1_500))]

    #[test]
    fn verdicts_remainders_and_waits_agree(quota in quotas(), traffic in traffic(), start in 0..1u64 << 50) {
        let (mut stored, mut charges, mut now) = (Stored::new(quota.clone()), Vec::new(), start);
        for (gap, cost) in traffic {
            now += quota.period * gap / 1_000;
            let cost = cost_of(&quota, cost);
            let answer = stored.take(now, cost);
            let fits = |at| remaining(&quota, &charges, at) >= cost;
            prop_assert_eq!(answer.verdict == Verdict::Granted, fits(now));
            if fits(now) {
                charges.push((now, cost));
            } else {
                prop_assert!(fits(now + answer.wait), "the wait is too short");
                prop_assert!(!fits(now + answer.wait - 1), "the wait is too long");
            }
            prop_assert_eq!(answer.remaining, remaining(&quota, &charges, now));
        }
    }

    #[test]
    fn reserved_turns_never_exceed_the_limit(mut quota in quotas(), traffic in traffic()) {
        // A queue is an amount in use too, and amounts stop at 2^53.
        quota.count = quota.count.min(MAX_COUNT / 16);
        quota.capacity = quota.capacity.min(MAX_COUNT / 16);
        let (mut stored, mut turns, mut now) = (Stored::new(quota.clone()), Vec::new(), 0);
        for (gap, cost) in traffic {
            now += quota.period * gap / 1_000;
            let take = Take { cost: cost_of(&quota, cost), max_delay: 3 * quota.period, ..Take::default() };
            let whole_wait = stored.step(now, Step::Peek(take.cost)).wait;
            let answer = stored.step(now, Step::Take(take));
            prop_assert_eq!(answer.verdict == Verdict::Granted, whole_wait <= take.max_delay);
            if answer.verdict != Verdict::Granted {
                prop_assert_eq!(answer.wait, whole_wait - take.max_delay);
            } else {
                turns.push((now + answer.wait, take.cost));
            }
        }
        turns.sort_by_key(|(at, _)| *at);
        // A turn is rounded up to a microsecond, so a bucket may be that much refill ahead.
        if matches!(quota.algorithm, Algorithm::TokenBucket | Algorithm::LeakyBucket) {
            quota.capacity += quota.count.div_ceil(quota.period);
        }
        for (position, (at, cost)) in turns.iter().enumerate() {
            prop_assert!(remaining(&quota, &turns[..position], *at) >= *cost, "turn {} of {:?}", position, turns);
        }
    }

    #[test]
    fn concurrency_agrees(limit in 1..6u64, steps in vec((0..3usize, any::<bool>(), 0..SLOT_LIFE / 2), 1..60)) {
        let mut stored = Stored::new(quota(Algorithm::Concurrency, limit, 0));
        // Each holder's slots, and when it was last heard from.
        let mut holders = [(0u64, 0); 3];
        let mut now = 0;
        for (holder, takes, gap) in steps {
            now += gap;
            holders.iter_mut().filter(|(_, heard)| heard + SLOT_LIFE <= now).for_each(|(slots, _)| *slots = 0);
            let in_flight: u64 = holders.iter().map(|(slots, _)| slots).sum();
            let own = holders[holder].0;
            if takes {
                let answer = stored.step(now, Step::Take(Take { cost: 1, holder: holder as u32, ..Take::default() }));
                prop_assert_eq!(answer.verdict == Verdict::Granted, in_flight < limit);
                if in_flight < limit {
                    holders[holder] = (own + 1, now);
                }
            } else {
                holders[holder] = (own.saturating_sub(1), now);
                stored.step(now, Step::Hold { holder: holder as u32, slots: holders[holder].0 });
            }
        }
    }
}
