//! Every problem names its line, its field and the fix.

use penstock_engine::rules::{check, parse};
use penstock_protocol::rules::{Limit, Rule, RuleFile};

use crate::{only_problem, rule};

/// A rule's fields | the problem's path inside the rule | part of its message.
const SENSELESS: &str = r#"
limit: 5/s, brust: 3 | brust | did you mean `burst`
limit: 5/s, paths: /a | paths | under `match`
rate: 5/s | rate | did you mean `limit`
limit: 5/s, match: {path: /a} | match.path | did you mean `paths`
limit: 5/s, limit: 6/s | limit | twice
limit: 5/s, match: {headers: {a: x, A: y}} | match.headers | twice
limit: 5/s, algorithm: tokenbuckit | algorithm | did you mean `token_bucket`
limit: [5/s] | limit | found a list
limit: 5/s, burst: -1 | burst | whole number
limit: 5 | limit | `5/s`
limit: unlimited | limit | `mode: off`
limit: 9007199254740993/s | limit | at most 9007199254740992
limit: 1/500us | limit | from 1ms to 366d
limit: 1/367d | limit | from 1ms to 366d
limit: 5/s, algorithm: concurrency | limit | write `5` alone
limit: 1001/s, algorithm: sliding_log | limit | `sliding_window`
limit: 5/s, algorithm: fixed_window, burst: 9 | burst | has no burst
limit: 5/s, algorithm: leaky_bucket, burst: 9 | burst | has no burst
limit: 0, burst: 9 | burst | has no burst
limit: 5/s, burst: 0 | burst | at least 1
limit: 1/hour, burst: 1M | burst | ten years
limit: 5/s, max_delay: 301s | max_delay | to 5m
limit: 5/s, ban: 367d | ban | to 366d
limit: 5/day | scope | must state its scope
limit: 5/s, timezone: UTC | timezone | per day, week or month
limit: 5/day, scope: proxy, algorithm: token_bucket, timezone: UTC | timezone | `fixed_window`
limit: 5/day, scope: proxy, timezone: Mars/Olympus | timezone | IANA
limit: 5/s, on_outage: deny | on_outage | `scope: fleet`
limit: 5/s, exact: true | exact | `scope: fleet`
limit: 5/s, cost: 0 | cost | at least 1
limit: 5/s, cost: 6 | limit | never fits
limit: 9/s, burst: 2, cost: {from: trailer:a, default: 3} | burst | never fits
limit: 5/s, cost: {from: header:a, default: 0} | cost.default | at least 1
limit: 5/s, cost: {form: header:a} | cost.form | did you mean `from`
limit: 5/s, algorithm: leaky_bucket, cost: 2 | cost | `token_bucket`
limit: 5, algorithm: concurrency, cost: {from: trailer:a} | cost.from | before the response
limit: 5, algorithm: concurrency, count: {status: 401} | count | remove `count`
limit: 5/s, count: {status: []} | count.status | is empty
limit: 5/s, key: [ip, IP] | key[1] | twice
limit: 5/s, key: header:host | key[0] | use `host`
limit: 5/s, key: "header:x y" | key[0] | not a header's name
limit: 5/s, on_missing_key: deny | on_missing_key | has no key
limit: 5/s, groups: [] | groups | is empty
limit: 5/s, groups: a.b | groups[0] | letters, digits
limit: 5/s, match: ~ | match | has no value
limit: 5/s, match: {paths: []} | match.paths | is empty
limit: 5/s, match: {headers: {}} | match.headers | is empty
limit: 5/s, match: {jwt: {a.b: []}} | match.jwt.a.b | has no values
limit: 5/s, unless: {} | unless[0] | exempt all
limit: 5/s, match: {paths: login} | match.paths[0] | start with `/`
limit: 5/s, match: {paths: [/a, "/b?c=1"]} | match.paths[1] | `query`
limit: 5/s, match: {paths: /api*} | match.paths[0] | inside a segment
limit: 5/s, match: {paths: /a/../b} | match.paths[0] | dot segments
limit: 5/s, match: {paths: "/users/{id}"} | match.paths[0] | write `*`
limit: 5/s, match: {paths: "/a, /b"} | match.paths[0] | write a list
limit: 5/s, match: {hosts: "a.com:443"} | match.hosts[0] | has a port
limit: 5/s, match: {hosts: "https://a.com"} | match.hosts[0] | is a URL
limit: 5/s, match: {hosts: "api.*.com"} | match.hosts[0] | first label
limit: 5/s, match: {methods: psot} | match.methods[0] | did you mean `POST`
limit: 5/s, match: {ips: 10.0.0} | match.ips[0] | `10.0.0.0/8`
limit: 5/s, match: {headers: {":path": a}} | match.headers.:path | `paths`
limit: 5/s, match: {query: {a: {regex: "a)|(b"}}} | match.query.a[0].regex | cannot be used
limit: 5/s, match: {query: {a: {regex: "(a{99}){999}"}}} | match.query.a[0].regex | cannot be used
limit: 5/s, overrides: {limit: 1/s} | overrides[0] | exactly one
limit: 5/s, key: ip, overrides: {key: a, match: {paths: /}, limit: 0} | overrides[0] | exactly one
limit: 5/s, overrides: {key: a, limit: 1/s} | overrides[0] | has no key
limit: 5/s, overrides: {match: {}, limit: 1/s} | overrides[0].match | no condition
limit: 5/s, key: peer, overrides: {key: [a, b], limit: 0} | overrides[0].key | one value for each
limit: 5/s, key: ip, overrides: {key: 10.0.0.0/8, limit: 0} | overrides[0].key | `match: {ips
limit: 5/s, key: ip, overrides: [{key: "1::/64", limit: 0}, {key: "1::2", limit: 0}] | overrides[1] | same key
limit: 5/s, key: peer, overrides: [{key: a, limit: 0}, {key: a, limit: 1/s}] | overrides[1] | same key
limit: 5/s, key: peer, overrides: {key: a, limit: 7} | overrides[0].limit | no period
limit: 5/s, key: peer, overrides: {key: a, limit: 9/day} | scope | must state its scope
limit: 5/s, key: peer, overrides: {key: a, limit: unlimited, burst: 2} | overrides[0].burst | no burst
limit: 5/s, algorithm: sliding_log, key: peer, overrides: {key: a, limit: 2k/s} | overrides[0].limit | at most 1000
limit: 5/s, response: {status: 101} | response.status | 200 to 599
limit: 5/s, response: {status: 204, body: a} | response.body | cannot have a body
limit: 5/s, response: {headers: {Content-Length: 1}} | response.headers.content-length | Envoy sets
limit: 5/s, response: {headers: {a: "b\r\nc: d"}} | response.headers.a | one line
limit: 5/s, scope: fleet, adaptive: {target: {cpu: 80%}} | adaptive | `scope: proxy`
limit: 5/s, adaptive: {} | adaptive.target | is missing
limit: 5/s, adaptive: {controller: gradient} | adaptive.controller | concurrency
limit: 5/s, adaptive: {target: {cpu: 80%}, min: 301/min} | adaptive.min | above the rule's limit
limit: 5/s, adaptive: {target: {cpu: 80%}, trip: {cpu: 70%}} | adaptive.trip.cpu | above `target.cpu`
limit: 5/s, adaptive: {target: {cpu: 80%}, gains: {p: 1}} | adaptive.gains | `controller: pid`
limit: 5/s, adaptive: {target: {cpu: 80%}, decrease: 1} | adaptive.decrease | below 1
"#;

#[test]
fn senseless_rules_are_refused() {
    for case in SENSELESS.trim().lines() {
        let [fields, path, fix] = case.split(" | ").collect::<Vec<_>>()[..] else {
            panic!("{case}")
        };
        let file = format!("rules:\n  - {{name: fine, limit: 1/s}}\n  - {{name: r, {fields}}}");
        let problems = parse(&file).expect_err(case).0;
        let [problem] = &problems[..] else { panic!("{case}: {problems:#?}") };
        assert_eq!((problem.line, &problem.path), (Some(3), &format!("rules[1].{path}")), "{case}");
        assert!(problem.message.contains(fix), "{case}: {problem}");
    }
}

#[test]
fn rules_at_the_edge_of_sense_are_accepted() {
    for fields in [
        "limit: 0, algorithm: sliding_log",
        "limit: 0, algorithm: concurrency",
        "limit: 0/s, cost: 5",
        "limit: 5/s, key: ip, overrides: [{key: '1::/48', limit: 0}, {key: '2::1', limit: 0}]",
        "limit: 9007199254740992/366d, ban: 366d, max_delay: 5m",
        "limit: 1000/ms, algorithm: sliding_log",
        "limit: 5/s, cost: {from: trailer:used, default: 0}",
        "limit: 5/s, match: {methods: [PROPPATCH, PURGE], hosts: '[::1]', paths: /v1/a:get}",
        "limit: 5/s, match: {headers: {a: {regex: '[a-z0-9]{1,256}'}}}",
    ] {
        rule(fields);
    }
}

#[test]
fn a_problem_points_at_its_own_line_and_column() {
    let yaml = "# Limits ✓\r\nrules:\r\n- name: a\r\n  limit: 1/s\r\n  Match:\r\n    paths:\r\n    - /é\r\n    - b";
    let problem = only_problem(yaml);
    assert_eq!((problem.line, problem.column), (Some(8), Some(7)));
    let json = "{\"rules\": [{\n  \"name\": \"é\", \"limit\": \"1/x\"}]}";
    let problem = only_problem(json);
    assert_eq!(
        (problem.line, problem.column, &*problem.path),
        (Some(2), Some(16), "rules[0].limit")
    );
}

#[test]
fn every_broken_rule_is_reported_at_once() {
    let problems = parse("rules:\n- {name: a}\n- {name: b, limit: 1/s}\n- {name: c, limit: x}");
    let lines: Vec<_> = problems.unwrap_err().0.iter().map(|problem| problem.line).collect();
    assert_eq!(lines, [Some(2), Some(4)]);
}

#[test]
fn a_file_that_says_nothing_does_not_mean_no_rules() {
    for text in ["", " \n", "# rules: []\n", "---\n", "{}", "null", "rules:\n", "settings: {}"] {
        assert!(only_problem(text).message.contains("[]`"), "{text:?}");
    }
    assert_eq!(parse("rules: []").unwrap(), RuleFile::default());
}

