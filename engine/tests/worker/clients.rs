//! Who is counted.

use penstock_engine::{
    key::{KeyHash, hash_of},
    testing::{Describe, get},
};
use penstock_protocol::{
    Fingerprint,
    explain::Probe,
    rules::{KeyPart, Settings},
};

use crate::standalone;

/// For each request in turn, whether it passes a limit of one.
#[track_caller]
fn assert_passes(fields: &str, requests: &[(Probe, bool)]) {
    let (mut world, _) = standalone(&format!("{{name: a, limit: 1/hour, {fields}}}"));
    for (position, (probe, passes)) in requests.iter().enumerate() {
        assert_eq!(
            world.exchange(position % 4, probe, "200").passed(),
            *passes,
            "request {position}: {probe:?}"
        );
    }
}

#[test]
fn ipv6_counts_by_prefix_and_mapped_ipv4_as_ipv4() {
    let from = |ip| get("/").at_ip(ip);
    assert_passes(
        "key: ip",
        &[
            (from("2001:db8::1"), true),
            (from("2001:db8::ffff:0:0:2"), false),
            (from("2001:db8:0:1::1"), true),
            (from("192.0.2.1"), true),
            (from("::ffff:192.0.2.1"), false),
            (from("::ffff:192.0.2.2"), true),
        ],
    );
}

#[test]
fn a_missing_key_is_no_way_out_and_a_header_cannot_pose_as_an_address() {
    let (bare, other) = (get("/").at_ip("192.0.2.1"), get("/").at_ip("192.0.2.2"));
    assert_passes(
        "key: 'header:k'",
        &[
            (other.clone().with("k", "192.0.2.1"), true),
            (bare.clone(), true),
            (bare.clone(), false),
            (bare.clone().with("k", ""), false),
            (other.clone(), true),
        ],
    );
    assert_passes(
        "key: 'header:k', on_missing_key: shared",
        &[(bare.clone(), true), (other, false)],
    );
    assert_passes(
        "key: 'header:k', on_missing_key: skip",
        &[(bare.clone(), true), (bare.clone(), true)],
    );
    assert_passes(
        "key: 'header:k', on_missing_key: deny",
        &[(bare.clone(), false), (bare.with("k", "1"), true)],
    );
}

#[test]
fn each_of_several_values_is_charged() {
    let with =
        |values: &[&str]| values.iter().fold(get("/"), |probe, value| probe.with("k", value));
    assert_passes(
        "key: 'header:k'",
        &[
            (with(&["a", "b", "a"]), true),
            (with(&["b"]), false),
            (with(&["c", "a"]), false),
            (with(&["c"]), true),
        ],
    );
    let (mut world, _) = standalone("{name: a, limit: 9/s, key: ['header:k', 'query:q']}");
    assert_eq!(world.exchange(0, &with(&["1", "2", "3", "4", "5"]), "200").refusal().status, 400);
    let six_pairs = Probe { path: "/?q=1&q=2".to_owned(), ..with(&["1", "2", "3"]) };
    assert_eq!(world.exchange(0, &six_pairs, "200").refusal().status, 400);
}

#[test]
fn parts_of_a_key_do_not_run_together() {
    let pair = |a, b| get("/").with("a", a).with("b", b);
    assert_passes(
        "key: ['header:a', 'header:b']",
        &[(pair("xy", "z"), true), (pair("x", "yz"), true), (pair("xy", "z"), false)],
    );
}

#[test]
fn spellings_of_one_value_share_a_bucket() {
    let host = |host: &str| Probe { host: host.to_owned(), ..get("/") };
    let header = |name, value| get("/").with(name, value);
    for (key, first, second) in [
        ("path", get("/a/b?x=1"), get("/A/./%62/")),
        ("host", host("api.example.com"), host("API.example.com.:443")),
        ("query:k", get("/?k=a+b"), get("/?x&%6b=a%20b")),
        ("cookie:k", header("cookie", "k=ab"), header("cookie", "x=1; k=\"%61b\"")),
        (
            "header:authorization",
            header("authorization", "Bearer t"),
            header("authorization", "BEARER   t"),
        ),
    ] {
        assert_passes(&format!("key: '{key}'"), &[(first, true), (second, false)]);
    }
}

#[test]
fn labels_keep_secrets() {
    let label = |part: &str, value: &str| {
        hash_of(&[part.parse::<KeyPart>().unwrap()], &Settings::default(), &[value.to_owned()])
            .unwrap()
            .1
    };
    assert_eq!(label("header:k", "sk-0123456789abcd"), "…abcd");
    assert_eq!(label("cookie:k", "short-one"), "…");
    assert_eq!(label("path", "/reset/0123456789"), "…6789");
    assert_eq!(label("ip", "2001:db8::7"), "2001:db8::/64");
    assert_eq!(label("ip", "2001:db8::/64"), "2001:db8::/64");
    assert_eq!(label("route", "a\u{1b}b"), "a\u{fffd}b");
}

/// Rule files hold fingerprints, and fleet buckets are stored under them.
#[test]
fn fingerprints_never_change() {
    let parts = [KeyPart::Ip, KeyPart::Header("k".to_owned())];
    let (hash, _) =
        hash_of(&parts, &Settings::default(), &["192.0.2.1".to_owned(), "abc".to_owned()]).unwrap();
    let sealed = hash.seal(Fingerprint(7));
    assert_eq!(sealed.to_string(), "d06c81867e02e2a1b1085942ebf83c99");
    assert_eq!(KeyHash::unseal(sealed, Fingerprint(7)), hash);
    assert_ne!(hash.seal(Fingerprint(8)), sealed);
}
