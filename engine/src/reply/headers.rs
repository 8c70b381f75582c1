//! The RateLimit headers.

use std::fmt::NumBuffer;

use penstock_protocol::{
    quota::{Quota, Verdict},
    rules::{Algorithm, HeaderStyle},
};

use super::{Standing, seconds};
use crate::{policy::CompiledRule, time::SECOND};

/// Keeps the headers of a request that matches very many rules within what proxies accept.
/// The nearest rule is listed besides.
const MOST_POLICIES: usize = 8;
/// A structured field's integers have at most 15 digits.
const LARGEST_FIELD_INTEGER: u64 = 999_999_999_999_999;

/// How a header joins those that the upstream sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    Add,
    Replace,
}

/// Lists the policies that apply, and says what is left of the one nearest to refusing.
pub fn quota_headers(
    style: HeaderStyle,
    standings: &[Standing],
    mut emit: impl FnMut(&'static str, &[u8], Merge),
) {
    let counted = || standings.iter().filter_map(|standing| Some((standing, standing.quota?)));
    let nearest = counted()
        .min_by_key(|(standing, _)| (standing.answer.remaining, u64::MAX - standing.reset()));
    let Some((nearest, nearest_quota)) = nearest else { return };

    if matches!(style, HeaderStyle::Ietf | HeaderStyle::Both) {
        let mut field = Field(Vec::with_capacity(128));
        field.policy(nearest.rule, nearest_quota);
        let mut last = nearest.rule;
        for (standing, quota) in counted().take(MOST_POLICIES) {
            // A key with several values has a standing for each.
            if !std::ptr::eq(standing.rule, nearest.rule) && !std::ptr::eq(standing.rule, last) {
                field.text(", ").policy(standing.rule, quota);
            }
            last = standing.rule;
        }
        emit("ratelimit-policy", &field.0, Merge::Add);

        field.0.clear();
        field.name(nearest.rule).text(";r=").integer(nearest.answer.remaining);
        if nearest_quota.algorithm != Algorithm::Concurrency
            && nearest.answer.verdict != Verdict::Never
        {
            field.text(";t=").integer(nearest.reset());
        }
        emit("ratelimit", &field.0, Merge::Add);
    }
    if matches!(style, HeaderStyle::XRatelimit | HeaderStyle::Both) {
        let reset =
            if nearest_quota.algorithm == Algorithm::Concurrency { 0 } else { nearest.reset() };
        for (name, number) in [
            ("x-ratelimit-limit", nearest_quota.count),
            ("x-ratelimit-remaining", nearest.answer.remaining),
            ("x-ratelimit-reset", reset),
        ] {
            // Clients read these as one number, so they cannot stand beside the upstream's.
            emit(name, number.format_into(&mut NumBuffer::new()).as_bytes(), Merge::Replace);
        }
    }
}

/// The text of a structured field.
struct Field(Vec<u8>);

impl Field {
    fn policy(&mut self, rule: &CompiledRule, quota: &Quota) {
        self.name(rule).text(";q=");
        if quota.algorithm == Algorithm::Concurrency {
            self.integer(quota.count).text(";qu=\"concurrent-requests\"");
        } else if quota.period.is_multiple_of(SECOND) {
            self.integer(quota.count).text(";w=").integer(seconds(quota.period).max(1));
        } else {
            // A window is whole seconds, so 10 per 100 ms is told as 100 per second.
            let window = seconds(quota.period);
            let count =
                u128::from(quota.count) * u128::from(window * SECOND) / u128::from(quota.period);
            self.integer(count.try_into().unwrap_or(u64::MAX)).text(";w=").integer(window);
        }
    }

    /// Rule names hold nothing that needs escaping.
    fn name(&mut self, rule: &CompiledRule) -> &mut Self {
        self.text("\"").text(&rule.name).text("\"")
    }

    fn integer(&mut self, number: u64) -> &mut Self {
        self.text(number.min(LARGEST_FIELD_INTEGER).format_into(&mut NumBuffer::new()))
    }

    #[inline]
    fn text(&mut self, text: &str) -> &mut Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }
}
