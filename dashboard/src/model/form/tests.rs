use penstock_engine::rules::to_yaml;

use super::{presets::PRESETS, *};

/// Between them, these set every field of the rule language.
const RULES: [&str; 8] = [
    r#"
name: login
description: "<b>Slow</b> down, please "
groups: [edge, inner]
match:
  hosts: [api.example.com, "*.example.org"]
  methods: [POST, PUT]
  paths: [/login, "/a,b/*", "/a /b", /api/**]
  headers: {x-plan: [free, "a, b", {regex: "t(ri){1,2}al"}, {exact: "*"}, 'say "hi"'], x-any: "*"}
  query: {page.size: ["10", " padded "]}
  jwt: {org.plan: [pro, "true"]}
  ips: [10.0.0.0/8, "2001:db8::/32"]
  routes: [checkout]
unless: [{paths: [/api/health]}, {methods: [OPTIONS], headers: {x-internal: "*"}}]
key: [ip, "header:x-api-key"]
on_missing_key: deny
show_keys: true
limit: 5/min
algorithm: token_bucket
burst: 10
count: {status: [401, 5xx, 402-404]}
ban: 15m
mode: shadow
overrides:
  - {match: {ips: 10.1.0.0/16}, limit: unlimited}
  - {key: [192.0.2.1, "a,b"], limit: 6000/min, burst: 7}
  - {fingerprint: "00000000000000000000000000000123", limit: 0}
response: {status: 503, body: "Slow down\n  now\n", headers: {x-help: "/docs, limits"}}
"#,
    r#"{name: quota, limit: 30000000000/month, scope: fleet, on_outage: deny, exact: true,
        timezone: Europe/Berlin, cost: {from: "response_header:x-tokens", default: 9},
        key: ["query:k", "cookie:sid", "jwt:https://example.com/org", peer]}"#,
    "{name: '007', limit: 10/30s, max_delay: 250ms, cost: 5, key: [path, method, host, route],
      scope: proxy, mode: off, response: {body: ''}}",
    "{name: aimd, limit: 1000/s, adaptive: {target: {latency_mean: 50ms, latency_p95: 200ms,
      latency_p99: 1s, error_rate: 2.5%, cpu: 85%, memory: 80%}, source: api-hosts, min: 50/s,
      window: 5s, cooldown: 2s, decrease: 0.75, increase: 1.05, open_for: 10s,
      trip: {latency_mean: 2s, latency_p95: 3s, latency_p99: 4s, error_rate: 50%, cpu: 99%,
      memory: 98%}}}",
    "{name: pid, limit: 100/s, adaptive: {controller: pid, target: {latency_p95: 1s},
      gains: {p: 0.5, i: 0.1, d: 0}}}",
    "{name: load, limit: 100/s, adaptive: {controller: load, target: {cpu: 80%, memory: 80%},
      weights: {cpu: 0.7, memory: 0.3}}}",
    "{name: gradient, algorithm: concurrency, limit: 20, adaptive: {controller: gradient}}",
    "{name: least, limit: 0}",
];

fn rule_of(form: &Form) -> Rule {
    let (rule, problems) = form.check();
    assert_eq!(problems, []);
    rule.unwrap()
}

#[test]
fn every_field_survives_from_form_to_yaml_to_form() {
    for text in RULES.into_iter().chain(PRESETS.map(|(_, rule)| rule)) {
        let rule = parse_rule(text).unwrap();
        let form = Form::of(&rule);
        assert_eq!(rule_of(&form), rule);
        let yaml = to_yaml(&rule_of(&form));
        assert_eq!(Form::of(&parse_rule(&yaml).unwrap()), form, "{yaml}");
    }
}

#[test]
fn a_first_rule_takes_three_inputs() {
    let mut form = Form::blank();
    form.set("name", " login ".to_owned());
    form.when[0].values = "/login,".to_owned();
    form.set("limit", "5 per minute".to_owned());
    let expected = parse_rule("{name: login, match: {paths: /login}, key: ip, limit: 5/min}");
    assert_eq!(rule_of(&form), expected.unwrap());
}

#[test]
fn paths_that_are_pasted_without_commas_are_several() {
    let mut form = Form::of(&parse_rule(RULES[0]).unwrap());
    form.when[0].values = "/login  /sign up /reset".to_owned();
    assert_eq!(rule_of(&form).when.paths, ["/login", "/sign up", "/reset"]);
}

#[test]
fn turning_adaptation_off_keeps_its_inputs_out_of_the_rule() {
    let mut form = Form::of(&parse_rule(RULES[3]).unwrap());
    form.set("adaptive.controller", String::new());
    assert_eq!(rule_of(&form).adaptive, None);
    assert_eq!(form.get("adaptive.min"), "50/s");
}

#[test]
fn a_problem_is_found_at_the_input_that_caused_it() {
    type Spoil = fn(&mut Form);
    let cases: [(&str, Spoil); 10] = [
        ("limit", |form| form.set("limit", "often".to_owned())),
        ("count.status", |form| form.set("count.status", "401, 99".to_owned())),
        ("match.paths", |form| form.when[0].values = "login".to_owned()),
        ("match.headers.x-any", |form| form.when[5].test.clear()),
        ("unless[1]", |form| form.unless[1].clear()),
        ("key[1]", |form| form.key[1].1.clear()),
        ("overrides[2].limit", |form| form.overrides[2].limit.clear()),
        ("overrides[1].burst", |form| form.overrides[1].burst = "many".to_owned()),
        ("response.headers", |form| form.reply_headers[0].0.clear()),
        ("response.headers", |form| form.reply_headers.push(("x-help".into(), "other".into()))),
    ];
    for (path, spoil) in cases {
        let mut form = Form::of(&parse_rule(RULES[0]).unwrap());
        spoil(&mut form);
        let (_, problems) = form.check();
        assert!(problem_at(&problems, path).is_some(), "{path}: {problems:?}");
    }
}

#[test]
fn any_entry_survives_a_typed_list() {
    let entries = ["a b", "", "*", " a", "a,b", "\"", "a\"b\\", "1", "two\nlines", "é"];
    let entries = entries.map(str::to_owned);
    assert_eq!(list::split(&list::join(&entries)), entries);
    assert_eq!(list::split(" a ,, \"open, 12"), ["a", "\"open", "12"]);
}
