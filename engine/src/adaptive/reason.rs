use std::fmt;

use serde::{Deserialize, Serialize};

use super::signal::Reading;

/// Why the limit or the circuit last changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Reason {
    #[default]
    Untouched,
    Cut(Reading),
    Eased(Reading),
    Measuring,
    Raised,
    RaisedBlind,
    Restored,
    Tripped(Reading),
    Closed,
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut compare = |action: &str, reading: &Reading, relation: &str| {
            let Reading { signal, value, threshold, .. } = *reading;
            let (value, threshold) = (signal.show(value), signal.show(threshold));
            write!(out, "{action}: {} was {value}, {relation} of {threshold}", signal.name())
        };
        match self {
            Self::Cut(reading) => compare("Cut", reading, "over its target"),
            Self::Eased(reading) => compare("Eased", reading, "nearing its target"),
            Self::Tripped(reading) => compare("Circuit opened", reading, "over its trip level"),
            Self::Untouched => out.write_str("At the rule's own limit: no cut has been needed"),
            Self::Measuring => out.write_str("Halved briefly, to measure the unloaded latency"),
            Self::Raised => out.write_str("Raised: the upstream has room"),
            Self::RaisedBlind => out.write_str("Raised: no fresh signal calls for a lower limit"),
            Self::Restored => out.write_str("Back at the rule's own limit"),
            Self::Closed => out.write_str("Circuit closed: the probes were healthy"),
        }
    }
}