#[test]
fn slips_in_the_file_as_a_whole_get_their_fix() {
    for (text, line, fix) in [
        ("rules:\n- name: a\n  match:\n    hosts: *.example.org", 4, "in quotes"),
        ("rules:\n- name: a\n  key: header: x", 3, "in quotes"),
        ("rules:\n\t- name: a", 2, "spaces"),
        ("```yaml\nrules: []\n```", 1, "Markdown fence"),
        ("// none yet\nrules: []", 2, "with `#`"),
        ("settings:\n  headers:\u{a0}both\n  ipv6_prefix: 64", 3, "no-break spaces"),
        ("rules:\n- match: {query: {a: “b”}}", 2, "curly"),
        ("rules: {name: a, limit: 0, match: {paths: /a\u{200b}}}", 1, "`/a\\u{200b}`"),
        ("rules: []\n---\nrules: []", 3, "second YAML document"),
        ("rules: !include more.yaml", 1, "YAML tag"),
        ("rules: &a [*a]", 1, "its own anchor"),
        ("- name: a\n  limit: 1/s", 1, "`rules:` above"),
        ("rules:\n- {name: a, limit: 1/s}\n- {name: A, limit: 1/s}", 3, "rename"),
        ("rules: []\nsettings: {ipv6_prefix: 129}", 2, "1 to 128"),
    ] {
        let problem = only_problem(text);
        assert!(problem.line == Some(line) && problem.message.contains(fix), "{text:?}: {problem}");
    }
}

#[test]
fn rules_built_in_code_are_checked_too() {
    let file = RuleFile { rules: vec![Rule::new("a b", Limit::Count(0))], ..RuleFile::default() };
    let problems: Vec<_> = check(&file).iter().map(ToString::to_string).collect();
    let expected = "rules[0].name: `a b` is not a name: use 1 to 64 letters, digits, `-` or `_`";
    assert_eq!(problems, [expected]);
}
