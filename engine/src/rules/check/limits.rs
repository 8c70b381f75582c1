//! The limit, and the fields whose sense depends on the algorithm.

use jiff::tz::TimeZone;
use penstock_protocol::rules::{
    Algorithm, Cost, CostSource, Limit, MAX_COUNT, Period, Rule, Span, quoted,
};

use super::{Report, http};

const MAX_LOG: u64 = 1_000;
const MAX_DELAY: Span = Span::from_secs(5 * 60);
const MILLISECOND: Span = Span::from_millis(1);
const LEAP_YEAR: Span = Span::from_secs(366 * 86_400);

pub(super) fn check(report: &mut Report, rule: &Rule) {
    if rule.limit == Limit::Unlimited {
        note!(report, "limit", "`unlimited` is for overrides: to lift a rule, use `mode: off`");
    } else {
        limit(report, rule, rule.limit, rule.burst);
    }
    report.span_within("max_delay", rule.max_delay, [Span::ZERO, MAX_DELAY]);
    report.span_within("ban", rule.ban, [MILLISECOND, LEAP_YEAR]);
    calendar(report, rule);
    cost(report, rule);
    if let Some(count) = &rule.count {
        if rule.effective_algorithm() == Algorithm::Concurrency {
            note!(report, "count", "`concurrency` frees a slot on any response: remove `count`");
        } else if count.status.is_empty() {
            note!(report, "count.status", "is empty: list the statuses that count, such as `401`");
        }
        report.each(&"count.status", &count.status, |report, status| {
            if status.first < 100 || status.last > 599 || status.first > status.last {
                note!(report, "", "must lie within 100 to 599");
            }
        });
    }
}

/// The `limit` and `burst` of a rule, or of one of its overrides.
pub(super) fn limit(report: &mut Report, rule: &Rule, limit: Limit, burst: Option<u64>) {
    let algorithm = rule.effective_algorithm();
    let count = limit.count().unwrap_or(0);
    match (limit, algorithm) {
        _ if count > MAX_COUNT => note!(report, "limit", "the count must be at most {MAX_COUNT}"),
        (Limit::Rate { .. }, Algorithm::Concurrency) => {
            note!(
                report,
                "limit",
                "`concurrency` counts requests in flight: write `{count}` alone"
            );
        }
        (Limit::Count(1..), _) if algorithm != Algorithm::Concurrency => note!(
            report,
            "limit",
            "has no period: write `{count}/s` or `{count}/min`, or add `algorithm: concurrency`"
        ),
        (_, Algorithm::SlidingLog) if count > MAX_LOG => note!(
            report,
            "limit",
            "`sliding_log` holds at most {MAX_LOG}: lower the count, or use `sliding_window`"
        ),
        (Limit::Rate { period: Period::Every(span), .. }, _)
            if !(MILLISECOND..=LEAP_YEAR).contains(&span) =>
        {
            note!(report, "limit", "the period must be from {MILLISECOND} to {LEAP_YEAR}");
        }
        _ => {}
    }

    match burst {
        Some(_) if algorithm != Algorithm::TokenBucket => note!(
            report,
            "burst",
            "`{algorithm}` has no burst: remove it, or use `algorithm: token_bucket`"
        ),
        Some(_) if count == 0 => note!(report, "burst", "`{limit}` has no burst: remove it"),
        Some(0) => note!(report, "burst", "must be at least 1; to block, use `limit: 0`"),
        Some(burst) if burst > MAX_COUNT => note!(report, "burst", "must be at most {MAX_COUNT}"),
        Some(burst) if refills_too_slowly(limit, burst) => {
            note!(report, "burst", "would take over ten years to refill at {limit}: lower it");
        }
        _ if count == 0 => {}
        _ => {
            let (Cost::Fixed(cost) | Cost::Read { default: cost, .. }) = rule.cost;
            let capacity = burst.unwrap_or(count);
            if cost > capacity && algorithm != Algorithm::LeakyBucket {
                let field = if burst.is_some() { "burst" } else { "limit" };
                note!(report, field, "a cost of {cost} never fits in {capacity}: raise this");
            }
        }
    }
}

fn refills_too_slowly(limit: Limit, burst: u64) -> bool {
    let Limit::Rate { count, period } = limit else { return false };
    let refill = u128::from(burst) * u128::from(period.nominal().as_micros());
    refill > u128::from(count) * u128::from(LEAP_YEAR.as_micros() * 10)
}

fn calendar(report: &mut Report, rule: &Rule) {
    let mut limits = rule.overrides.iter().map(|one| one.limit).chain([rule.limit]);
    let period =
        limits.find_map(|limit| limit.period().filter(|p| matches!(p, Period::Calendar(_))));
    if let Some(period) = period.filter(|_| rule.scope.is_none()) {
        note!(
            report,
            "scope",
            "a limit per {period} must state its scope: add `scope: fleet` for one lasting count, \
             or `scope: proxy` for a count in each Envoy that is lost when it restarts"
        );
    }
    let Some(zone) = &rule.timezone else { return };
    if period.is_none() || rule.effective_algorithm() != Algorithm::FixedWindow {
        note!(report, "timezone", "is for a `fixed_window` per day, week or month: remove it");
    } else if TimeZone::get(zone).map_or(true, |zone| zone.is_unknown()) {
        note!(
            report,
            "timezone",
            "{} is not a time zone: use an IANA name, such as `Europe/Berlin` or `UTC`",
            quoted(zone)
        );
    }
}

fn cost(report: &mut Report, rule: &Rule) {
    let algorithm = rule.effective_algorithm();
    match &rule.cost {
        Cost::Fixed(1) => {}
        Cost::Fixed(0) => note!(report, "cost", "must be at least 1; or use `mode: off`"),
        _ if algorithm == Algorithm::LeakyBucket => note!(
            report,
            "cost",
            "`leaky_bucket` releases one at a time: use `token_bucket` with `max_delay`"
        ),
        Cost::Fixed(cost) | Cost::Read { default: cost, .. } if *cost > MAX_COUNT => {
            note!(report, "cost", "must be at most {MAX_COUNT}");
        }
        Cost::Fixed(_) => {}
        Cost::Read { from: CostSource::Header(name), default } => {
            http::request_header(report, &"cost.from", name);
            if *default == 0 {
                note!(report, "cost.default", "must be at least 1, or a client could pay nothing");
            }
        }
        Cost::Read { .. } if algorithm == Algorithm::Concurrency => note!(
            report,
            "cost.from",
            "`concurrency` takes its slots before the response: use `header:NAME` or a number"
        ),
        Cost::Read { from, .. } => _ = http::header_name(report, &"cost.from", from.name()),
    }
}
