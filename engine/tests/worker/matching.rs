use penstock_engine::{
    explain::explain,
    matcher::{Condition, Index},
    policy::Policy,
    request::Request,
    rules,
    testing::{Describe, get},
};
use penstock_protocol::{explain::Probe, rules::Match};
use proptest::{collection::vec, prelude::*, sample::select};

use crate::{seeded, standalone};

#[test]
fn no_spelling_escapes_a_rule_or_earns_an_exemption() {
    let (mut world, _) = standalone(
        "{name: a, limit: 0, match: {paths: [/login, /api/**]}, unless: [{paths: /api/health}, {headers: {plan: pro}}]}",
    );
    for (probe, passes) in [
        (get("/login?a=1"), false),
        (get("/x/../login"), false),
        (get("/%6cogin"), false),
        (get("/api/a%2f..%2f..%2fother"), false),
        (get("/other"), true),
        (get("/api/health?full"), true),
        (get("/api/secret/../health"), false),
        (get("/api/HEALTH"), false),
        (get("/login").with("plan", "pro"), true),
        (get("/login").with("plan", "free").with("plan", "pro"), false),
    ] {
        assert_eq!(world.exchange(0, &probe, "200").passed(), passes, "{probe:?}");
    }
}

#[test]
fn the_first_override_that_fits_sets_the_limit() {
    let rule = "{name: a, limit: 3/hour, key: 'header:k', overrides: [
        {match: {ips: 10.1.0.0/16}, limit: unlimited},
        {key: partner, limit: 7/hour},
        {match: {paths: /export}, limit: 1/hour},
        {match: {paths: /cheap}, limit: 9/hour}]}";
    for (probe, expected) in [
        (get("/"), 3),
        (get("/").with("k", "partner"), 7),
        (get("/").with("k", "partner").at_ip("10.1.2.3"), 20),
        (get("/export").with("k", "partner"), 7),
        (get("/export"), 1),
        (get("/EXPORT/"), 1),
        (get("/cheap"), 9),
        (get("/dear/../cheap"), 3),
    ] {
        let (mut world, proxy) = standalone(rule);
        assert_eq!(world.count_passed(&proxy, &probe, 20), expected, "{probe:?}");
    }
}

#[test]
fn no_spelling_escapes_a_lower_burst() {
    let rule =
        "{name: a, limit: 9/hour, overrides: {match: {paths: /search}, limit: 9/hour, burst: 2}}";
    let (mut world, proxy) = standalone(rule);
    assert_eq!(world.count_passed(&proxy, &get("/Search"), 9), 2);
}

#[test]
fn no_spelling_gives_a_path_a_bucket_of_its_own() {
    let (mut world, _) = standalone("{name: a, limit: 2/hour, key: path}");
    let spellings = (0..5).map(|number| get(&format!("/r{number}%2Fx/../login")));
    assert_eq!(spellings.filter(|probe| world.exchange(0, probe, "200").passed()).count(), 2);
    assert!(!world.exchange(0, &get("/login"), "200").passed());
}

#[test]
fn a_refusal_under_one_burst_is_not_recalled_under_another() {
    let (mut world, _) = standalone(
        "{name: a, limit: 1/min, burst: 1, overrides: {match: {paths: /bulk}, limit: 1/min, burst: 9}}",
    );
    let passes = ["/", "/", "/bulk"].map(|path| world.exchange(0, &get(path), "200").passed());
    assert_eq!(passes, [true, false, true]);
}

#[test]
fn overrides_share_a_counter_that_a_lower_limit_does_not_wash() {
    let (mut world, proxy) =
        standalone("{name: a, limit: 2/hour, overrides: {match: {paths: /bulk}, limit: 10/hour}}");
    assert_eq!(world.count_passed(&proxy, &get("/"), 3), 2);
    assert_eq!(world.count_passed(&proxy, &get("/bulk"), 10), 8);
    assert_eq!(world.count_passed(&proxy, &get("/"), 1), 0);
    assert_eq!(world.count_passed(&proxy, &get("/bulk"), 10), 0);
}

