//! The longer account of a rule that the editor shows.

use penstock_protocol::rules::{
    Algorithm, CalendarPeriod, Cost, CostSource, KeyPart, Limit, Mode, OnMissingKey, OnOutage,
    Period, Rule, Scope, Span,
};

use super::{any_of, client, counted, describe_limit, grouped, period_words, span_words};

/// What the rule will do, a sentence or two for each aspect. `proxies` is how many apply it.
pub fn describe_fully(rule: &Rule, proxies: Option<u32>) -> Vec<String> {
    let blocks = rule.limit.count() == Some(0);
    let unless_blocking = |sentence: Option<String>| sentence.filter(|_| !blocks);
    let sentences = [
        mode(rule),
        algorithm(rule),
        unless_blocking(Some(scope(rule, proxies))),
        unless_blocking(key(rule)),
        unless_blocking(cost(rule)),
        rule.count.as_ref().map(|count| {
            format!("Only responses with status {} count.", any_of(count.status.iter()))
        }),
        unless_blocking(Some(refusal(rule))),
        (!rule.overrides.is_empty()).then(|| {
            let overrides = counted(rule.overrides.len() as u64, "override");
            format!("Some requests get another limit, from {overrides}.")
        }),
        rule.adaptive.as_ref().map(|adaptive| {
            let floor =
                adaptive.min.map(|min| format!(", to no less than {}", describe_limit(min)));
            let floor = floor.unwrap_or_default();
            format!("While the upstream struggles the limit drops{floor}, and then it recovers.")
        }),
    ];
    sentences.into_iter().flatten().collect()
}

fn mode(rule: &Rule) -> Option<String> {
    match rule.mode {
        Mode::Enforce => None,
        Mode::Shadow => Some("In shadow mode it only reports what it would refuse.".to_owned()),
        Mode::Off => Some("It is switched off, so it counts and refuses nothing.".to_owned()),
    }
}

fn algorithm(rule: &Rule) -> Option<String> {
    let count = rule.limit.count()?;
    let amount = grouped(count);
    let Some(period) = rule.limit.period().filter(|_| count > 0) else {
        return Some(match count {
            0 => "Every matching request is refused.".to_owned(),
            _ => format!("At most {} can be in flight at once.", counted(count, "request")),
        });
    };
    let (rate, length) = (describe_limit(rule.limit), period_words(period));
    Some(match (rule.effective_algorithm(), period) {
        (Algorithm::TokenBucket, _) => {
            let burst = rule.burst.unwrap_or(count);
            format!(
                "A burst of {} passes at once, and refills at {rate}. After a quiet spell, up to {} \
                 can pass in the first {length}.",
                grouped(burst),
                grouped(burst.saturating_add(count).saturating_sub(1))
            )
        }
        (Algorithm::LeakyBucket, _) => format!("Requests are released evenly, at {rate}."),
        (Algorithm::FixedWindow, Period::Calendar(calendar)) => {
            let day = match calendar {
                CalendarPeriod::Day => "every day",
                CalendarPeriod::Week => "on Monday",
                CalendarPeriod::Month => "on the first of the month",
            };
            let zone = rule.timezone.as_deref().unwrap_or("UTC");
            format!("The count starts again at midnight ({zone}) {day}.")
        }
        (Algorithm::FixedWindow, _) => format!(
            "The count starts again every {length} by the clock, so up to {} can pass around that \
             moment.",
            grouped(count.saturating_mul(2))
        ),
        (Algorithm::SlidingWindow, _) => {
            format!("About {amount} can pass in any {length}, estimated from two counters.")
        }
        (Algorithm::SlidingLog, _) => format!("At most {amount} can pass in any {length}."),
        (Algorithm::Concurrency, _) => return None,
    })
}

fn scope(rule: &Rule, proxies: Option<u32>) -> String {
    if rule.effective_scope() == Scope::Fleet {
        let outage = match rule.on_outage.unwrap_or_default() {
            OnOutage::Share => "each enforces its share",
            OnOutage::Allow => "requests pass",
            OnOutage::Deny => "requests are refused",
        };
        return format!("All proxies share one count. If the quota service fails, {outage}.");
    }
    let Some(proxies @ 2..) = proxies else {
        return "Each proxy counts alone, so every further proxy adds as much again.".to_owned();
    };
    let count = rule.limit.count().unwrap_or(0).saturating_mul(proxies.into());
    let total =
        rule.limit.period().map_or(Limit::Count(count), |period| Limit::Rate { count, period });
    let (proxies, total) = (grouped(proxies.into()), describe_limit(total));
    format!("Each proxy counts alone, so {proxies} proxies together allow up to {total}.")
}

fn key(rule: &Rule) -> Option<String> {
    if rule.key.is_empty() {
        return Some("All matching requests share the limit.".to_owned());
    }
    let can_be_missing = |part: &KeyPart| {
        !matches!(part, KeyPart::Ip | KeyPart::Path | KeyPart::Method | KeyPart::Host)
    };
    let fate = match rule.on_missing_key {
        OnMissingKey::Ip => "are counted by IP",
        OnMissingKey::Shared => "share one count",
        OnMissingKey::Skip => "are not limited",
        OnMissingKey::Deny => "are refused",
    };
    let sentence = format!("Requests without the {} {fate}.", client(rule));
    rule.key.iter().any(can_be_missing).then_some(sentence)
}

fn cost(rule: &Rule) -> Option<String> {
    Some(match &rule.cost {
        Cost::Fixed(1) => return None,
        Cost::Fixed(cost) => format!("Each request costs {}.", grouped(*cost)),
        Cost::Read { from: CostSource::Header(name), default } => {
            format!("A request costs what its {name} header says, or else {}.", grouped(*default))
        }
        Cost::Read { from, default } => format!(
            "A request is charged {} up front, and then what {} in its response says.",
            grouped(*default),
            from.name()
        ),
    })
}

fn refusal(rule: &Rule) -> String {
    let status = rule.response.as_ref().and_then(|response| response.status).unwrap_or(429);
    let mut sentence = match rule.effective_max_delay() {
        Span::ZERO => format!("A request over the limit gets {status}"),
        delay => format!(
            "A request over the limit waits up to {} for its turn, or else gets {status}",
            span_words(delay)
        ),
    };
    if let Some(ban) = rule.ban {
        let whom = if rule.key.is_empty() { "everyone" } else { "its client" };
        sentence += &format!(", and {whom} stays refused for {}", span_words(ban));
    }
    sentence + "."
}
