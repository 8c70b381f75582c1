//! Slows down the guessing of tokens.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv6Addr},
};

use super::Hash;

const MAX_GUESSES: usize = 10;
const WINDOW_MS: u64 = 60_000;
/// Beyond this many addresses, all further ones share one allowance.
const MAX_ADDRESSES: usize = 10_000;

/// Only different wrong tokens count, so a client that repeats an old token locks nobody out.
#[derive(Default)]
pub struct Throttle {
    guesses: HashMap<IpAddr, Guesses>,
    swept_ms: u64,
}

#[derive(Default)]
struct Guesses {
    until_ms: u64,
    tokens: Vec<Hash>,
}

impl Throttle {
    /// How long the address must wait before its next guess is looked at.
    pub fn wait_ms(&self, address: IpAddr, now_ms: u64) -> Option<u64> {
        let guesses = self.guesses.get(&self.slot(address))?;
        let is_blocked = guesses.tokens.len() >= MAX_GUESSES && guesses.until_ms > now_ms;
        is_blocked.then(|| guesses.until_ms - now_ms)
    }

    pub fn note_wrong(&mut self, address: IpAddr, token: Hash, now_ms: u64) {
        if now_ms.abs_diff(self.swept_ms) >= WINDOW_MS {
            self.guesses.retain(|_, guesses| guesses.until_ms > now_ms);
            self.swept_ms = now_ms;
        }
        let guesses = self.guesses.entry(self.slot(address)).or_default();
        if guesses.until_ms <= now_ms {
            *guesses = Guesses { until_ms: now_ms + WINDOW_MS, tokens: Vec::new() };
        }
        if guesses.tokens.len() < MAX_GUESSES && !guesses.tokens.contains(&token) {
            guesses.tokens.push(token);
        }
    }

    fn slot(&self, address: IpAddr) -> IpAddr {
        let network = match address.to_canonical() {
            IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits() >> 64 << 64).into(),
            v4 => v4,
        };
        let has_room = self.guesses.len() < MAX_ADDRESSES || self.guesses.contains_key(&network);
        if has_room { network } else { IpAddr::from([0; 4]) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guess(
        throttle: &mut Throttle,
        address: &str,
        tokens: impl Iterator<Item = u8>,
    ) -> Option<u64> {
        let address = address.parse().unwrap();
        tokens.for_each(|token| throttle.note_wrong(address, [token; 32], 1_000));
        throttle.wait_ms(address, 2_000)
    }

    #[test]
    fn ten_different_guesses_block_one_network_for_a_minute() {
        let mut throttle = Throttle::default();
        assert_eq!(guess(&mut throttle, "2001:db8::1", 0..9), None);
        assert_eq!(guess(&mut throttle, "2001:db8::2", 9..10), Some(59_000));
        assert_eq!(guess(&mut throttle, "2001:db8:1::1", 0..1), None);
        assert_eq!(throttle.wait_ms("2001:db8::1".parse().unwrap(), 61_000), None);
    }

    #[test]
    fn repeating_one_wrong_token_blocks_nobody() {
        assert_eq!(guess(&mut Throttle::default(), "192.0.2.1", [7; 100].into_iter()), None);
    }
}
