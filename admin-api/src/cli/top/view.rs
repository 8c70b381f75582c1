//! A snapshot as text.

use anstyle::Style;
use penstock_protocol::{
    api::{KeyActivity, RuleActivity, Series},
    sync::Counts,
};

use super::{Selection, Snapshot, Sort};
use crate::cli::{
    clock::length,
    status::problems,
    table::Table,
    terminal::{FAINT, STRONG, Safe, WARNING, counted, styled},
};

/// With a `height`, the two tables share that many lines with the rest.
pub fn render(snapshot: &Snapshot, selection: &Selection, height: Option<usize>) -> String {
    let Snapshot { server, totals, activity, top } = snapshot;
    let proxies = counted(server.fleet.live, "proxy", "proxies");
    let mut lines = vec![format!(
        "{}  {}",
        styled(STRONG, rates(totals)),
        styled(FAINT, format!("{proxies}, revision {}", server.revision.number))
    )];
    lines.extend(problems(server).iter().take(3).map(|problem| styled(WARNING, Safe(problem))));

    // Each table has a blank line, a title and headings.
    let room = height.map_or(usize::MAX, |height| height.saturating_sub(lines.len() + 6));
    let (rule_rows, key_rows) = share(room, activity.rules.len(), top.keys.len());
    let order = match selection.sort {
        Sort::Requests => "requests",
        Sort::Refused => "refusals",
        Sort::Peak => "peak rate",
    };
    let since = |start_ms| length(server.now_ms.saturating_sub(start_ms));
    lines.push(styled(FAINT, format!("\nRules, last {}", selection.last)));
    lines.push(rules_table(&activity.rules[..rule_rows]));
    lines.push(styled(FAINT, format!("\nKeys by {order}, last {}", since(top.since_ms))));
    lines.push(keys_table(&top.keys[..key_rows]));
    lines.join("\n")
}

/// Rules get a third of the rows, and whatever the keys leave. A table without rows would claim
/// that there was no traffic, so each keeps one.
fn share(room: usize, rules: usize, keys: usize) -> (usize, usize) {
    let rule_rows = rules.min((room / 3).max(room.saturating_sub(keys)).max(1));
    (rule_rows, keys.min(room.saturating_sub(rule_rows).max(1)))
}

fn rates(series: &Series<Counts>) -> String {
    let (mut sum, mut covered_ms) = (Counts::default(), 0);
    for (index, point) in series.points.iter().enumerate() {
        let Some(counts) = point else { continue };
        sum += *counts;
        let is_last = index + 1 == series.points.len();
        covered_ms += if is_last { series.last_step_ms } else { series.step_ms };
    }
    if covered_ms == 0 {
        return "No recent reports".to_owned();
    }
    let [allowed, denied, would_deny] =
        [sum.passed(), sum.denied, sum.shadow_denied].map(|count| {
            let rate = count as f64 * 1_000.0 / covered_ms as f64;
            format!("{rate:.*}/s", usize::from(count > 0 && rate < 10.0))
        });
    format!("Allowed {allowed}  Denied {denied}  Would deny {would_deny}")
}

fn rules_table(rules: &[RuleActivity]) -> String {
    let mut table =
        Table::new(&["RULE", ">ALLOWED", ">DELAYED", ">DENIED", ">WOULD DENY", "TREND"]);
    for RuleActivity { name, counts, matched, .. } in rules {
        let [allowed, delayed, denied, would_deny] =
            [counts.allowed, counts.delayed, counts.denied, counts.shadow_denied]
                .map(|n| n.to_string());
        let cells = [name, &allowed, &delayed, &denied, &would_deny, &sparkline(matched)];
        table.styled_row(highlight(counts.denied), &cells.map(String::as_str));
    }
    table.render_or("No rule has matched a request.")
}

fn keys_table(keys: &[KeyActivity]) -> String {
    // A key that is shown in full can be typed, and needs no fingerprint.
    let hidden = |key: &KeyActivity| key.key.label.is_empty() || key.key.label.contains('…');
    let last = if keys.iter().any(hidden) { "FINGERPRINT" } else { "" };
    let mut table = Table::new(&["RULE", "KEY", ">REQUESTS", ">REFUSED", ">PEAK/S", last]);
    for activity in keys {
        let KeyActivity { key, requests, refused, peak_second, banned_until_ms, .. } = activity;
        let label = format!("{}{}", key.label, banned_until_ms.map_or("", |_| " (banned)"));
        let [requests, refused, peak] = [requests, refused, peak_second].map(u64::to_string);
        let fingerprint =
            if hidden(activity) { key.fingerprint.to_string() } else { String::new() };
        let cells = [&key.rule, &label, &requests, &refused, &peak, &fingerprint];
        table.styled_row(highlight(activity.refused), &cells.map(String::as_str));
    }
    table.render_or("No keys.")
}

fn highlight(refused: u64) -> Style {
    if refused > 0 { WARNING } else { Style::new() }
}

fn sparkline(counts: &[u64]) -> String {
    const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let most = counts.iter().copied().max().unwrap_or(0).max(1);
    counts.iter().map(|&count| BARS[(count as f64 / most as f64 * 8.0).ceil() as usize]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_leave_out_gaps_and_weigh_an_unfinished_step() {
        let counts = |allowed, denied| Some(Counts { allowed, denied, ..Counts::default() });
        let points = vec![counts(100, 2), None, counts(50, 1)];
        let series = Series { step_ms: 1_000, last_step_ms: 500, points, ..Series::default() };
        assert_eq!(rates(&series), "Allowed 100/s  Denied 2.0/s  Would deny 0/s");
    }

    #[test]
    fn tables_share_the_screen_and_neither_vanishes() {
        assert_eq!(
            [share(15, 20, 20), share(15, 2, 20), share(15, 20, 3)],
            [(5, 10), (2, 13), (12, 3)]
        );
        assert_eq!([share(0, 20, 20), share(usize::MAX, 20, 0)], [(1, 1), (20, 0)]);
    }

    #[test]
    fn one_request_shows_beside_a_flood() {
        assert_eq!(sparkline(&[0, 1, u64::MAX / 2, u64::MAX]), " ▁▄█");
    }
}
