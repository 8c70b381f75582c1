use super::*;
use crate::traffic::{
    account::MAX_SERIES,
    ledger::{MAX_GROUPS, MAX_PROXIES, STALE_MS},
};

#[test]
fn nothing_is_lost_or_counted_twice_through_crashes_and_lost_replies() {
    for seed in 0..10 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut server = Server::new();
        let mut proxies = [server.proxy("a", "edge"), server.proxy("b", "inner")];
        for _ in 0..200 {
            let proxy = &mut proxies[random.usize(..2)];
            proxy.allow(["x", "y", "z"][random.usize(..3)], random.u64(..1_000));
            server.after(random.u64(..3_000));
            match random.u8(..20) {
                0 => server.crash_and_restart(),
                1 => server.save(),
                2..6 => server.hear(proxy),
                _ => server.sync(proxy),
            }
        }
        for proxy in &mut proxies {
            server.sync(proxy);
            server.sync(proxy);
        }
        let sent = |rule| proxies.iter().map(|proxy| proxy.decisions[rule].allowed).sum::<u64>();
        assert_eq!(["x", "y", "z"].map(|r| server.total(r)), ["x", "y", "z"].map(sent), "{seed}");
        assert_eq!(server.requests(), sent("x") + sent("y") + sent("z"), "seed {seed}");
    }
}

#[test]
fn a_report_that_was_overtaken_counts_for_nothing() {
    let mut server = Server::new();
    let mut proxy = server.proxy("a", "edge");
    let early = proxy.allow("x", 5).report(START);
    server.after(SECOND).sync(proxy.allow("x", 5));
    server.ledger.record(early, server.now_ms).unwrap();
    assert_eq!((server.total("x"), server.requests()), (10, 10));
}

#[test]
fn a_count_that_falls_has_restarted() {
    let mut server = Server::new();
    let mut proxy = server.proxy("a", "edge");
    server.after(SECOND).sync(proxy.allow("x", 50));
    proxy.decisions.clear();
    server.after(SECOND).sync(proxy.allow("x", 3));
    assert_eq!(server.total("x"), 53);
}

#[test]
fn a_checkpoint_that_failed_is_made_up_by_a_whole_one() {
    let mut server = Server::new();
    let mut proxy = server.proxy("a", "edge");
    server.after(SECOND).sync(proxy.allow("x", 7));
    let _lost = server.ledger.checkpoint(false, server.now_ms);
    let whole = server.ledger.checkpoint(true, server.now_ms);
    server.db.write(|db| whole.store(db)).unwrap();
    server.crash_and_restart();
    assert_eq!((server.total("x"), server.chart(&rule("x"), SECOND, 1)), (7, vec![Some(7)]));
}

#[test]
fn a_silent_proxy_goes_stale_then_unlisted_and_is_never_recounted() {
    let mut server = Server::new();
    let mut proxy = server.proxy("a", "edge");
    server.after(SECOND).sync(proxy.allow("x", 100));
    let mut states = Vec::new();
    for pause_ms in [4 * SECOND, SECOND, 5 * MINUTE] {
        server.after(pause_ms);
        let health = server.ledger.health(None, server.now_ms);
        states.push((health.live, health.stale));
    }
    assert_eq!(states, [(1, 0), (0, 1), (0, 0)]);

    server.after(DAY).sync(proxy.allow("x", 1));
    assert_eq!(server.total("x"), 101);

    server.after(8 * DAY);
    server.ledger.expire(server.now_ms, |_| true);
    assert!(server.ledger.proxies.is_empty());
    // With its baselines gone, the first reading after its return can only become the new one.
    server.sync(proxy.allow("x", 50));
    server.after(SECOND).sync(proxy.allow("x", 2));
    assert_eq!((server.total("x"), server.requests()), (103, 103));
}

#[test]
fn the_key_budget_falls_as_the_fleet_grows_and_a_restart_does_not_shrink_the_fleet() {
    let mut server = Server::new();
    let mut proxies: Vec<_> = (0..1_000).map(|n| server.proxy(&n.to_string(), "edge")).collect();
    let receipt = |server: &mut Server, proxy: &mut Proxy| {
        server.ledger.record(proxy.report(server.now_ms), server.now_ms).unwrap()
    };
    assert_eq!(receipt(&mut server, &mut proxies[0]), Receipt { proxies: 1, key_budget: 1_000 });
    proxies.iter_mut().for_each(|proxy| server.sync(proxy));
    server.save();
    server.crash_and_restart();
    assert_eq!(receipt(&mut server, &mut proxies[0]), Receipt { proxies: 1_000, key_budget: 30 });

    server.after(10 * SECOND);
    server.ledger.count_live(server.now_ms);
    assert_eq!(receipt(&mut server, &mut proxies[0]).proxies, 1);
}

#[test]
fn groups_are_bounded() {
    let mut server = Server::new();
    for group in 0..MAX_GROUPS {
        server.sync(&mut server.proxy("a", &group.to_string()));
    }
    let report = server.proxy("a", "more").report(START);
    assert_eq!(server.ledger.record(report, START), Err(Full::Groups));
}

#[test]
fn proxies_are_bounded_and_silent_ones_make_way() {
    let mut server = Server::new();
    for boot in 0..MAX_PROXIES {
        server.sync(&mut server.proxy(&boot.to_string(), "edge"));
    }
    let report = server.proxy("more", "edge").report(START);
    assert_eq!(server.ledger.record(report.clone(), START), Err(Full::Proxies));
    assert!(server.ledger.record(report, START + STALE_MS).is_ok());
}

#[test]
fn rules_past_the_bound_go_uncounted_and_their_requests_do_not() {
    let mut server = Server::new();
    let mut proxy = server.proxy("a", "edge");
    for rule in 0..MAX_SERIES {
        proxy.allow(&rule.to_string(), 1);
    }
    server.after(SECOND).sync(&mut proxy);
    server.after(SECOND).sync(proxy.allow("0", 1).allow("more", 1));
    assert_eq!((server.total("0"), server.total("more")), (2, 0));
    assert_eq!(server.requests(), MAX_SERIES as u64 + 2);
}

#[test]
fn counting_goes_on_after_the_clock_steps_back_past_the_start() {
    let mut server = Server::new();
    let mut proxy = server.proxy("a", "edge");
    server.sync(&mut proxy);
    server.now_ms -= HOUR;
    proxy.answered_ms = server.now_ms;
    for _ in 0..5 {
        server.after(SECOND).sync(proxy.allow("x", 2));
    }
    assert_eq!(server.total("x"), 10);
    assert_eq!(server.ledger.key_slot(server.now_ms), server.ledger.key_slot(server.now_ms + 1));
}
