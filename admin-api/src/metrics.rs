//! `/metrics`. Labels name only rules, groups and states, never a key or a proxy, so the number of
//! series does not follow the traffic.

use std::{collections::BTreeMap, fmt, sync::Arc};

use penstock_protocol::{
    api::Proxy,
    rules::Mode,
    sync::{AdaptiveStatus, Circuit, Counts, QUOTA_LATENCY_BOUNDS, Revision},
};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, NoLabelSet, prometheus_text},
    metrics::MetricType,
    registry::Registry,
};

use crate::{
    quota,
    rulebook::Edition,
    server::App,
    traffic::{HOUR, Summary},
};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub struct Snapshot {
    edition: Arc<Edition>,
    traffic: Summary,
    now_ms: u64,
    bans: usize,
    file_error: bool,
    failed_writes: u64,
}

impl Snapshot {
    /// Shows only counts that are on disk. Otherwise a crash would make a counter fall, which
    /// Prometheus takes for a restart from zero and so for a huge burst.
    pub async fn take(app: &App) -> Self {
        let edition = app.rules.current();
        let newest = edition.saved_revision().cloned();
        let (traffic, now_ms) =
            app.traffic.save(move |ledger, now| (ledger.summary(newest.as_ref(), now), now)).await;
        Self {
            edition,
            traffic,
            now_ms,
            bans: app.bans.count(now_ms),
            file_error: app.rules.watched().is_some_and(|file| file.error.is_some()),
            failed_writes: app.db.failed_writes(),
        }
    }
}

/// A quota replica has no snapshot.
pub fn render(quota: &quota::Service, snapshot: Option<Snapshot>) -> Result<String, fmt::Error> {
    let mut registry = Registry::default();
    quota.register_metrics(&mut registry);
    registry.register_collector(Box::new(Figures(snapshot)));
    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry)?;
    Ok(text)
}

struct Figures(Option<Snapshot>);

impl fmt::Debug for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Figures")
    }
}

impl Collector for Figures {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let page = &mut Page(encoder);
        let version = ([("version", env!("CARGO_PKG_VERSION"))], 1.0);
        page.gauges("build_info", "The server's version.", [version])?;
        let Some(snapshot) = &self.0 else { return Ok(()) };
        outcomes(page, snapshot)?;
        server(page, snapshot)?;
        proxies(page, snapshot)?;
        quota_calls(page, &snapshot.traffic)?;
        adaptive(page, &snapshot.traffic)
    }
}

fn outcomes(page: &mut Page, Snapshot { edition, traffic, now_ms, .. }: &Snapshot) -> fmt::Result {
    let mut all = Counts::default();
    traffic.groups.values().for_each(|totals| all += totals.outcomes);
    let requests = [("allowed", all.passed()), ("denied", all.denied)];
    let requests = requests.map(|(outcome, count)| ([("outcome", outcome)], count));
    page.counters("requests", "Requests seen by all proxies.", requests)?;

    // A removed rule lingers for an hour, so that its last decisions are scraped.
    let mut rules: BTreeMap<_, _> =
        edition.file.rules.iter().map(|r| (&*r.name, Counts::default())).collect();
    for (name, (counts, last_ms)) in &traffic.rules {
        if rules.contains_key(&**name)
            || edition.saved_revision().is_none()
            || last_ms + HOUR > *now_ms
        {
            rules.insert(name, *counts);
        }
    }
    let decisions =
        rules.into_iter().flat_map(|(rule, Counts { allowed, denied, delayed, shadow_denied })| {
            [
                ("allowed", allowed),
                ("denied", denied),
                ("delayed", delayed),
                ("shadow_denied", shadow_denied),
            ]
            .map(|(outcome, count)| ([("rule", rule), ("outcome", outcome)], count))
        });
    page.counters("decisions", "Decisions by each rule.", decisions)
}

fn server(page: &mut Page, snapshot: &Snapshot) -> fmt::Result {
    let Edition { file, revision, .. } = &*snapshot.edition;
    let modes = [("enforce", Mode::Enforce), ("shadow", Mode::Shadow), ("off", Mode::Off)];
    let rules =
        modes.map(|(name, mode)| ([("mode", name)], count(&file.rules, |r| r.mode == mode)));
    page.gauges("rules", "Saved rules.", rules)?;
    page.gauges(
        "rules_revision",
        "The number of the newest revision.",
        [([], revision.number as f64)],
    )?;
    let file_error = ([], f64::from(snapshot.file_error));
    page.gauges("rule_file_error", "1 while the watched rule file is refused.", [file_error])?;
    page.gauges(
        "bans",
        "Bans in force that were made through the API.",
        [([], snapshot.bans as f64)],
    )?;
    page.counters(
        "storage_errors",
        "Failed writes to the database.",
        [([], snapshot.failed_writes)],
    )
}

