//! What a call must meet before a store sees it. Within these bounds the Lua script is exact.

use penstock_engine::time::LONGEST;
use penstock_protocol::{
    quota::{Ask, Call, MAX_ASKS, Quota, Step},
    rules::{Algorithm, MAX_COUNT},
};

/// Room for [`MAX_ASKS`] asks, each with a quota of its own.
pub const MAX_CALL_BYTES: usize = MAX_ASKS * 1_024;

#[derive(Debug, thiserror::Error)]
pub enum BadCall {
    #[error("the body is not a quota call: {0}")]
    Syntax(#[from] serde_json::Error),
    #[error("a call holds at most {MAX_ASKS} asks and as many quotas")]
    TooLarge,
    #[error("quotas[{0}]: {1}")]
    Quota(usize, &'static str),
    #[error("asks[{0}]: {1}")]
    Ask(usize, &'static str),
}

pub fn check(call: &Call) -> Result<(), BadCall> {
    if call.asks.len().max(call.quotas.len()) > MAX_ASKS {
        return Err(BadCall::TooLarge);
    }
    for (index, quota) in call.quotas.iter().enumerate() {
        check_quota(quota).map_err(|fault| BadCall::Quota(index, fault))?;
    }
    for (index, Ask(quota, _, step)) in call.asks.iter().enumerate() {
        if *quota as usize >= call.quotas.len() {
            return Err(BadCall::Ask(index, "there is no quota with that index"));
        }
        if matches!(step, Step::Settle(settle) if settle.mark > MAX_COUNT) {
            return Err(BadCall::Ask(index, "the mark did not come from this service"));
        }
    }
    Ok(())
}

fn check_quota(quota: &Quota) -> Result<(), &'static str> {
    let has_burst = matches!(quota.algorithm, Algorithm::TokenBucket | Algorithm::LeakyBucket);
    let has_period = quota.algorithm != Algorithm::Concurrency && quota.capacity > 0;
    if quota.count.max(quota.capacity) > MAX_COUNT {
        Err("count and capacity are at most 2^53")
    } else if quota.period.max(quota.ban).max(quota.max_delay) > LONGEST {
        Err("period, ban and max_delay are at most ten years")
    } else if has_period && quota.period == 0 {
        Err("the period is missing")
    } else if !has_burst && quota.capacity != quota.count {
        Err("capacity differs from count only for a token or leaky bucket")
    } else if quota.calendar.is_some() && quota.algorithm != Algorithm::FixedWindow {
        Err("only a fixed window follows a calendar")
    } else {
        Ok(())
    }
}
