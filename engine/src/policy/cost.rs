//! What a request costs.

use penstock_protocol::rules::{Cost, CostSource, MAX_COUNT};

use crate::request::Request;

pub fn up_front(cost: &Cost, request: &Request) -> u64 {
    match cost {
        Cost::Read { from: CostSource::Header(name), default } => {
            // The client chooses this, so it is never free, and the dearest of several counts.
            let stated = request.header(name).iter().filter_map(|value| parse_cost(value)).max();
            stated.unwrap_or(*default).max(1)
        }
        Cost::Fixed(cost) | Cost::Read { default: cost, .. } => *cost,
    }
}

/// A number that is not negative. A fraction is rounded up.
pub fn parse_cost(value: &[u8]) -> Option<u64> {
    let text = str::from_utf8(value).ok()?.trim();
    let fractional = || text.parse::<f64>().ok().filter(|cost| *cost >= 0.0);
    let cost = text.parse().ok().or_else(|| Some(fractional()?.ceil() as u64))?;
    Some(cost.min(MAX_COUNT))
}
