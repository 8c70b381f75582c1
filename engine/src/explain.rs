//! What the rules would do with a described request, worked out by the code that the filter runs.

use std::borrow::Cow;

use penstock_protocol::{
    Fingerprint,
    explain::{Explanation, Header, KeyExplanation, Probe, Reply, RuleExplanation},
    quota::{Answer, Quota, Step, Take, Verdict},
    rules::{HeaderStyle, Mode, Rule, RuleFile},
};

use crate::{
    algorithm::{Change, Frame, apply},
    key::{MAX_VALUES, NoKey},
    matcher::{Field, Test},
    policy::{CompiledRule, Demand, Policy},
    reply::{self, Cause, Refusal, Standing},
    request::{Request, Values},
};

/// Spends nothing. `policy` is the file, compiled for the probe's group. With the server's `secret`,
/// it also gives fingerprints and honours overrides by them.
pub fn explain(
    file: &RuleFile,
    policy: &Policy,
    probe: &Probe,
    secret: Option<Fingerprint>,
) -> Explanation {
    let request = policy.request(probe);
    let mut demands = Vec::new();
    policy.demands(&request, secret, |demand| demands.push(demand));

    let rules = file.rules.iter().map(|rule| {
        let found = policy.find(&rule.name);
        let own = found.map_or(&[][..], |(position, _)| {
            let from = demands.partition_point(|demand| demand.rule < position);
            let to = demands.partition_point(|demand| demand.rule <= position);
            demands.get(from..to).unwrap_or_default()
        });
        let mut explanation = RuleExplanation {
            name: rule.name.clone(),
            mode: rule.mode,
            ..RuleExplanation::default()
        };
        match found.map(|(_, compiled)| compiled) {
            None if rule.mode == Mode::Off => explanation.reason = "the rule is off".to_owned(),
            None => explanation.reason = format!("the rule is not for the group {:?}", probe.group),
            Some(compiled) if own.is_empty() => explanation.reason = why_not(compiled, &request),
            Some(compiled) => {
                explanation.applies = true;
                explanation.reason = remark(compiled, own);
                let counted = own.iter().filter(|demand| demand.fault.is_none());
                explanation.keys = counted.map(|demand| key(rule, demand, secret)).collect();
                let refused = own.iter().find_map(|demand| judge(compiled, demand, true));
                explanation.refusal = refused
                    .and_then(|refused| reply::refusal(file.settings.headers, &[refused]))
                    .map(shown);
            }
        }
        explanation
    });

    let enforced = demands.iter().filter_map(|demand| {
        Some((policy.rule(demand.rule).filter(|rule| !rule.is_shadow)?, demand))
    });
    let judged: Vec<_> = enforced.filter_map(|(rule, demand)| judge(rule, demand, false)).collect();
    Explanation {
        path: text(request.path().normal()).into_owned(),
        rules: rules.collect(),
        reply: first_reply(file.settings.headers, &judged),
    }
}

fn why_not(rule: &CompiledRule, request: &Request) -> String {
    let Some(test) = rule.when.failed_test(request) else {
        return match rule.exemption(request) {
            Some(position) => format!("unless[{position}] holds"),
            None => "a part of the key is missing, and on_missing_key is skip".to_owned(),
        };
    };
    let (field, sent): (String, Values) = match test {
        Test::Methods(_) => ("methods".to_owned(), [request.method().into()].into()),
        Test::Paths(_) => ("paths".to_owned(), [request.path().normal().into()].into()),
        Test::Hosts { .. } => ("hosts".to_owned(), [request.host().into()].into()),
        Test::Routes(_) => ("routes".to_owned(), [request.route().into()].into()),
        Test::Addresses(_) => (
            "ips".to_owned(),
            request.address().map(|ip| ip.to_string().into_bytes().into()).into_iter().collect(),
        ),
        Test::Value(test) => {
            let field = match &test.field {
                Field::Header(name) => format!("headers.{name}"),
                Field::Query(name) => format!("query.{name}"),
                Field::Claim(name) => format!("jwt.{name}"),
            };
            (field, test.field.values(request))
        }
    };
    let sent: Vec<String> = sent
        .iter()
        .filter(|value| !value.is_empty())
        .map(|value| format!("{:?}", text(value)))
        .collect();
    if sent.is_empty() {
        format!("match.{field} fails: the request has none")
    } else {
        format!("match.{field} does not include {}", sent.join(" or "))
    }
}

