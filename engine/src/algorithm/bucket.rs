//! One key's state, and its bytes.

use penstock_protocol::rules::Algorithm;

use super::{
    Meter, Terms,
    log::{Entry, Log},
    slots::{Holding, Slots},
    tokens::Tokens,
    unsettled::Unsettled,
    window::Window,
};
use crate::{
    time::{Micros, SECOND},
    varint::{put, take},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bucket {
    pub(super) edition: u16,
    /// When it last changed.
    pub(super) stamp: Micros,
    pub(super) expires: Micros,
    pub(super) banned_at: Option<Micros>,
    pub(super) unsettled: Unsettled,
    pub(super) usage: Usage,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Usage {
    Tokens(Tokens),
    Window(Window),
    Log(Log),
    Slots(Slots),
}

impl Usage {
    fn unused(algorithm: Algorithm, window_end: Micros, withheld: u64) -> Self {
        match algorithm {
            Algorithm::TokenBucket | Algorithm::LeakyBucket => {
                Self::Tokens(Tokens { used: withheld, carry: 0 })
            }
            Algorithm::FixedWindow | Algorithm::SlidingWindow => {
                Self::Window(Window { end: window_end, ..Window::default() })
            }
            Algorithm::SlidingLog => Self::Log(Log::default()),
            Algorithm::Concurrency => Self::Slots(Slots::default()),
        }
    }

    #[inline]
    pub(super) fn meter(&mut self) -> &mut dyn Meter {
        match self {
            Self::Tokens(tokens) => tokens,
            Self::Window(window) => window,
            Self::Log(log) => log,
            Self::Slots(slots) => slots,
        }
    }
}

impl Bucket {
    pub(super) fn unused(terms: &Terms) -> Self {
        Self {
            edition: terms.quota.edition,
            stamp: terms.now,
            expires: terms.now,
            banned_at: None,
            unsettled: Unsettled::default(),
            usage: Usage::unused(terms.quota.algorithm, terms.frame.end, terms.quota.withheld),
        }
    }

    /// From then on the bucket is as good as unused, and a store may drop it.
    pub fn expires(&self) -> Micros {
        self.expires
    }

    /// Writes about ten bytes for a token bucket or a window. They leave out the algorithm and the
    /// expiry, which a store keeps anyway, and every other time is relative to that expiry.
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.extend(self.edition.to_le_bytes());
        let life = self.expires.saturating_sub(self.stamp);
        let has_unsettled = self.unsettled.total() > 0;
        put(out, life << 2 | u64::from(self.banned_at.is_some()) << 1 | u64::from(has_unsettled));
        if let Some(banned_at) = self.banned_at {
            put(out, self.stamp.saturating_sub(banned_at));
        }
        // A lone amount is never 0, so a 0 can say that two follow.
        if self.unsettled.previous > 0 {
            put(out, 0);
            put(out, self.unsettled.previous);
        }
        if has_unsettled {
            put(out, self.unsettled.current);
        }
        match &self.usage {
            Usage::Tokens(tokens) => {
                put(out, tokens.used);
                put(out, tokens.carry);
            }
            Usage::Window(window) => {
                put(out, window.used);
                // A window nearly always expires whole seconds after its end, which are shorter to write.
                let past_end = self.expires.wrapping_sub(window.end);
                let in_seconds = past_end.is_multiple_of(SECOND);
                put(
                    out,
                    window.previous << 2 | u64::from(in_seconds) << 1 | u64::from(window.has_queue),
                );
                put(out, if in_seconds { past_end / SECOND } else { past_end });
            }
            Usage::Log(log) => {
                let mut later = self.expires;
                for entry in log.0.iter().rev() {
                    put(out, later.wrapping_sub(entry.at));
                    put(out, entry.amount);
                    later = entry.at;
                }
            }
            Usage::Slots(slots) => {
                for holding in &slots.0 {
                    put(out, holding.holder.into());
                    put(out, holding.slots);
                    put(out, self.expires.wrapping_sub(holding.until));
                }
            }
        }
    }

    pub fn decode(bytes: &[u8], algorithm: Algorithm, expires: Micros) -> Option<Self> {
        let (edition, mut rest) = bytes.split_first_chunk()?;
        let rest = &mut rest;
        let head = take(rest)?;
        let stamp = expires.saturating_sub(head >> 2);
        let banned_at = if head & 2 == 0 { None } else { Some(stamp.saturating_sub(take(rest)?)) };
        let unsettled = match if head & 1 == 0 { None } else { Some(take(rest)?) } {
            None => Unsettled::default(),
            Some(0) => Unsettled { previous: take(rest)?, current: take(rest)? },
            Some(current) => Unsettled { previous: 0, current },
        };
        let mut usage = Usage::unused(algorithm, 0, 0);
        match &mut usage {
            Usage::Tokens(tokens) => *tokens = Tokens { used: take(rest)?, carry: take(rest)? },
            Usage::Window(window) => {
                let (used, previous) = (take(rest)?, take(rest)?);
                let unit = if previous & 2 == 0 { 1 } else { SECOND };
                let end = expires.wrapping_sub(take(rest)?.wrapping_mul(unit));
                *window =
                    Window { used, previous: previous >> 2, end, has_queue: previous & 1 == 1 };
            }
            Usage::Log(log) => {
                log.0.reserve(rest.len() / 2 + 1);
                let mut at = expires;
                while !rest.is_empty() {
                    at = at.wrapping_sub(take(rest)?);
                    log.0.push(Entry { at, amount: take(rest)? });
                }
                log.0.reverse();
            }
            Usage::Slots(slots) => {
                while !rest.is_empty() {
                    slots.0.push(Holding {
                        holder: take(rest)?.try_into().ok()?,
                        slots: take(rest)?,
                        until: expires.wrapping_sub(take(rest)?),
                    });
                }
            }
        }
        let edition = u16::from_le_bytes(*edition);
        Some(Self { edition, stamp, expires, banned_at, unsettled, usage })
    }
}
