use std::{collections::BTreeMap, fmt};

use penstock_protocol::{
    api::Proxy,
    sync::{QUOTA_LATENCY_BOUNDS, Revision},
};
use prometheus_client::{encoding::NoLabelSet, metrics::MetricType};

use super::{
    Snapshot,
    page::{Page, count},
};
use crate::traffic::Summary;

pub fn proxies(page: &mut Page, Snapshot { edition, traffic, .. }: &Snapshot) -> fmt::Result {
    let mut groups: BTreeMap<_, _> =
        traffic.groups.keys().map(|name| (&**name, Vec::new())).collect();
    traffic.proxies.iter().for_each(|proxy| groups.entry(&proxy.group).or_default().push(proxy));
    let states = groups.iter().flat_map(|(&group, proxies)| {
        ["current", "behind", "rejected", "stale"].map(|name| {
            let in_state = count(proxies, |proxy| state(proxy, &edition.revision) == name);
            ([("group", group), ("state", name)], in_state)
        })
    });
    page.gauges("proxies", "Proxies by whether they apply the newest rules.", states)?;

    let over_live = |read: fn(&Proxy) -> f64, combine: fn(f64, f64) -> f64| {
        groups.iter().map(move |(&group, proxies)| {
            let live = proxies.iter().filter(|proxy| !proxy.stale);
            ([("group", group)], live.map(|proxy| read(proxy)).fold(0.0, combine))
        })
    };
    let keys = over_live(|proxy| proxy.table.keys as f64, |a, b| a + b);
    page.gauges("table_keys", "Live keys in the proxies' tables.", keys)?;
    let fullest = over_live(|p| p.table.keys as f64 / p.table.max_keys.max(1) as f64, f64::max);
    page.gauges("table_use_ratio", "The share of max_keys in use on the fullest proxy.", fullest)?;
    let open = over_live(|proxy| proxy.quota.breaker_open.into(), |a, b| a + b);
    page.gauges("open_breakers", "Proxies that cannot reach the quota service.", open)?;
    let forgotten = traffic.groups.iter().map(|(group, t)| ([("group", &**group)], t.forgotten));
    page.counters("forgotten_keys", "Live keys given up for lack of room.", forgotten)
}

fn state(proxy: &Proxy, newest: &Revision) -> &'static str {
    match &proxy.rejected {
        _ if proxy.stale => "stale",
        Some(rejection) if rejection.revision == *newest => "rejected",
        _ if proxy.current => "current",
        _ => "behind",
    }
}

pub fn quota_calls(page: &mut Page, traffic: &Summary) -> fmt::Result {
    let groups =
        || traffic.groups.iter().map(|(group, totals)| (("group", &**group), totals.quota));
    let calls = groups().flat_map(|(group, quota)| {
        [("ok", quota.calls.saturating_sub(quota.failed_calls)), ("failed", quota.failed_calls)]
            .map(|(result, count)| ([group, ("result", result)], count))
    });
    page.counters("quota_calls", "Proxies' calls to the quota service.", calls)?;
    let decisions = groups().flat_map(|(group, quota)| {
        [
            ("local", quota.decided_locally),
            ("call", quota.decided_by_call),
            ("outage", quota.decided_by_outage),
        ]
        .map(|(source, count)| ([group, ("source", source)], count))
    });
    page.counters("fleet_decisions", "Decisions under fleet rules, by what made them.", decisions)?;

    let (name, help) =
        ("penstock_quota_call_duration_seconds", "Quota calls as proxies time them.");
    let mut metric = page.0.encode_descriptor(name, help, None, MetricType::Histogram)?;
    for (group, quota) in groups() {
        let bounds =
            QUOTA_LATENCY_BOUNDS.iter().map(|&micros| micros as f64 / 1e6).chain([f64::MAX]);
        let buckets: Vec<_> = bounds.zip(quota.latency).collect();
        let calls = quota.latency.into_iter().fold(0, u64::saturating_add);
        let seconds = quota.latency_sum_micros as f64 / 1e6;
        metric
            .encode_family(&[group])?
            .encode_histogram::<NoLabelSet>(seconds, calls, &buckets, None)?;
    }
    Ok(())
}
