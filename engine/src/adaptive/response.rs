//! What a response's headers say of the upstream's health.

use super::orca;
use crate::time::{MILLISECOND, Micros};

/// Envoy's router gives the whole milliseconds from the request's last byte to the response.
const SERVICE_TIME: &str = "x-envoy-upstream-service-time";

/// UNKNOWN, DEADLINE_EXCEEDED, INTERNAL, UNAVAILABLE and DATA_LOSS: the codes that map to a 5xx
/// and that a caller cannot bring about by itself.
const GRPC_FAILURES: [&[u8]; 5] = [b"2", b"4", b"13", b"14", b"15"];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Response {
    pub failed: bool,
    pub load: orca::Report,
    /// The upstream's part of the time, without what the client took to send its body.
    pub took_at_most: Option<Micros>,
}

impl Response {
    /// Each header that is read costs a call to Envoy.
    pub fn read(
        header: &dyn Fn(&str) -> Option<Vec<u8>>,
        with_load: bool,
        looks_slow: bool,
    ) -> Self {
        let failed = match header(":status").as_deref() {
            Some([b'5', ..]) => true,
            Some(b"200") => {
                header("grpc-status").is_some_and(|code| GRPC_FAILURES.contains(&&*code))
            }
            _ => false,
        };
        let report =
            with_load.then(|| header(orca::HEADER).or_else(|| header(orca::BINARY_HEADER)));
        let took_at_most = looks_slow.then(|| rounded_up(&header(SERVICE_TIME)?)).flatten();
        let load = report.flatten().map(|value| orca::Report::parse(&value)).unwrap_or_default();
        Self { failed, load, took_at_most }
    }
}

fn rounded_up(millis: &[u8]) -> Option<Micros> {
    let millis: u64 = str::from_utf8(millis).ok()?.parse().ok()?;
    Some(millis.saturating_add(1).saturating_mul(MILLISECOND))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_upstreams_own_faults_are_failures() {
        for (status, grpc, failed) in [
            ("200", None, false),
            ("429", None, false),
            ("500", None, true),
            ("504", None, true),
            ("200", Some("5"), false),
            ("200", Some("14"), true),
        ] {
            let header =
                |name: &str| if name == ":status" { Some(status) } else { grpc }.map(Vec::from);
            assert_eq!(Response::read(&header, false, false).failed, failed, "{status} {grpc:?}");
        }
    }
}
