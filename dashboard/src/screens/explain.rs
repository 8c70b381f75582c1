//! What the rules would do with a described request. Nothing is spent.

use std::sync::LazyLock;

use leptos::prelude::*;
use penstock_engine::rules::describe_limit;
use penstock_protocol::{
    api::Failure,
    explain::{Explanation, KeyExplanation, Reply, RuleExplanation},
    rules::Problem,
};

use super::shared::*;
use crate::{
    app::{
        api::{self, Answer},
        app,
        poll::{Pace, repeat},
    },
    kit::*,
    model::{
        format::{counted, exact},
        probe::{self, Typed},
        route::Screen,
    },
};

const METHODS: [&str; 7] = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];

/// Kept here and not in the address, since headers may hold secrets.
static TYPED: LazyLock<ArcRwSignal<Typed>> = LazyLock::new(ArcRwSignal::default);

pub fn screen() -> AnyView {
    let probe = memo(|| probe::read(&TYPED.read()));
    let outcome = RwSignal::new(None::<Result<Explanation, Failure>>);
    let call = move || probe.read().as_ref().ok().map(|probe| api::post("/explain", probe));
    let store = move |answer: Result<Answer, Failure>| match answer {
        Err(silence @ Failure { status: 0, .. }) => Err(silence),
        answer => {
            outcome.set(Some(answer.and_then(|answer| answer.read())));
            Ok(())
        }
    };
    repeat(Pace::OnChange, Box::new(call), Box::new(store));
    let request = live(move || request(probe.read().as_ref().err()));
    let result = live(move || match &*outcome.read() {
        None => loading(),
        Some(Ok(explanation)) => explained(explanation),
        Some(Err(failure)) => notice(Level::Error, "", &failure.detail, Vec::new()),
    });
    let body = div("explain", [card("Request", Vec::new(), request), div("stack", [result])]);
    page(vec![title("Explain")], Vec::new(), vec![body])
}

fn request(problem: Option<&Problem>) -> AnyView {
    let typed = TYPED.read();
    let field = |label, field: &'static str, placeholder| {
        let error =
            problem.filter(|problem| problem.path == field).map(|problem| &*problem.message);
        let write = move |text| _ = TYPED.write().insert(field, text);
        input(label, typed.get(field).map_or("", String::as_str), write)
            .placeholder(placeholder)
            .error(error)
    };
    let line = [
        field("Method", "method", "").select(&METHODS.map(|method| (method, method))),
        field("URL or path", "url", "e.g. api.example.com/login").line(),
    ];
    div(
        "padded stack",
        [
            div("request-line", line),
            field("Client address", "ip", "192.0.2.1").line(),
            field("Headers", "headers", "e.g. x-api-key: abc123").hint("One to a line.").area(""),
            field("Verified JWT claims", "jwt", "e.g. plan=pro").hint("One to a line.").area(""),
            field("mTLS identity", "peer", "None").line(),
            div(
                "parts",
                [
                    field("Envoy route", "route", "None").line(),
                    field("Proxy group", "group", "default").line(),
                ],
            ),
            para("hint", "Nothing is sent to a proxy, and nothing is counted."),
        ],
    )
}

fn explained(explanation: &Explanation) -> AnyView {
    let (applying, others): (Vec<_>, Vec<_>) =
        explanation.rules.iter().partition(|rule| rule.applies);
    let count = match applying.len() {
        0 => "No rule applies".to_owned(),
        count => counted(count, "rule applies", "rules apply"),
    };
    let (level, fate) = match explanation.reply.status {
        200 => (Level::Done, "A client that has used nothing yet is let through.".to_owned()),
        status => (Level::Warning, format!("Even a first request is refused, with {status}.")),
    };
    let verdict = notice(level, &format!("{count} to {}", explanation.path), &fate, Vec::new());
    let (shown, pager) = paged(&others);
    let rows =
        shown.iter().map(|rule| vec![rule_link(&rule.name), message("muted wrap", &rule.reason)]);
    let others =
        table("Rules that do not apply", &[("Rule", "w-name"), ("Why not", "")], rows.collect());
    let reply = &explanation.reply;
    all([
        announced("", verdict),
        all(applying.into_iter().map(applied).collect::<Vec<_>>()),
        when(!reply.headers.is_empty() || reply.status != 200, || {
            card("The reply", Vec::new(), div("padded", [wire(reply)]))
        }),
        when(!shown.is_empty(), || {
            card("Rules that do not apply", Vec::new(), all([others, pager]))
        }),
    ])
}

fn applied(rule: &RuleExplanation) -> AnyView {
    let bucket = |key: &KeyExplanation| {
        let label =
            clipped("mono", if key.label.is_empty() { "(all requests)" } else { &key.label });
        let label = match key.fingerprint {
            Some(fingerprint) => {
                let route = app().route.read().to(Screen::Clients).with("of", &rule.name);
                link("", route.with("client", &fingerprint.to_string()).href(), [label])
            }
            None => label,
        };
        let limit = key.limit.parse().map_or_else(|_| key.limit.clone(), describe_limit);
        let by =
            key.by_override.map(|index| format!(", by override {}", index + 1)).unwrap_or_default();
        facts(vec![
            ("Key", label),
            ("Limit", text("", &format!("{limit}{by}"))),
            ("Cost", text("", &exact(key.cost))),
        ])
    };
    let refusal = |reply: &Reply| folded("The reply once the limit is used up", false, wire(reply));
    let body = [
        when(!rule.reason.is_empty(), || message("muted wrap", &rule.reason)),
        all(rule.keys.iter().map(bucket).collect::<Vec<_>>()),
        rule.refusal.as_ref().map_or_else(nothing, refusal),
    ];
    let head =
        div("card-head", [div("row tight strong", [rule_link(&rule.name), mode_badge(rule.mode)])]);
    div("card", [head, div("padded stack close", body)])
}

fn wire(reply: &Reply) -> AnyView {
    let mut lines = match reply.status {
        200 => "The upstream's reply, with:\n".to_owned(),
        status => format!("HTTP {status}\n"),
    };
    lines.extend(reply.headers.iter().map(|header| format!("{}: {}\n", header.name, header.value)));
    listing(format!("{lines}\n{}", reply.body).trim_end())
}
