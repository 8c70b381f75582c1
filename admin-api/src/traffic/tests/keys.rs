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
        let report = Report { keys, keys_span_ms: SECOND, ..proxy.report(self.now_ms) };
        self.ledger.record(report, self.now_ms).unwrap();
    }

    fn top(&self, order: KeyOrder, range_ms: u64, is_fleet: bool) -> Vec<KeyActivity> {
        let (ranking, time) = ((order, usize::MAX), (range_ms, self.now_ms));
        self.ledger.top_keys(&Filter::default(), ranking, time, |_| is_fleet).keys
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
    server.after(30 * MINUTE);
    let found = [MINUTE, HOUR, DAY].map(|range| server.top(KeyOrder::Requests, range, false).len());
    assert_eq!(found, [0, 1, 1]);
    assert!(server.after(2 * DAY).top(KeyOrder::Requests, 30 * DAY, false).is_empty());
}
