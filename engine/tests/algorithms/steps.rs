use penstock_engine::time::SECOND;
use penstock_protocol::{
    quota::{Quota, Settle, Step, Take, Verdict},
    rules::Algorithm::{self, FixedWindow, SlidingLog, SlidingWindow, TokenBucket},
};

use crate::{Stored, quota};

const MINUTE: u64 = 60 * SECOND;
const ALL: [Algorithm; 4] = [TokenBucket, FixedWindow, SlidingWindow, SlidingLog];

#[test]
fn a_charge_given_back_at_once_leaves_no_trace() {
    for algorithm in ALL {
        let mut stored = Stored::new(quota(algorithm, 10, MINUTE));
        let mark = stored.take(SECOND, 4).mark;
        stored.step(SECOND, Step::Settle(Settle { charged: 4, mark, ..Settle::default() }));
        assert_eq!(stored.bytes, None, "{algorithm:?}");
    }
}

#[test]
fn a_charge_that_has_lapsed_is_not_given_back_as_well() {
    for algorithm in ALL {
        let mut stored = Stored::new(quota(algorithm, 10, MINUTE));
        let mark = stored.take(SECOND, 4).mark;
        stored.take(3 * MINUTE, 10);
        let settled =
            stored.step(3 * MINUTE, Step::Settle(Settle { charged: 4, mark, ..Settle::default() }));
        assert_eq!(settled.remaining, 0, "{algorithm:?}");
    }
}

#[test]
fn debt_is_paid_off_before_anything_passes() {
    for (algorithm, wait) in
        [(TokenBucket, 96 * SECOND), (FixedWindow, 2 * MINUTE), (SlidingLog, MINUTE)]
    {
        let mut stored = Stored::new(quota(algorithm, 10, MINUTE));
        stored.step(0, Step::Settle(Settle { owed: 25, ..Settle::default() }));
        assert_eq!(stored.take(0, 1).wait, wait, "{algorithm:?}");
        assert_eq!(stored.take(wait, 1).verdict, Verdict::Granted, "{algorithm:?}");
    }
}

#[test]
fn workers_that_still_have_a_lower_limit_erase_nothing() {
    for algorithm in ALL {
        let (old, new) =
            (quota(algorithm, 10, MINUTE), Quota { edition: 1, ..quota(algorithm, 100, MINUTE) });
        let mut stored = Stored::new(old.clone());
        let mark = stored.take(0, 1).mark;
        let mut passed = 0;
        for round in 0..1_000 {
            stored.quota = if round % 20 == 0 { old.clone() } else { new.clone() };
            passed += u64::from(stored.take(0, 1).verdict == Verdict::Granted);
            if round == 500 {
                stored.step(0, Step::Settle(Settle { charged: 1, mark, ..Settle::default() }));
            }
        }
        assert_eq!(passed, 100, "{algorithm:?}");
    }
}

#[test]
fn a_log_stays_bounded_under_forced_charges() {
    let mut stored = Stored::new(quota(SlidingLog, 1_000, MINUTE));
    for now in 0..2_100 {
        stored.step(now, Step::Settle(Settle { owed: 1, ..Settle::default() }));
    }
    assert!(stored.bytes.as_ref().unwrap().0.len() < 4_100);
    assert_eq!(stored.step(3_000, Step::Take(Take::default())).verdict, Verdict::NotYet);
}
