//! Rules in plain words.

mod details;

pub use details::describe_fully;
use penstock_protocol::rules::{KeyPart, Limit, Match, Period, Rule, Span, ValuePattern};

/// The most entries of one list that a sentence spells out.
const LISTED: usize = 3;

/// One line, such as "5 per minute per IP on POST /login".
pub fn describe(rule: &Rule) -> String {
    let mut sentence = describe_limit(rule.limit);
    if rule.limit.count() == Some(0) {
        sentence = "Blocks all requests".to_owned();
    } else if rule.key.is_empty() {
        sentence += " in total";
    } else {
        sentence += &format!(" per {}", client(rule));
    }
    if !rule.when.is_empty() {
        sentence += &format!(" {}", describe_match(&rule.when));
    }
    if !rule.unless.is_empty() {
        sentence += &format!(", except {}", any_of(rule.unless.iter().map(describe_match)));
    }
    sentence
}

/// Such as "1,000 per hour" or "20 at once".
pub fn describe_limit(limit: Limit) -> String {
    match limit {
        Limit::Rate { count, period } => format!("{} per {}", grouped(count), period_words(period)),
        Limit::Count(0) => "blocked".to_owned(),
        Limit::Count(count) => format!("{} at once", grouped(count)),
        Limit::Unlimited => "unlimited".to_owned(),
    }
}

/// Such as "on POST /login from 10.0.0.0/8". Empty for a condition that always holds.
pub fn describe_match(when: &Match) -> String {
    let target = [any_of(when.methods.iter()), any_of(when.paths.iter())].join(" ");
    let values = [("header", &when.headers), ("query", &when.query), ("claim", &when.jwt)];
    let values = values.into_iter().flat_map(|(kind, by_name)| {
        by_name.iter().map(move |(name, patterns)| match patterns.as_slice() {
            [ValuePattern::Any] => format!("{kind} {name}"),
            _ => format!("{kind} {name} = {}", any_of(patterns.iter().map(pattern_words))),
        })
    });
    let phrases = [
        ("on", target.trim().to_owned()),
        ("at", any_of(when.hosts.iter())),
        ("via route", any_of(when.routes.iter())),
        ("from", any_of(when.ips.iter())),
        ("with", values.collect::<Vec<_>>().join(" and ")),
    ];
    let phrases = phrases.iter().filter(|(_, words)| !words.is_empty());
    phrases.map(|(lead, words)| format!("{lead} {words}")).collect::<Vec<_>>().join(" ")
}

/// What the rule counts by, such as "IP and path".
fn client(rule: &Rule) -> String {
    let words = rule.key.iter().map(|part| match part {
        KeyPart::Ip => "IP".to_owned(),
        KeyPart::Header(name) => format!("{name} header"),
        KeyPart::Query(name) => format!("{name} parameter"),
        KeyPart::Cookie(name) => format!("{name} cookie"),
        KeyPart::Jwt(name) => format!("{name} claim"),
        KeyPart::Peer => "client certificate".to_owned(),
        KeyPart::Path | KeyPart::Method | KeyPart::Host | KeyPart::Route => part.to_string(),
    });
    words.collect::<Vec<_>>().join(" and ")
}

fn pattern_words(pattern: &ValuePattern) -> String {
    match pattern {
        ValuePattern::Any => "anything".to_owned(),
        ValuePattern::Exact(value) => value.clone(),
        ValuePattern::Regex(regex) => format!("/{regex}/"),
    }
}

/// "a", "a or b", "a, b or c", "a, b or 7 more".
fn any_of(entries: impl ExactSizeIterator<Item: ToString>) -> String {
    let total = entries.len();
    let shown = if total > LISTED { LISTED - 1 } else { total };
    let mut words: Vec<_> = entries.take(shown).map(|entry| entry.to_string()).collect();
    if total > shown {
        words.push(format!("{} more", grouped((total - shown) as u64)));
    }
    match words.split_last() {
        Some((last, others @ [_, ..])) => format!("{} or {last}", others.join(", ")),
        _ => words.concat(),
    }
}

fn period_words(period: Period) -> String {
    let Period::Every(span) = period else { return period.to_string() };
    let words = span_words(span);
    words.trim_prefix("1 ").to_owned()
}

fn span_words(span: Span) -> String {
    let (amount, _, unit) = span.in_largest_unit();
    counted(amount, unit)
}

fn counted(amount: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(amount), if amount == 1 { "" } else { "s" })
}

/// With commas between thousands.
fn grouped(number: u64) -> String {
    match number {
        0..1_000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1_000), number % 1_000),
    }
}
