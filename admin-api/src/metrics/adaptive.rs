use std::fmt;

use penstock_protocol::sync::{AdaptiveStatus, Circuit};

use super::page::{Page, count};
use crate::traffic::Summary;

pub fn limits(page: &mut Page, traffic: &Summary) -> fmt::Result {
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
