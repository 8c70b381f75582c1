use std::{assert_matches, rc::Rc};

use penstock_engine::{
    key::hash_of,
    shared::{Kind, Namespace, SharedData},
    testing::{Describe, Memory, TestHost, World, get},
    time::SECOND,
    worker::{Decision, Worker},
};
use penstock_protocol::{
    rules::{KeyPart, Settings},
    sync::{Ban, Counts, Lookup, Target},
};

use crate::{SETTLE, managed, save};

const RULE: &str = "{name: a, limit: 3/hour, key: 'header:k'}";
const SECRET: &str = "sk-0123456789abcd";

fn target(world: &World) -> Target {
    let (hash, _) =
        hash_of(&[KeyPart::Header("k".to_owned())], &Settings::default(), &[SECRET.to_owned()])
            .unwrap();
    Target { rule: "a".to_owned(), key: hash.seal(world.server.secret) }
}

fn last_decisions(world: &World) -> Counts {
    *world.server.reports.iter().rev().find_map(|report| report.decisions.get("a")).unwrap()
}

#[test]
fn one_worker_speaks_for_the_proxy_and_another_takes_over() {
    let (mut world, proxy) = managed(RULE);
    world.count_passed(&proxy, &get("/"), 8);
    world.server.reports.clear();
    world.advance(SECOND);
    assert!((9..=11).contains(&world.server.reports.len()));

    world.kill(&proxy.lanes[..3]);
    world.advance(4 * SECOND);
    save(&mut world, "{name: a, limit: 9/hour, key: 'header:k'}");
    assert!(world.exchange(3, &get("/"), "200").passed());
    world.advance(SETTLE);
    assert_eq!(last_decisions(&world), Counts { allowed: 4, denied: 5, ..Counts::default() });
    assert!(world.server.reports.is_sorted_by(|a, b| a.sequence < b.sequence && a.boot == b.boot));
}

#[test]
fn rules_go_on_without_the_server_and_counts_catch_up() {
    let (mut world, proxy) = managed(RULE);
    world.count_passed(&proxy, &get("/"), 2);
    world.advance(SETTLE);
    world.server.hears = Box::new(|_| false);
    world.advance(20 * SECOND);
    assert_eq!(world.count_passed(&proxy, &get("/"), 5), 1);
    assert_eq!(world.log.iter().filter(|line| line.contains("cannot sync")).count(), 1);

    world.server.hears = Box::new(|_| true);
    world.advance(7 * SECOND);
    assert_eq!(last_decisions(&world), Counts { allowed: 3, denied: 4, ..Counts::default() });

    world.server.run += 1;
    world.server.reports.clear();
    world.advance(SETTLE);
    assert_eq!(last_decisions(&world).denied, 4, "a restarted server is told everything again");
    assert!(world.server.reports.last().unwrap().decisions.is_empty(), "and then only news");
}

#[test]
fn bad_rules_are_refused_whole_and_reported() {
    let (mut world, proxy) = managed(RULE);
    world.server.save_unchecked(
        r#"{"rules": [{"name": "a", "limit": "9/s"}, {"name": "b", "limit": "9/s", "novel": 1}]}"#
            .to_owned(),
    );
    world.advance(SETTLE);
    assert_eq!(world.count_passed(&proxy, &get("/"), 9), 3);
    let report = world.server.reports.last().unwrap();
    assert_eq!(report.revision.as_ref().unwrap().number, 1);
    assert!(report.rejected.as_ref().unwrap().reason.contains("novel"));
    assert_eq!(world.log.iter().filter(|line| line.contains("novel")).count(), 1);

    save(&mut world, RULE);
    assert_eq!(world.server.reports.last().unwrap().rejected, None);
}

#[test]
fn inline_rules_stay_until_the_server_has_some_and_always_without_a_link() {
    let mut world = World::new(1);
    let linked = world.start("admin: {cluster: penstock}\nrules: [{name: inline, limit: 0}]", 2);
    let unlinked = world.configure(&linked, "rules: [{name: inline, limit: 0}]");
    world.advance(SETTLE);
    assert_eq!(world.count_passed(&linked, &get("/"), 2), 0);
    save(&mut world, "");
    assert_eq!([&linked, &unlinked].map(|proxy| world.count_passed(proxy, &get("/"), 2)), [2, 0]);
}

