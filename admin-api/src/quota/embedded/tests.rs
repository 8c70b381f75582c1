use std::{collections::BTreeSet, fs};

use penstock_engine::{
    algorithm::WallClock,
    time::{Micros, SECOND},
};
use penstock_protocol::{
    quota::{Quota, Step, Take, Verdict},
    rules::Algorithm,
};
use tempfile::TempDir;

use super::*;
use crate::quota::tests::{ALGORITHMS, call, quota, take};

const MAX_KEYS: usize = 10_000;
const NOW: Micros = 1_000 * SECOND;

fn load(folder: &TempDir) -> anyhow::Result<State> {
    State::load(&folder.path().join(FILE_NAME), MAX_KEYS, Metrics::default())
}

fn each(state: &State, quota: &Quota, keys: std::ops::Range<u128>, step: Step) -> Vec<Answer> {
    let call = call(quota, keys.map(|key| (key, step)));
    state
        .buckets
        .apply(&call, state.clock.now(), &WallClock::default())
        .into_iter()
        .flatten()
        .collect()
}

fn refused(state: &State, quota: &Quota, keys: std::ops::Range<u128>) -> usize {
    let answers = each(state, quota, keys, Step::Peek(1));
    answers.iter().filter(|answer| answer.verdict != Verdict::Granted).count()
}

#[test]
fn saved_counts_and_resets_survive_a_restart() {
    let folder = TempDir::new().unwrap();
    let state = load(&folder).unwrap();
    for step in [take(2), take(1)] {
        for algorithm in ALGORITHMS {
            each(&state, &quota(algorithm, 9), 0..3, step);
        }
        state.save();
    }
    for algorithm in ALGORITHMS {
        each(&state, &quota(algorithm, 9), 1..2, Step::Reset);
    }
    state.save();
    drop(state);

    let state = load(&folder).unwrap();
    for algorithm in ALGORITHMS {
        let answers = each(&state, &quota(algorithm, 9), 0..3, Step::Peek(1));
        let remaining: Vec<_> = answers.iter().map(|answer| answer.remaining).collect();
        assert_eq!(remaining, [6, 9, 6], "{algorithm}");
    }
}

#[test]
fn the_file_follows_the_live_keys_and_not_their_history() {
    let folder = TempDir::new().unwrap();
    let state = load(&folder).unwrap();
    let quota = quota(Algorithm::TokenBucket, 100);
    for _ in 0..40 {
        each(&state, &quota, 0..2_000, take(1));
        state.save();
    }
    drop(state);
    let size = fs::metadata(folder.path().join(FILE_NAME)).unwrap().len();
    assert!(size < 1_500_000, "{size} bytes");
    let answers = each(&load(&folder).unwrap(), &quota, 0..2_000, Step::Peek(1));
    assert!(answers.iter().all(|answer| answer.remaining == 60));
}

#[test]
fn a_failed_save_is_made_good_by_the_next() {
    let folder = TempDir::new().unwrap();
    let state = load(&folder).unwrap();
    let quota = quota(Algorithm::FixedWindow, 1);
    each(&state, &quota, 0..5_000, take(1));
    state.file.lock().limit_pages(1);
    state.save();
    assert_eq!(state.metrics.up.get(), 0);
    state.file.lock().limit_pages(1_000_000);
    state.save();
    assert_eq!(state.metrics.up.get(), 1);
    drop(state);
    assert_eq!(refused(&load(&folder).unwrap(), &quota, 0..5_000), 5_000);
}

#[test]
fn a_flood_of_new_keys_frees_no_blocked_client_and_shuts_out_no_rule() {
    let login = quota(Algorithm::TokenBucket, 5);
    // A flood on the same rule, on another, and on one that its first request uses up.
    for flooded in
        [login.clone(), quota(Algorithm::FixedWindow, 5), quota(Algorithm::FixedWindow, 1)]
    {
        let folder = TempDir::new().unwrap();
        let state = load(&folder).unwrap();
        each(&state, &login, 0..1_000, take(5));
        each(&state, &flooded, 10_000..30_000, take(1));
        assert_eq!(refused(&state, &login, 0..1_000), 1_000);
        assert_eq!(state.buckets.weight(), MAX_KEYS);
        assert_eq!(state.metrics.forgotten_keys.get(), 11_000);

        let other = quota(Algorithm::SlidingWindow, 2);
        each(&state, &other, 0..100, take(1));
        each(&state, &other, 0..100, take(1));
        assert_eq!(refused(&state, &other, 0..100), 100);
    }
}

