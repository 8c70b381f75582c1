//! Problems worth a banner, each with its fix.

use std::net::IpAddr;

use penstock_protocol::{
    api::{Activity, FleetHealth, RuleActivity, TopKeys},
    rules::{Mode, Rule},
};

use super::format::{counted, percent, share, some_of};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trouble {
    pub headline: String,
    pub fix: &'static str,
}

pub fn of_fleet(fleet: &FleetHealth) -> Vec<Trouble> {
    let kinds = [
        (
            fleet.rejecting,
            "refused the newest rules",
            "The last good rules stay in force there. Upgrade the filter, or roll the change back.",
        ),
        (
            fleet.breakers_open,
            "cannot reach the quota service",
            "Fleet rules follow their outage policy until it answers. Check Redis, and the \
             filter's cluster to the server.",
        ),
        (
            fleet.forgetting,
            "had to forget live keys",
            "The table is full, so some counts restart early. Raise `max_keys` in the filter's \
             configuration.",
        ),
        (
            fleet.stale,
            "stopped reporting",
            "A proxy that is still running keeps its rules, but misses edits and bans: check its \
             way to this server. One that was shut down leaves the list in 5 minutes.",
        ),
    ];
    let trouble = |(count, what, fix): (u32, &str, &'static str)| Trouble {
        headline: format!("{} {what}", counted(count as usize, "proxy", "proxies")),
        fix,
    };
    kinds.into_iter().filter(|(count, ..)| *count > 0).map(trouble).collect()
}

/// Call only while there is traffic: without any, no rule could have matched.
pub fn never_matched(rules: &[Rule], activity: &Activity, group: &str) -> Option<Trouble> {
    let mut matched: Vec<&str> = activity.rules.iter().map(|rule| &*rule.name).collect();
    matched.sort_unstable();
    let idle = rules.iter().filter(|rule| {
        rule.mode != Mode::Off
            && (group.is_empty() || rule.applies_to(group))
            && matched.binary_search(&&*rule.name).is_err()
    });
    let names: Vec<&str> = idle.map(|rule| &*rule.name).collect();
    let verb = if names.len() == 1 { "has" } else { "have" };
    (!names.is_empty()).then(|| Trouble {
        headline: format!("{} {verb} never matched a request", some_of(&names)),
        fix: "If that is a surprise, describe a request in Explain to see which condition fails.",
    })
}

/// One private address that is nearly all of a rule's traffic is most likely a load balancer.
pub fn untrusted_hop(top: &TopKeys, activity: &Activity) -> Option<Trouble> {
    const ENOUGH_REQUESTS: u64 = 100;
    const NEARLY_ALL: f64 = 0.9;
    top.keys.iter().filter(|client| client.requests >= ENOUGH_REQUESTS).find_map(|client| {
        let label = &client.key.label;
        let address = label.split('/').next()?.parse().ok().filter(is_private)?;
        let rule = activity.rules.iter().find(|rule| rule.name == client.key.rule)?;
        let part = share(client.requests, matched_since(top.since_ms, rule, activity));
        (part >= NEARLY_ALL).then(|| Trouble {
            headline: format!(
                "{} of the traffic of {} comes from the private address {address}",
                percent(part),
                rule.name
            ),
            fix: "If that is a load balancer, all its clients share one limit. Have Envoy trust \
                  its hop: set `xff_num_trusted_hops`, or run `penstock envoy-config --trusted-hops 1`.",
        })
    })
}

/// Clients' counts may cover less than the range, and never more than a day.
fn matched_since(since_ms: u64, rule: &RuleActivity, activity: &Activity) -> u64 {
    let within = |(steps, count): (u64, &u64)| {
        let end_ms = activity.start_ms + steps * activity.step_ms;
        *count as f64 * share(end_ms.saturating_sub(since_ms), activity.step_ms).min(1.0)
    };
    (1..).zip(&rule.matched).map(within).sum::<f64>() as u64
}

fn is_private(address: &IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => {
            let carrier_grade = matches!(address.octets(), [100, 64..128, ..]);
            address.is_private() || address.is_loopback() || carrier_grade
        }
        IpAddr::V6(address) => address.is_unique_local() || address.segments()[..4] == [0; 4],
    }
}

#[cfg(test)]
mod tests {
    use penstock_protocol::{
        api::{Key, KeyActivity},
        rules::Limit,
    };

    use super::*;

    /// 400 requests in each of four steps of 10 ms.
    fn activity() -> Activity {
        let (name, matched) = ("api".to_owned(), vec![400; 4]);
        let rule = RuleActivity { name, matched, ..RuleActivity::default() };
        Activity { start_ms: 0, step_ms: 10, rules: vec![rule] }
    }

    #[test]
    fn only_a_private_address_with_nearly_all_traffic_looks_like_a_load_balancer() {
        // The clients' counts cover the last 1,000 requests.
        let suspected = |label: &str, requests| {
            let key = Key { rule: "api".to_owned(), label: label.to_owned(), ..Key::default() };
            let keys = vec![KeyActivity { key, requests, ..KeyActivity::default() }];
            untrusted_hop(&TopKeys { since_ms: 15, keys }, &activity()).is_some()
        };
        assert!(suspected("10.0.3.7", 950) && suspected("fd00:1::/64", 1_000));
        assert!(!suspected("10.0.3.7", 600));
        assert!(!suspected("203.0.113.9", 1_000) && !suspected("…10.0", 1_000));
    }

    #[test]
    fn a_rule_that_is_off_or_for_another_group_is_not_expected_to_match() {
        let rule = |name| Rule::new(name, Limit::Count(0));
        let rules = [
            rule("api"),
            rule("typo"),
            Rule { mode: Mode::Off, ..rule("off") },
            Rule { groups: vec!["inner".to_owned()], ..rule("inner") },
        ];
        let trouble = never_matched(&rules, &activity(), "edge").unwrap();
        assert_eq!(trouble.headline, "typo has never matched a request");
    }
}