#[test]
fn a_secret_key_leaves_only_as_a_fingerprint_and_a_hint_and_stands_out_of_a_crowd() {
    let (mut world, proxy) = managed(RULE);
    for number in 0..2_000 {
        world.exchange(
            0,
            &get("/")
                .with("k", &if number % 40 == 0 { SECRET.to_owned() } else { number.to_string() }),
            "200",
        );
    }
    world.advance(2 * SECOND);
    let heaviest = &world.server.reports.iter().find_map(|report| report.keys.get("a")).unwrap()[0];
    assert_eq!(
        (heaviest.key, heaviest.label.as_str(), heaviest.requests),
        (target(&world).key, "…abcd", 50)
    );
    assert!(!format!("{:?}", world.server.reports).contains("0123456789"));
    assert_eq!(world.count_passed(&proxy, &get("/").with("k", SECRET), 1), 0);
}

#[test]
fn a_key_is_looked_up_reset_once_banned_and_given_an_override_by_fingerprint() {
    let (mut world, proxy) = managed(RULE);
    let (probe, target) = (get("/").with("k", SECRET), target(&world));
    world.count_passed(&proxy, &probe, 2);
    world.server.lookups.push(Lookup { id: 7, target: target.clone() });
    world.advance(SETTLE);
    let balance = world.server.reports.iter().find_map(|report| report.balances.first()).unwrap();
    assert_eq!((balance.id, balance.remaining, balance.capacity), (7, 1, 3));

    world.server.resets.push(target.clone());
    world.advance(SETTLE);
    assert_eq!(world.count_passed(&proxy, &probe, 4), 3);
    world.advance(SETTLE);
    assert_eq!(world.count_passed(&proxy, &probe, 4), 0);

    save(
        &mut world,
        &format!(
            "{{name: a, limit: 3/hour, key: 'header:k', overrides: {{fingerprint: {}, limit: unlimited}}}}",
            target.key
        ),
    );
    assert_eq!(world.count_passed(&proxy, &probe, 9), 9);
    world.server.set_bans(vec![Ban { target, remaining_ms: 5_000 }]);
    world.advance(SETTLE);
    assert_eq!(world.exchange(2, &probe, "200").retry_after(), Some(5));
    world.advance(5 * SECOND);
    assert_eq!(world.count_passed(&proxy, &probe, 4), 4);
}

#[test]
fn a_new_configuration_tries_a_refused_revision_again() {
    let (mut world, proxy) = managed(RULE);
    world.server.save_unchecked(r#"{"rules": [], "novel": 1}"#.to_owned());
    world.advance(SETTLE);
    world.configure(&proxy, "admin: {cluster: penstock} # a newer build");
    world.advance(SETTLE);
    assert_eq!(world.log.iter().filter(|line| line.contains("novel")).count(), 2);
}

#[test]
fn a_remembered_fleet_refusal_tells_the_true_wait() {
    let (mut world, _) =
        managed("{name: a, limit: 1000/hour, scope: fleet, cost: {from: 'header:n'}}");
    let costing = |cost| get("/").with("n", cost);
    world.exchange(0, &costing("1000"), "200");
    assert_eq!(world.exchange(0, &costing("1"), "200").retry_after(), Some(4));
    assert_eq!(world.exchange(0, &costing("500"), "200").retry_after(), Some(1_800));
    world.advance(4 * SECOND);
    assert!(world.exchange(0, &costing("1"), "200").passed());
    assert_eq!(world.exchange(0, &costing("1"), "200").retry_after(), Some(4));
}

#[test]
fn without_a_token_the_filter_loads_and_applies_its_own_rules() {
    let host = TestHost::new(Rc::new(Memory::new(0)), Rc::default(), 1, 0);
    let config = b"admin: {cluster: penstock}\nrules: [{name: a, limit: 0}]";
    let mut worker = Worker::configure(host, config, None).unwrap();
    assert_matches!(worker.on_request(1, &get("/")), Decision::Refuse(_));
}

#[test]
fn a_new_configuration_that_is_still_compiling_loses_no_reset() {
    let (mut world, old) = managed(&format!("{RULE}, {}", crate::loading::large()));
    let client = get("/").with("k", SECRET);
    assert_eq!(world.count_passed(&old, &client, 4), 3);
    world.retire(&old.lanes);
    let new = world.configure(&old, "admin: {cluster: penstock} # changed");
    world.server.resets.push(target(&world));
    world.advance(SETTLE);
    assert_eq!(world.count_passed(&new, &client, 4), 3);
}

#[test]
fn a_worker_that_cannot_read_the_shared_rules_gets_them_from_the_server() {
    let (mut world, old) = managed(RULE);
    world.retire(&old.lanes);
    let key = Namespace::new("default").key(Kind::Rules, 0);
    let (mut record, version) = old.memory.get(&key).unwrap();
    record.pop();
    assert!(old.memory.compare_and_swap(&key, &record, Some(version)));

    let new = world.configure(&old, "admin: {cluster: penstock} # another build");
    world.advance(SETTLE);
    assert_eq!(world.count_passed(&new, &get("/"), 8), 3);
}
