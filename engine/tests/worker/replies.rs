use penstock_engine::{
    testing::{World, get},
    time::SECOND,
};
use proptest::{prelude::*, sample::select};

use crate::{RATE_ALGORITHMS, seeded, standalone};

#[test]
fn retry_after_is_the_longer_of_two_waits_and_never_zero() {
    let (mut world, proxy) = standalone("{name: a, limit: 1/10s}, {name: b, limit: 1/min}");
    world.count_passed(&proxy, &get("/"), 1);
    let fate = world.exchange(0, &get("/"), "200");
    assert_eq!((fate.retry_after(), fate.refusal().rule.as_str()), (Some(60), "b"));
    assert_eq!(fate.header("ratelimit"), Some(r#""b";r=0;t=60"#));
    world.jump(60 * SECOND - 1);
    assert_eq!(world.exchange(0, &get("/"), "200").retry_after(), Some(1));
}

#[test]
fn a_request_that_can_never_pass_is_not_told_to_retry() {
    let (mut world, _) = standalone("{name: a, limit: 0}");
    let fate = world.exchange(0, &get("/"), "200");
    assert_eq!((fate.refusal().status, fate.retry_after()), (429, None));
}

#[test]
fn every_header_style() {
    let ietf = [
        ("ratelimit", r#""burst";r=9;t=1"#),
        ("ratelimit-policy", r#""burst";q=100;w=1, "daily";q=1000;w=86400"#),
    ];
    let legacy =
        [("x-ratelimit-limit", "10"), ("x-ratelimit-remaining", "9"), ("x-ratelimit-reset", "1")];
    for (style, expected) in [
        ("ietf", ietf.to_vec()),
        ("x-ratelimit", legacy.to_vec()),
        ("both", [&ietf[..], &legacy].concat()),
        ("none", vec![]),
    ] {
        let mut world = World::new(1);
        let rules =
            "[{name: daily, limit: 1000/day, scope: proxy}, {name: burst, limit: 10/100ms}]";
        world.start(&format!("settings: {{headers: {style}}}\nrules: {rules}"), 1);
        let stream = world.send(0, &get("/"));
        let added = world.respond(stream, &[]);
        assert_eq!(
            added.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect::<Vec<_>>(),
            expected
        );
    }
}

#[test]
fn a_custom_response_replaces_only_what_it_names() {
    let (mut world, proxy) = standalone(
        "{name: a, limit: 1/min, response: {status: 503, body: '<p>Later</p>', headers: {content-type: text/html}}}",
    );
    world.count_passed(&proxy, &get("/"), 1);
    let fate = world.exchange(0, &get("/"), "200");
    assert_eq!(
        (fate.refusal().status, fate.refusal().body.as_slice()),
        (503, &b"<p>Later</p>"[..])
    );
    assert_eq!(fate.refusal().headers.values("content-type").collect::<Vec<_>>(), [b"text/html"]);
    assert_eq!(fate.retry_after(), Some(60));
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn retry_after_is_true(
        algorithm in select(&RATE_ALGORITHMS[..]),
        (count, period) in (1..20u64, 2..200u64),
        extra in select(&["", "ban: 45s,", "max_delay: 1500ms,", "ban: 1s, max_delay: 2s,"][..]),
        start in 0..200 * SECOND,
    ) {
        // Asking early may start a ban, so each question gets a world of its own.
        let passes_after = |less: u64| {
            let (mut world, _) = standalone(&format!("{{name: a, {extra} limit: {count}/{period}s, algorithm: {algorithm}}}"));
            world.jump(start);
            let refused = (0..).map(|_| world.send(0, &get("/"))).nth(200).unwrap();
            let seconds = world.fate(refused).retry_after().unwrap();
            world.jump((seconds - less) * SECOND);
            world.exchange(0, &get("/"), "200").passed()
        };
        prop_assert!(passes_after(0));
        prop_assert!(!passes_after(1));
    }
}