fn remark(rule: &CompiledRule, demands: &[Demand]) -> String {
    match demands.first().and_then(|demand| demand.fault) {
        Some(NoKey::TooManyValues) => format!("the key has more than {MAX_VALUES} values"),
        Some(NoKey::Missing(part)) => {
            let part = rule.key.get(part).map(ToString::to_string).unwrap_or_default();
            format!("the request has no {part}, and on_missing_key is deny")
        }
        None if demands.len() > 1 => "the key has several values, and each is charged".to_owned(),
        None => String::new(),
    }
}

fn key(rule: &Rule, demand: &Demand, secret: Option<Fingerprint>) -> KeyExplanation {
    let by_override = demand.limit.by_override;
    let limit = by_override
        .and_then(|position| rule.overrides.get(position))
        .map_or(rule.limit, |entry| entry.limit);
    KeyExplanation {
        label: demand.key.label(true),
        fingerprint: secret.map(|secret| demand.hash.seal(secret)),
        limit: limit.to_string(),
        by_override,
        cost: demand.cost,
    }
}

/// Where a demand stands with a bucket that is unused, or `used_up`. None: it is unlimited.
fn judge<'a>(
    rule: &'a CompiledRule,
    demand: &Demand,
    used_up: bool,
) -> Option<(Cause, Standing<'a>)> {
    if let Some(fault) = demand.fault {
        let answer = Answer { verdict: Verdict::Never, ..Answer::default() };
        return Some((Cause::NoKey(fault), Standing { rule, quota: None, answer }));
    }
    let quota = &rule.tier(demand.limit)?.quota;
    Some((
        Cause::Limit,
        Standing { rule, quota: Some(quota), answer: answer(quota, demand.cost, used_up) },
    ))
}

/// At the start of a window, so that the figures do not depend on when the question is asked.
fn answer(quota: &Quota, cost: u64, used_up: bool) -> Answer {
    let frame =
        Frame { now: 0, end: quota.period, length: quota.period, next_length: quota.period };
    let take =
        |bucket, cost| apply(bucket, quota, &frame, Step::Take(Take { cost, ..Take::default() }));
    let bucket = match take(None, quota.capacity).change {
        Change::Store(bucket) if used_up => Some(bucket),
        _ => None,
    };
    take(bucket, cost).answer
}

fn first_reply(style: HeaderStyle, judged: &[(Cause, Standing)]) -> Reply {
    let refused: Vec<_> = judged
        .iter()
        .filter(|(_, standing)| standing.answer.verdict != Verdict::Granted)
        .copied()
        .collect();
    reply::refusal(style, &refused).map(shown).unwrap_or_else(|| {
        let standings: Vec<Standing> = judged.iter().map(|(_, standing)| *standing).collect();
        let mut headers = Vec::new();
        reply::quota_headers(style, &standings, |name, value, _| {
            headers.push(header((name.as_bytes(), value)))
        });
        Reply { status: 200, headers, body: String::new() }
    })
}

fn shown(refusal: Refusal) -> Reply {
    Reply {
        status: refusal.status,
        headers: refusal.headers.iter().map(header).collect(),
        body: text(&refusal.body).into_owned(),
    }
}

fn header((name, value): (&[u8], &[u8])) -> Header {
    Header { name: text(name).into_owned(), value: text(value).into_owned() }
}

fn text(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}