#[test]
fn explain_gives_the_failed_condition_the_key_and_the_filters_own_reply() {
    let listed = "{name: login, limit: 1/min, key: ip, match: {paths: /login}},
        {name: posts, limit: 1/min, match: {methods: POST}},
        {name: edge, limit: 1/min, groups: edge}";
    let file = rules::parse(&format!("rules: [{listed}]")).unwrap();
    let explanation = explain(&file, &Policy::compile(&file, "default"), &get("/LOGIN"), None);
    let [login, posts, edge] = explanation.rules.as_slice() else { panic!("{explanation:?}") };
    assert_eq!(posts.reason, r#"match.methods does not include "GET""#);
    assert_eq!(edge.reason, r#"the rule is not for the group "default""#);
    assert_eq!(login.keys[0].label, "192.0.2.1");

    let (mut world, proxy) = standalone(listed);
    world.count_passed(&proxy, &get("/LOGIN"), 1);
    let (real, told) = (world.exchange(0, &get("/LOGIN"), "200"), login.refusal.as_ref().unwrap());
    assert_eq!(told.body.as_bytes(), real.refusal().body);
    assert_eq!(told.headers.len(), real.refusal().headers.iter().count());
    assert!(told.headers.iter().all(|header| real.header(&header.name) == Some(&header.value)));
}

fn index_of(specs: &[Match]) -> Index {
    let mut index = Index::default();
    (0..).zip(specs).for_each(|(number, spec)| index.add(number, &Condition::new(spec)));
    index
}

#[test]
fn a_thousand_rules_leave_one_candidate() {
    for pattern in [
        "paths: /api/v1/r{}",
        "paths: /api/*/r{}/**",
        "paths: /**/r{}",
        "hosts: '*.r{}.example'",
        "headers: {k: r{}}",
    ] {
        let spec = |number: u32| {
            format!("{{methods: GET, {}}}", pattern.replace("{}", &number.to_string()))
        };
        let specs: Vec<Match> =
            (0..1_000).map(|number| rules::read(&spec(number)).unwrap()).collect();
        let probe =
            Probe { host: "a.r77.example".to_owned(), ..get("/api/v1/r77").with("k", "r77") };
        let index = index_of(&specs);
        assert_eq!(*index.candidates(&Request::new(&probe, false)), [77], "{pattern}");
    }
}

const FIELDS: &[&str] = &[
    "paths: /a",
    "paths: [/a/b, /B]",
    "paths: /*/b",
    "paths: /a/**",
    "paths: /**/b",
    "paths: /**",
    "paths: /",
    "hosts: x.example",
    "hosts: '*.example'",
    "hosts: '*.x.example'",
    "methods: POST",
    "routes: r",
    "ips: 10.0.0.0/8",
    "ips: [10.1.2.3, '2001:db8::/32']",
    "ips: 0.0.0.0/0",
    "headers: {k: [a, b]}",
    "headers: {k: '*'}",
    "headers: {k: {regex: 'a+'}}",
    "query: {q: a}",
];

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn the_index_misses_no_condition(
        fields in vec((select(FIELDS), select(FIELDS)), 4..30),
        path in "(/(a|b|B|\\.\\.|a%2fb|)){1,4}(\\?q=a)?",
        host in select(&["x.example", "Y.X.example:80", "example"][..]),
        ip in select(&["10.1.2.3", "10.9.9.9", "2001:db8::1", "192.0.2.1"][..]),
        values in vec("a|aa|b", 0..3),
    ) {
        // Two entries for one field are a duplicate key, and then the first stands alone.
        let read = |(a, b): &(&str, &str)| rules::read(&format!("{{{a}, {b}}}")).or_else(|_| rules::read(a)).unwrap();
        let specs: Vec<Match> = fields.iter().map(read).collect();
        let probe = Probe { host: host.to_owned(), route: Some("r".to_owned()), ..get(&path).at_ip(ip) };
        let probe = values.iter().fold(probe, |probe, value| probe.with("k", value));
        let request = Request::new(&probe, true);
        let candidates = index_of(&specs).candidates(&request).into_owned();
        for (number, spec) in (0..).zip(&specs) {
            prop_assert!(candidates.contains(&number) || !Condition::new(spec).holds(&request), "{:?}", spec);
        }
    }
}