fn proxies(page: &mut Page, Snapshot { edition, traffic, .. }: &Snapshot) -> fmt::Result {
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

fn quota_calls(page: &mut Page, traffic: &Summary) -> fmt::Result {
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

fn adaptive(page: &mut Page, traffic: &Summary) -> fmt::Result {
    type Read = fn(&AdaptiveStatus) -> Option<f64>;
    let by_rule = || {
        traffic.adaptive.chunk_by(|a, b| a.rule == b.rule).map(|all| (("rule", &*all[0].rule), all))
    };
    let mean = |read: Read| {
        by_rule().filter_map(move |(rule, all)| {
            let readings: Vec<_> = all.iter().filter_map(|it| read(&it.status)).collect();
            (!readings.is_empty())
                .then(|| ([rule], readings.iter().sum::<f64>() / readings.len() as f64))
        })
    };
    let worst = |label: &'static str, scale: f64, signals: [(&'static str, Read); 3]| {
        by_rule().flat_map(move |(rule, all)| {
            signals.into_iter().filter_map(move |(name, read)| {
                let worst = all.iter().filter_map(|it| read(&it.status)).reduce(f64::max)?;
                Some(([rule, (label, name)], worst / scale))
            })
        })
    };
    page.gauges(
        "adaptive_limit",
        "The limit in force, as a mean over proxies.",
        mean(|s| Some(s.limit)),
    )?;
    let help = "Requests admitted a second, as a mean over proxies.";
    page.gauges("adaptive_admitted_rate", help, mean(|status| status.signals.rate))?;
    let circuits = by_rule().flat_map(|(rule, all)| {
        [("closed", Circuit::Closed), ("open", Circuit::Open), ("probing", Circuit::Probing)].map(
            |(name, state)| ([rule, ("state", name)], count(all, |it| it.status.circuit == state)),
        )
    });
    page.gauges("adaptive_circuits", "Proxies by the state of the rule's circuit.", circuits)?;
    let latencies: [(_, Read); 3] = [
        ("mean", |status| status.signals.latency_mean_ms),
        ("p95", |status| status.signals.latency_p95_ms),
        ("p99", |status| status.signals.latency_p99_ms),
    ];
    let help = "Upstream latency on the worst proxy.";
    page.gauges("adaptive_latency_seconds", help, worst("statistic", 1e3, latencies))?;
    let shares: [(_, Read); 3] = [
        ("error_rate", |status| status.signals.error_rate),
        ("cpu", |status| status.signals.cpu),
        ("memory", |status| status.signals.memory),
    ];
    page.gauges(
        "adaptive_signal_ratio",
        "Upstream health on the worst proxy.",
        worst("signal", 1.0, shares),
    )
}

fn count<T>(items: &[T], is_counted: impl Fn(&T) -> bool) -> f64 {
    items.iter().filter(|item| is_counted(item)).count() as f64
}

struct Page<'a>(DescriptorEncoder<'a>);

type Labels<'a, const N: usize> = [(&'static str, &'a str); N];

impl Page<'_> {
    fn counters<'a, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Labels<'a, N>, u64)>,
    ) -> fmt::Result {
        let name = format!("penstock_{name}");
        let mut metric = self.0.encode_descriptor(&name, help, None, MetricType::Counter)?;
        samples.into_iter().try_for_each(|(labels, value)| match N {
            0 => metric.encode_counter::<NoLabelSet, _, u64>(&value, None),
            _ => metric.encode_family(&labels)?.encode_counter::<NoLabelSet, _, u64>(&value, None),
        })
    }

    fn gauges<'a, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Labels<'a, N>, f64)>,
    ) -> fmt::Result {
        let name = format!("penstock_{name}");
        let mut metric = self.0.encode_descriptor(&name, help, None, MetricType::Gauge)?;
        samples.into_iter().try_for_each(|(labels, value)| match N {
            0 => metric.encode_gauge(&value),
            _ => metric.encode_family(&labels)?.encode_gauge(&value),
        })
    }
}
