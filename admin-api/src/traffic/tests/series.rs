use penstock_protocol::sync::{AdaptiveStatus, Signals};

use super::*;

#[test]
fn a_gap_is_null_and_a_quiet_rule_is_zero() {
    let mut server = Server::new();
    let mut first = server.proxy("a", "edge");
    server.after(SECOND).sync(first.allow("x", 4));
    server.after(SECOND).sync(first.allow("y", 9));
    let mut second = server.after(2 * SECOND).proxy("b", "inner");
    server.after(SECOND).sync(second.allow("x", 6));

    let chart = |filter| server.chart(&filter, 5 * SECOND, 5);
    assert_eq!(chart(Filter::default()), [Some(4), Some(9), None, None, Some(6)]);
    assert_eq!(chart(rule("x")), [Some(4), Some(0), None, None, Some(6)]);
    let edge = Filter { group: Some("edge".to_owned()), ..rule("x") };
    assert_eq!(chart(edge), [Some(4), Some(0), None, None, None]);
}

#[test]
fn reports_that_straddle_seconds_draw_a_flat_line() {
    let mut server = Server::new();
    let mut proxy = server.proxy("a", "edge");
    for pause_ms in [1_010, 30, 1_300, 990, 1_670] {
        server.after(pause_ms).sync(proxy.allow("x", pause_ms));
    }
    assert_eq!(server.chart(&rule("x"), 5 * SECOND, 5), [Some(1_000); 5]);
}

#[test]
fn what_a_crash_lost_is_spread_over_the_outage_even_for_a_rule_that_has_gone_quiet() {
    let mut server = Server::new();
    let mut proxy = server.proxy("a", "edge");
    server.after(SECOND).sync(proxy.allow("x", 1));
    server.save();
    server.after(SECOND).sync(proxy.allow("x", 30));
    server.crash_and_restart();
    server.after(2 * SECOND - 1).sync(&mut proxy);
    server.sync(&mut proxy);
    assert_eq!(server.chart(&rule("x"), 4 * SECOND, 4), [1, 10, 10, 10].map(Some));
}

#[test]
fn counts_from_the_time_of_another_database_make_no_spike() {
    let mut server = Server::new();
    let mut proxy = Proxy { run: Some(99), ..server.proxy("a", "edge") };
    server.after(SECOND).sync(proxy.allow("x", 1_000_000));
    server.sync(&mut proxy);
    server.after(SECOND).sync(proxy.allow("x", 5));
    assert_eq!(server.chart(&rule("x"), 2 * SECOND, 2), [Some(0), Some(5)]);
    assert_eq!(server.total("x"), 1_000_005);
}

#[test]
fn every_range_adds_up_exactly_after_a_restart() {
    let mut server = Server::new();
    let mut proxy = server.proxy("a", "edge");
    server.after(40 * SECOND).sync(proxy.allow("x", (1 << 53) - 1));
    server.save();
    server.crash_and_restart();
    server.after(10 * SECOND);
    for range_ms in [MINUTE, 15 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY] {
        let chart = server.chart(&rule("x"), range_ms, 360);
        assert!((60..=361).contains(&chart.len()), "{} steps for {range_ms}", chart.len());
        assert_eq!(chart.into_iter().flatten().sum::<u64>(), (1 << 53) - 1, "{range_ms}");
    }
    assert_eq!(server.chart(&rule("x"), HOUR, 3_600).len(), 3_600);
}

#[test]
fn the_last_step_says_how_much_of_it_has_passed() {
    let last_step = |range_ms, end_ms| {
        let window = Window::new(range_ms, end_ms, 360, START + 3 * HOUR + 7_500);
        (window.step_ms, window.last_step_ms)
    };
    assert_eq!(last_step(MINUTE, None), (SECOND, SECOND));
    assert_eq!(last_step(HOUR, None), (10 * SECOND, 5 * SECOND));
    assert_eq!(last_step(DAY, None), (5 * MINUTE, 7 * SECOND));
    // Seconds are not kept that long.
    assert_eq!(last_step(MINUTE, Some(START + HOUR + SECOND)), (MINUTE, MINUTE));
    assert_eq!(last_step(SECOND, Some(0)), (HOUR, HOUR));
}

#[test]
fn storage_levels_off_and_a_retired_group_leaves_only_its_totals() {
    let mut server = Server::new();
    let mut proxy = server.proxy("a", "edge");
    let mut stored_after = |days| {
        for _ in 0..days {
            server.after(DAY).sync(proxy.allow("x", 1_000));
            server.ledger.expire(server.now_ms, |_| true);
            server.save();
        }
        server.db.read(db::traffic::load).unwrap().chunks.len()
    };
    assert_eq!(stored_after(35), stored_after(10));

    server.after(35 * DAY);
    server.ledger.expire(server.now_ms, |_| true);
    server.save();
    let left = server.db.read(db::traffic::load).unwrap();
    assert_eq!((left.chunks.len(), left.totals.len(), left.proxies.len()), (0, 2, 0));
    assert_eq!((server.requests(), server.total("x")), (45_000, 45_000));
}

#[test]
fn activity_ranks_rules_and_remembers_the_last_match() {
    let mut server = Server::new();
    let mut proxy = server.proxy("a", "edge");
    server.after(SECOND).sync(proxy.allow("old", 1));
    server.after(MINUTE).sync(&mut proxy);
    server.after(2 * SECOND).sync(proxy.allow("calm", 2).allow("busy", 8));
    let window = Window::new(3 * SECOND, None, 3, server.now_ms + 2 * SECOND);
    let rules = server.ledger.activity(&Filter::default(), &window);
    let lines: Vec<_> = rules.iter().map(|rule| (&*rule.name, rule.matched.clone())).collect();
    assert_eq!(lines, [("busy", vec![0, 4, 4]), ("calm", vec![0, 1, 1]), ("old", vec![])]);
    assert_eq!(rules[2].last_match_ms, START + SECOND);
}

#[test]
fn an_adaptive_point_is_the_mean_of_the_readings_that_exist() {
    let mut server = Server::new();
    server.after(SECOND);
    for (boot, limit, cpu) in [("a", 100.0, Some(0.5)), ("b", 50.5, None)] {
        let signals = Signals { cpu, ..Signals::default() };
        let mut report = server.proxy(boot, "edge").report(server.now_ms);
        report
            .adaptive
            .insert("x".to_owned(), AdaptiveStatus { limit, signals, ..Default::default() });
        server.ledger.record(report, server.now_ms).unwrap();
    }
    let window = Window::new(SECOND, None, 1, server.now_ms + 2 * SECOND);
    let point = server.ledger.adaptive_series(&rule("x"), &window)[0].unwrap();
    assert_eq!((point.limit, point.signals.cpu, point.signals.memory), (75.25, Some(0.5), None));
}
