//! One suite, run on both stores.

pub mod valkey;

use futures_util::future::join_all;
use penstock_engine::time::{LONGEST, SECOND};
use penstock_protocol::{
    Fingerprint,
    quota::{Answer, Ask, Calendar, Call, LeaseAsk, MAX_ASKS, Quota, Settle, Step, Take, Verdict},
    rules::{Algorithm, CalendarPeriod, MAX_COUNT},
};
use tempfile::TempDir;

use self::valkey::Valkey;
use super::{Options, Service, algorithm_code};

pub const ALGORITHMS: [Algorithm; 6] = [
    Algorithm::TokenBucket,
    Algorithm::LeakyBucket,
    Algorithm::FixedWindow,
    Algorithm::SlidingWindow,
    Algorithm::SlidingLog,
    Algorithm::Concurrency,
];

/// Over ten years, so that nothing refills and no window ends while a test runs.
pub fn quota(algorithm: Algorithm, count: u64) -> Quota {
    let counter = algorithm_code(algorithm).into();
    Quota { counter, algorithm, count, capacity: count, period: LONGEST, ..Quota::default() }
}

pub fn take(cost: u64) -> Step {
    Step::Take(Take { cost, ..Take::default() })
}

pub fn call(quota: &Quota, asks: impl IntoIterator<Item = (u128, Step)>) -> Call {
    let asks = asks.into_iter().map(|(key, step)| Ask(0, Fingerprint(key), step));
    Call { quotas: vec![quota.clone()], asks: asks.collect() }
}

async fn ask(service: &Service, quota: &Quota, step: Step) -> Answer {
    service.apply(&call(quota, [(1, step)])).await.unwrap().answers[0].unwrap()
}

macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use super::*;

            #[tokio::test(flavor = "multi_thread", worker_threads = 4)]
            async fn embedded() {
                let folder = TempDir::new().unwrap();
                $test(Service::open(&Options::default(), folder.path()).await.unwrap()).await;
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 4)]
            async fn redis() {
                let valkey = Valkey::start().await;
                let service = Service::open(&valkey.options, "unused".as_ref()).await.unwrap();
                while service.readiness().is_err() {
                    tokio::time::sleep(std::time::Duration::from_millis(10)).await;
                }
                $test(service).await;
            }
        }
    )*};
}

on_both_stores!(
    parallel_callers_get_exactly_the_limit,
    the_largest_call_is_answered_in_order,
    large_counts_are_exact,
    a_changed_limit_keeps_what_was_used,
    a_counter_used_under_another_algorithm_starts_afresh,
    a_lease_is_a_share_of_what_remains_and_can_be_returned,
    a_reset_lifts_a_ban,
    bad_calls_are_refused_whole,
);

async fn parallel_callers_get_exactly_the_limit(service: Service) {
    for algorithm in ALGORITHMS {
        let callers = (0..200).map(|_| {
            let service = service.clone();
            tokio::spawn(async move { ask(&service, &quota(algorithm, 50), take(1)).await.verdict })
        });
        let verdicts = join_all(callers).await.into_iter().map(Result::unwrap);
        assert_eq!(verdicts.filter(|&verdict| verdict == Verdict::Granted).count(), 50);
    }
}

async fn the_largest_call_is_answered_in_order(service: Service) {
    let asks = (0..MAX_ASKS).map(|index| (index as u128 % 2_048, take(1)));
    let reply = service.apply(&call(&quota(Algorithm::TokenBucket, 9), asks)).await.unwrap();
    let remaining: Vec<_> = reply.answers.iter().map(|answer| answer.unwrap().remaining).collect();
    assert_eq!(remaining, [[8; 2_048], [7; 2_048]].concat());
}

async fn large_counts_are_exact(service: Service) {
    let monthly = Quota {
        period: 30 * 86_400 * SECOND,
        calendar: Some(Calendar { period: CalendarPeriod::Month, timezone: "Asia/Tokyo".into() }),
        ..quota(Algorithm::FixedWindow, 30_000_000_000)
    };
    assert_eq!(ask(&service, &monthly, take(5_000_000_000)).await.remaining, 25_000_000_000);

    let largest = Quota { counter: 9, ..quota(Algorithm::FixedWindow, MAX_COUNT) };
    assert_eq!(ask(&service, &largest, take(MAX_COUNT + 1)).await.verdict, Verdict::Never);
    assert_eq!(ask(&service, &largest, take(1)).await.remaining, MAX_COUNT - 1);
    assert_eq!(ask(&service, &largest, take(MAX_COUNT)).await.verdict, Verdict::NotYet);
    assert_eq!(ask(&service, &largest, take(MAX_COUNT - 2)).await.remaining, 1);
}

