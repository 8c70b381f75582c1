//! The ORCA load report that an upstream may put on its responses.

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use serde::Deserialize;

/// `TEXT name=value, ...`, `JSON {...}` or `BIN <base64 protobuf>`.
pub const HEADER: &str = "endpoint-load-metrics";
/// Base64 protobuf, as gRPC servers send it.
pub const BINARY_HEADER: &str = "endpoint-load-metrics-bin";

/// Longer reports are ignored.
const MAX_BYTES: usize = 8_192;
/// ORCA lets use exceed 1, over a soft limit. Ten times over is a mistake, such as a percentage.
const MAX_SHARE: f64 = 10.0;

/// Shares, where 1 is fully used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Report {
    #[serde(rename = "cpu_utilization", alias = "cpuUtilization")]
    pub cpu: Option<f64>,
    #[serde(rename = "mem_utilization", alias = "memUtilization")]
    pub memory: Option<f64>,
}

impl Report {
    /// Reads the value of either header. What is malformed is left out.
    pub fn parse(value: &[u8]) -> Self {
        let report = Self::parse_any_form(value).unwrap_or_default();
        let plausible = |share: &f64| (0.0..=MAX_SHARE).contains(share);
        Self { cpu: report.cpu.filter(plausible), memory: report.memory.filter(plausible) }
    }

    fn parse_any_form(value: &[u8]) -> Option<Self> {
        let text = str::from_utf8(value).ok().filter(|text| text.len() <= MAX_BYTES)?.trim();
        match text.split_once(' ') {
            Some((form, rest)) if form.eq_ignore_ascii_case("TEXT") => Some(Self::from_text(rest)),
            Some((form, rest)) if form.eq_ignore_ascii_case("JSON") => {
                serde_json::from_str(rest).ok()
            }
            Some((form, rest)) if form.eq_ignore_ascii_case("BIN") => Self::from_binary(rest),
            Some(_) => None,
            None => Self::from_binary(text),
        }
    }

    fn from_text(text: &str) -> Self {
        let mut report = Self::default();
        for (name, value) in text.split(',').filter_map(|pair| pair.split_once(['=', ':'])) {
            match name.trim() {
                "cpu_utilization" => report.cpu = value.trim().parse().ok(),
                "mem_utilization" => report.memory = value.trim().parse().ok(),
                _ => {}
            }
        }
        report
    }

    /// Protobuf writers put fields in order, and these are the first two of `OrcaLoadReport`.
    fn from_binary(text: &str) -> Option<Self> {
        const CPU_TAG: u8 = 1 << 3 | 1;
        const MEMORY_TAG: u8 = 2 << 3 | 1;
        let bytes = STANDARD_NO_PAD.decode(text.trim().trim_end_matches('=')).ok()?;
        let mut rest = bytes.as_slice();
        let mut double = |tag: u8| {
            let (value, after) = rest.strip_prefix(&[tag])?.split_first_chunk()?;
            rest = after;
            Some(f64::from_le_bytes(*value))
        };
        Some(Self { cpu: double(CPU_TAG), memory: double(MEMORY_TAG) })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_every_form() {
        for value in [
            "TEXT cpu_utilization=0.5, mem_utilization=0.25, named_metrics.queue=7",
            "text  rps_fractional=10,mem_utilization : 0.25,cpu_utilization=5e-1 ",
            r#"JSON {"cpu_utilization": 0.5, "mem_utilization": 0.25, "named_metrics": {"a": 1}}"#,
            r#"JSON {"cpuUtilization": 0.5, "memUtilization": 0.25}"#,
            "BIN CQAAAAAAAOA/EQAAAAAAANA/",
            "CQAAAAAAAOA/EQAAAAAAANA/GAU=",
        ] {
            let expected = Report { cpu: Some(0.5), memory: Some(0.25) };
            assert_eq!(Report::parse(value.as_bytes()), expected, "{value}");
        }
    }

    #[test]
    fn leaves_out_what_makes_no_sense() {
        for cpu in ["NaN", "inf", "-0.1", "85", "high", ""] {
            let value = format!("TEXT cpu_utilization={cpu},mem_utilization=1.5");
            assert_eq!(Report::parse(value.as_bytes()), Report { cpu: None, memory: Some(1.5) });
        }
        for value in [&b"JSON {"[..], b"BIN !", b"CQAA", b"\xff", b"", b"XML <cpu/>"] {
            assert_eq!(Report::parse(value), Report::default());
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn any_text_gives_plausible_shares(
            value in "(TEXT |JSON |BIN |CQ)?(cpu_utilization|[=,:{}\"]|[0-9.e-]{1,4}|[A-Z/+]{4}|.){0,12}",
        ) {
            let report = Report::parse(value.as_bytes());
            for share in report.cpu.into_iter().chain(report.memory) {
                prop_assert!((0.0..=MAX_SHARE).contains(&share));
            }
        }
    }
}
