//! The table's bounds, and what a request costs in shared data.

use penstock_engine::{
    testing::{Describe, Proxy, World, get},
    time::{MILLISECOND, SECOND},
};
use penstock_protocol::explain::Probe;
use proptest::{collection::vec, prelude::*};

use crate::{SETTLE, managed, seeded};

const MAX_KEYS: usize = 480;

fn small_table(rules: &str) -> (World, Proxy) {
    let mut world = World::new(1);
    let proxy = world.start(&format!("max_keys: {MAX_KEYS}\nrules: [{rules}]"), 1);
    (world, proxy)
}

fn keyed(path: &str, key: impl ToString) -> Probe {
    get(path).with("k", &key.to_string())
}

#[test]
fn a_flood_of_new_keys_frees_no_blocked_client() {
    // The flood may use up its own keys too, or come under another rule, or under a shadow rule.
    for (flood_path, each) in [("/a", 1), ("/a", 3), ("/one", 1), ("/shadow", 1)] {
        let (mut world, proxy) = small_table(
            "{name: a, limit: 3/hour, key: 'header:k', match: {paths: /a}},
             {name: one, limit: 1/hour, key: 'header:k', match: {paths: /one}},
             {name: shadow, limit: 1/hour, key: 'header:k', match: {paths: /shadow}, mode: shadow}",
        );
        let blocked: Vec<_> =
            (0..100).map(|number| keyed("/a", format!("blocked-{number}"))).collect();
        assert!(blocked.iter().all(|probe| world.count_passed(&proxy, probe, 4) == 3));
        for number in 0..8 * MAX_KEYS {
            world.count_passed(&proxy, &keyed(flood_path, number), each);
        }
        world.advance(SETTLE);
        assert!(
            blocked.iter().all(|probe| world.count_passed(&proxy, probe, 1) == 0),
            "{flood_path}"
        );
        assert!(world.stats["penstock.forgotten_keys"] > 5 * MAX_KEYS as u64);
    }
}

#[test]
fn a_flood_on_one_rule_leaves_room_for_another() {
    let (mut world, proxy) = small_table(
        "{name: flooded, limit: 1/hour, key: 'header:k', match: {paths: /a}},
         {name: login, limit: 5/hour, key: 'header:k', match: {paths: /login}}",
    );
    for number in 0..8 * MAX_KEYS {
        world.count_passed(&proxy, &keyed("/a", number), 1);
    }
    assert!((0..50).all(|number| world.count_passed(&proxy, &keyed("/login", number), 7) == 5));
}

#[test]
fn a_client_that_arrives_during_a_flood_is_limited() {
    for each in [1, 3] {
        let (mut world, proxy) = small_table("{name: a, limit: 5/hour, key: 'header:k'}");
        for number in 0..6 * MAX_KEYS {
            world.count_passed(&proxy, &keyed("/", number), each);
        }
        assert!((0..50).all(|late| world.count_passed(
            &proxy,
            &keyed("/", format!("late-{late}")),
            7
        ) == 5));
    }
}

#[test]
fn max_keys_fit_and_memory_then_levels_off() {
    for algorithm in ["token_bucket", "sliding_window"] {
        let (mut world, proxy) = small_table(&format!(
            "{{name: a, limit: 5/min, key: 'header:k', algorithm: {algorithm}}}"
        ));
        let mut keys = 0..;
        let mut send = |world: &mut World, count| {
            keys.by_ref()
                .take(count)
                .for_each(|key| drop(world.exchange(0, &keyed("/", key), "200")))
        };
        send(&mut world, MAX_KEYS);
        world.advance(SETTLE);
        assert_eq!(world.stats.get("penstock.forgotten_keys"), None);
        assert!(
            proxy.memory.bytes() <= 42 * MAX_KEYS,
            "{algorithm}: {} bytes",
            proxy.memory.bytes()
        );
        for _ in 0..10 {
            send(&mut world, 3 * MAX_KEYS);
            world.jump(40 * SECOND);
            assert!(proxy.memory.bytes() <= 65 * MAX_KEYS);
        }
        assert_eq!(proxy.memory.keys(), MAX_KEYS / 24 + 1, "the pages and the control record");
        assert_eq!(world.stats.len(), 3);
    }
}

#[test]
fn a_request_takes_the_lock_twice_for_each_rule_and_a_blocked_flood_not_at_all() {
    let (mut world, proxy) = managed(
        "{name: a, limit: 2/hour, match: {paths: /a/**}}, {name: b, limit: 9/s, match: {paths: /a/b}}",
    );
    world.exchange(0, &get("/"), "200");
    let mut cost = |path| {
        let before = (proxy.memory.reads.get(), proxy.memory.writes.get());
        world.exchange(0, &get(path), "200");
        (proxy.memory.reads.get() - before.0, proxy.memory.writes.get() - before.1)
    };
    assert_eq!(
        ["/other", "/a", "/a/b", "/a", "/a"].map(&mut cost),
        [(0, 0), (1, 1), (2, 2), (1, 0), (0, 0)]
    );
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn damaged_shared_data_causes_no_panic(
        clients in 1..300_usize,
        damage in vec((any::<usize>(), any::<u8>()), 1..12),
        cut in proptest::option::weighted(0.2, any::<usize>()),
    ) {
        let mut world = World::new(1);
        let proxy = world.start("{max_keys: 100, rules: [
            {name: a, key: 'header:k', limit: 5/s, ban: 1s},
            {name: b, key: 'header:k', limit: 5/s, algorithm: sliding_window},
            {name: c, key: 'header:k', limit: 5/s, algorithm: sliding_log},
            {name: d, key: 'header:k', limit: 5, algorithm: concurrency}]}", 2);
        let crowd = |world: &mut World, clients: usize| {
            let request = |client: usize| get("/").with("k", &client.to_string());
            (0..clients).map(|client| world.count_passed(&proxy, &request(client), 2)).sum::<usize>()
        };
        let before = crowd(&mut world, clients);
        proxy.memory.change_values(|value| {
            value.truncate(cut.map_or(usize::MAX, |cut| cut % (value.len() + 1)));
            for (place, byte) in &damage {
                if let Some(place) = place.checked_rem(value.len()) {
                    value[place] = *byte;
                }
            }
        });
        world.advance(MILLISECOND);
        let after = crowd(&mut world, clients + 20);
        world.advance(SETTLE);
        prop_assert_eq!(world.stats["penstock.requests.allowed"], (before + after) as u64);
    }
}