async fn a_changed_limit_keeps_what_was_used(service: Service) {
    for algorithm in ALGORITHMS {
        let edited = |edition, count| Quota { edition, ..quota(algorithm, count) };
        assert_eq!(ask(&service, &edited(1, 10), take(10)).await.remaining, 0);
        assert_eq!(ask(&service, &edited(2, 15), take(1)).await.remaining, 4, "{algorithm}");
        let lowered = ask(&service, &edited(3, 5), take(1)).await;
        assert_eq!((lowered.verdict, lowered.remaining), (Verdict::NotYet, 0), "{algorithm}");
    }
}

async fn a_counter_used_under_another_algorithm_starts_afresh(service: Service) {
    for algorithm in ALGORITHMS {
        let shared = Quota { counter: 7, ..quota(algorithm, 5) };
        assert_eq!(ask(&service, &shared, take(2)).await.remaining, 3, "{algorithm}");
    }
}

async fn a_lease_is_a_share_of_what_remains_and_can_be_returned(service: Service) {
    let quota = quota(Algorithm::FixedWindow, 1_001);
    let lease = Some(LeaseAsk { want: 500, divisor: 10 });
    let grant = ask(&service, &quota, Step::Take(Take { cost: 1, lease, ..Take::default() })).await;
    assert_eq!((grant.leased, grant.remaining), (100, 900));
    let unused = Settle { charged: 100, owed: 30, mark: grant.mark, ..Settle::default() };
    assert_eq!(ask(&service, &quota, Step::Settle(unused)).await.remaining, 970);
}

async fn a_reset_lifts_a_ban(service: Service) {
    let quota = Quota { ban: 3_600 * SECOND, ..quota(Algorithm::TokenBucket, 1) };
    assert_eq!(ask(&service, &quota, take(1)).await.verdict, Verdict::Granted);
    assert_eq!(ask(&service, &quota, take(1)).await.verdict, Verdict::Banned);
    ask(&service, &quota, Step::Reset).await;
    assert_eq!(ask(&service, &quota, take(1)).await.verdict, Verdict::Granted);
}

async fn bad_calls_are_refused_whole(service: Service) {
    let good = quota(Algorithm::SlidingWindow, 5);
    let with_quota = |bad: Quota| {
        let mut call = call(&good, [(1, take(1))]);
        call.quotas.push(bad);
        call
    };
    let far_mark = Step::Settle(Settle { mark: u64::MAX, ..Settle::default() });
    let calendar = Some(Calendar { period: CalendarPeriod::Day, timezone: "UTC".into() });
    for (bad, reason) in [
        (with_quota(quota(Algorithm::TokenBucket, u64::MAX)), "quotas[1]: count and capacity"),
        (with_quota(Quota { period: 0, ..good.clone() }), "the period is missing"),
        (with_quota(Quota { ban: u64::MAX, ..good.clone() }), "at most ten years"),
        (with_quota(Quota { capacity: 6, ..good.clone() }), "capacity differs"),
        (with_quota(Quota { calendar, ..good.clone() }), "only a fixed window"),
        (Call { quotas: Vec::new(), ..call(&good, [(1, take(1))]) }, "asks[0]: there is no quota"),
        (call(&good, [(1, take(1)), (1, far_mark)]), "asks[1]: the mark"),
        (call(&good, (0..=MAX_ASKS).map(|_| (1, take(1)))), "at most 4096 asks"),
    ] {
        let error = service.apply(&bad).await.unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
    assert!(service.answer(b"{\"asks\": 5}").await.is_err());
    assert_eq!(service.answer(b"{}").await.unwrap(), b"{\"answers\":[]}");
    assert_eq!(ask(&service, &good, Step::Peek(1)).await.remaining, 5);
}
