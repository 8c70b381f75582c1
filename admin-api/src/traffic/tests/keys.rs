use penstock_protocol::{
    Fingerprint,
    api::{KeyActivity, KeyOrder},
    sync::KeyCounts,
};

use super::*;

impl Server {
    /// Each key as its number, its requests and its refusals over the last second.
    fn see(&mut self, proxy: &mut Proxy, keys: impl IntoIterator<Item = (u128, u64, u64)>) {
        let counts = |(key, requests, refused): (u128, _, _)| KeyCounts {
            key: Fingerprint(key),
            label: key.to_string(),
            requests,
            refused,
        };
        let keys = [("x".to_owned(), keys.into_iter().map(counts).collect())].into();
        let report =
            Report { keys, keys_span_ms: SECOND, ..proxy.allow("x", 1).report(self.now_ms) };
        self.ledger.record(report, self.now_ms).unwrap();
    }

    fn top(&self, order: KeyOrder, range_ms: u64, is_fleet: bool) -> Vec<KeyActivity> {
        let recent = self.ledger.recent_keys(&Filter::default(), range_ms, self.now_ms);
        self.db.read(|db| recent.top(db, (order, usize::MAX), |_| is_fleet)).unwrap()
    }

    fn requests_in(&self, range_ms: u64) -> u64 {
        self.top(KeyOrder::Requests, range_ms, false).iter().map(|key| key.requests).sum()
    }
}

#[test]
fn a_peak_is_one_proxys_or_the_fleets_as_the_rule_counts() {
    let mut server = Server::new();
    let (mut a, mut b) = (server.proxy("a", "edge"), server.proxy("b", "edge"));
    for (on_a, on_b) in [(10, 30), (25, 25), (1, 1)] {
        server.after(SECOND).see(&mut a, [(7, on_a, 0)]);
        server.see(&mut b, [(7, on_b, 1)]);
    }
    let figures = |is_fleet| {
        let key = &server.top(KeyOrder::Requests, MINUTE, is_fleet)[0];
        (key.requests, key.refused, key.peak_second, key.peak_minute)
    };
    assert_eq!((figures(false), figures(true)), ((92, 3, 30, 92), (92, 3, 50, 92)));
}

#[test]
fn a_flood_of_new_keys_displaces_neither_the_heaviest_nor_the_most_refused() {
    let mut server = Server::new();
    let mut proxy = server.proxy("a", "edge");
    for second in 1..=70 {
        let flood = (0..300).map(|key| (second * 1_000 + key, 3, 0));
        server.after(SECOND).see(&mut proxy, flood.chain([(1, 50, 0), (2, 1, 1)]));
        server.save();
    }
    let heaviest = server.top(KeyOrder::Requests, 5 * MINUTE, false);
    assert!(heaviest.len() < 1_500, "{} keys are kept", heaviest.len());
    assert_eq!((&*heaviest[0].key.label, heaviest[0].requests), ("1", 3_500));
    let refused = server.top(KeyOrder::Refused, 5 * MINUTE, false);
    assert_eq!((refused.len(), &*refused[0].key.label, refused[0].refused), (1, "2", 70));
}

#[test]
fn keys_leave_a_range_as_time_passes() {
    let mut server = Server::new();
    server.see(&mut server.proxy("a", "edge"), [(1, 5, 0)]);
    server.after(30 * MINUTE).save();
    let found = [MINUTE, HOUR, DAY].map(|range| server.top(KeyOrder::Requests, range, false).len());
    assert_eq!(found, [0, 1, 1]);
    assert!(server.after(2 * DAY).top(KeyOrder::Requests, 30 * DAY, false).is_empty());
}

#[test]
fn every_range_counts_each_report_once_and_none_from_before_it() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut server = Server::new();
    let mut proxies = [server.proxy("a", "edge"), server.proxy("b", "inner")];
    let mut reported = Vec::new();
    while server.now_ms < START + 2 * DAY {
        let longest_pause = [SECOND, 20 * SECOND, 5 * MINUTE, HOUR][random.usize(..4)];
        server.after(random.u64(..longest_pause));
        server.see(&mut proxies[random.usize(..2)], [(random.u128(..3), 1, 0)]);
        reported.push(server.now_ms);
        match random.u8(..10) {
            0 => {
                server.ledger.close_keys(u64::MAX);
                server.save();
                server.crash_and_restart();
                proxies.iter_mut().for_each(|proxy| server.sync(proxy));
            }
            _ => server.save(),
        }
        for range_ms in [MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 6 * HOUR, DAY] {
            let since_ms = slots::start_of(range_ms, server.now_ms);
            assert!((range_ms * 5 / 6..=range_ms).contains(&(server.now_ms - since_ms)));
            let within = reported.iter().filter(|&&at_ms| at_ms >= since_ms).count();
            assert_eq!(server.requests_in(range_ms), within as u64, "{range_ms}");
        }
    }
}

#[test]
fn memory_holds_no_past_keys_and_the_database_a_day_of_them() {
    let mut server = Server::new();
    let mut proxy = server.proxy("a", "edge");
    let mut stored_after = |hours: u128| {
        for key in 0..hours * 3 {
            server.after(20 * MINUTE).see(&mut proxy, [(key, 1, 0)]);
            server.save();
        }
        assert_eq!(server.ledger.groups["edge"].rules["x"].keys.len(), 1);
        assert!(server.ledger.closed_keys.is_empty());
        let count = "SELECT count(*) FROM sketches";
        server.db.read(|db| db.query_row(count, [], |row| row.get::<_, u64>(0))).unwrap()
    };
    assert_eq!(stored_after(26), stored_after(10));
}

#[test]
fn a_minutes_peak_and_a_label_outlast_summing_up_and_a_crash() {
    let mut server = Server::new();
    let mut proxies = [server.proxy("a", "edge"), server.proxy("b", "inner")];
    for second in 0..90 {
        proxies.iter_mut().for_each(|proxy| server.see(proxy, [(7, 1 + second / 60, 0)]));
        server.after(SECOND).save();
    }
    let figures = |server: &Server| {
        let key = &server.top(KeyOrder::Peak, DAY, false)[0];
        (key.requests, key.peak_second, key.peak_minute)
    };
    assert_eq!(figures(&server), (240, 2, 120));
    server.after(7 * HOUR).sync(&mut proxies[0]);
    server.save();
    server.crash_and_restart();
    // A long slot does not say which minute each group's peak was in.
    assert_eq!(figures(&server), (240, 2, 60));
    let recent = server.ledger.recent_keys(&rule("x"), DAY, server.now_ms);
    let label = |key| server.db.read(|db| recent.label(db, Fingerprint(key))).unwrap();
    assert_eq!((label(7).as_deref(), label(8)), (Some("7"), None));
}

#[test]
fn keys_count_once_while_a_checkpoint_fails_and_while_it_is_being_stored() {
    let mut server = Server::new();
    server.see(&mut server.proxy("a", "edge"), [(1, 5, 0)]);
    server.after(2 * MINUTE);
    let _lost = server.ledger.checkpoint(false, server.now_ms);
    assert_eq!(server.requests_in(HOUR), 5);
    let whole = server.ledger.checkpoint(true, server.now_ms);
    server.db.write(|db| whole.store(db)).unwrap();
    assert_eq!(server.requests_in(HOUR), 5);
    server.ledger.confirm_checkpoint();
    assert_eq!(server.requests_in(HOUR), 5);
}