#[test]
fn expired_buckets_are_swept() {
    let buckets = Buckets::new(MAX_KEYS, Default::default());
    let quota = Quota { period: SECOND, ..quota(Algorithm::TokenBucket, 2) };
    buckets.apply(
        &call(&quota, (0..500).map(|key| (key, take(1 + key as u64 % 2)))),
        NOW,
        &WallClock::default(),
    );
    for number in 0..=u8::MAX {
        buckets.with_shard(number, |shard| shard.sweep(NOW + SECOND / 2));
    }
    assert_eq!(buckets.weight(), 250);
}

#[test]
fn a_file_that_is_in_use_damaged_or_newer_is_refused_and_left_alone() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join(FILE_NAME);
    let error = || load(&folder).err().unwrap().to_string();
    let first = load(&folder).unwrap();
    assert!(error().contains("locked"), "{}", error());
    drop(first);

    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 2).unwrap();
    assert!(error().contains("a newer Penstock"), "{}", error());

    fs::write(&path, "no database, but text of some length").unwrap();
    assert!(error().contains("not a database"), "{}", error());
    assert!(fs::read(&path).unwrap().starts_with(b"no database"));
}

/// Files outlive versions. A change here, or in the engine's encoding, needs a new format number.
#[test]
fn records_keep_their_format() {
    let records = ALGORITHMS.map(|algorithm| {
        let buckets = Buckets::new(MAX_KEYS, Default::default());
        let quota = Quota { counter: 1, period: SECOND, ban: SECOND, ..quota(algorithm, 4) };
        buckets.apply(&call(&quota, [(2, take(3)), (2, take(3))]), NOW, &WallClock::default());
        let (_, record) = buckets.with_shard(3, |shard| shard.take_unsaved()).unwrap();
        let key = format!("{:016x}{:032x}", 1, 2);
        hex::encode(record).strip_prefix(&key).unwrap().to_owned()
    });
    let expected = [
        "01ffc098a8dd030900008292f401000300",
        "02ffc098a8dd030900008292f401000300",
        "03ffc098a8dd030a00008292f40100030200",
        "04ff809de5dd030a000082a4e80300030201",
        "05ffc098a8dd030b00008292f40100c0843d03",
        "06ff80c1cde1030a000082b4891300000300",
    ];
    assert_eq!(records, expected);

    let buckets = Buckets::new(MAX_KEYS, Default::default());
    let quota = Quota { counter: 1, ..quota(Algorithm::FixedWindow, 9) };
    let unsettled = [(2, 0), (3, 60 * SECOND)].map(|(cost, later)| {
        let take = Step::Take(Take { cost, unsettled: true, ..Take::default() });
        buckets.apply(&call(&quota, [(2, take)]), NOW + later, &WallClock::default());
        let (_, record) = buckets.with_shard(3, |shard| shard.take_unsaved()).unwrap();
        record
    });
    // The unsettled amount, alone or as 0, the previous round's and this one's. Then the window.
    assert!(unsettled[0].ends_with(&[2, 2, 2, 0]), "{unsettled:?}");
    assert!(unsettled[1].ends_with(&[0, 2, 3, 5, 2, 0]), "{unsettled:?}");
}

#[tokio::test]
async fn every_call_finds_a_windows_end_at_the_same_instant() {
    let folder = TempDir::new().unwrap();
    let quota = Quota { period: SECOND, ..quota(Algorithm::SlidingWindow, 5) };
    let mut ends = BTreeSet::new();
    for keys in [0..5_000, 5_000..10_000] {
        let store = EmbeddedStore::open(folder.path(), MAX_KEYS, Metrics::default()).unwrap();
        let answers = keys.filter_map(|key| store.apply(&call(&quota, [(key, take(1))]))[0]);
        ends.extend(answers.map(|answer| (answer.mark + answer.reset) % SECOND));
        store.shutdown().await;
    }
    assert_eq!(ends.len(), 1, "{ends:?}");
}
