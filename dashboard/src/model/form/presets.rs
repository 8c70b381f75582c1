//! Starting points for a new rule.

use penstock_engine::rules::parse_rule;
use penstock_protocol::rules::Rule;

/// Each with its label.
pub fn all() -> impl Iterator<Item = (&'static str, Rule)> {
    PRESETS.into_iter().filter_map(|(label, rule)| Some((label, parse_rule(rule).ok()?)))
}

pub(super) const PRESETS: [(&str, &str); 6] = [
    ("Per address", "{name: per-address, key: ip, limit: 100/min}"),
    ("Per API key", "{name: per-api-key, key: 'header:x-api-key', limit: 1000/min, burst: 200}"),
    (
        "Login guard",
        "{name: login, description: Slow down password guessing, key: ip, limit: 5/min, ban: 15m,
          match: {methods: POST, paths: /login}, count: {status: [401, 403]}}",
    ),
    (
        "Monthly quota",
        "{name: monthly-quota, key: 'header:x-api-key', limit: 100000/month, scope: fleet}",
    ),
    (
        "Requests in flight",
        "{name: in-flight, key: 'header:x-tenant', algorithm: concurrency, limit: 20}",
    ),
    (
        "Protect an upstream",
        "{name: upstream-health, limit: 1000/s,
          adaptive: {target: {latency_p95: 200ms}, min: 50/s}}",
    ),
];
