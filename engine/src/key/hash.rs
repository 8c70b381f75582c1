//! Inside Envoy a key goes by a plain 128-bit hash. That is sealed with the server's secret only
//! when it leaves, so counts do not depend on when, or whether, the secret arrives.

use penstock_protocol::Fingerprint;
use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher24;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct KeyHash(pub u128);

impl KeyHash {
    /// A four-round Feistel network: a keyed permutation, so a proxy can find the bucket that a
    /// fingerprint names, and nobody without the secret can test a guess against one.
    pub fn seal(self, secret: Fingerprint) -> Fingerprint {
        Fingerprint(feistel(self.0, secret, [0, 1, 2, 3]))
    }

    pub fn unseal(fingerprint: Fingerprint, secret: Fingerprint) -> Self {
        Self(feistel(fingerprint.0, secret, [3, 2, 1, 0]))
    }
}

fn feistel(block: u128, secret: Fingerprint, rounds: [u8; 4]) -> u128 {
    let hasher = SipHasher24::new_with_key(&secret.0.to_le_bytes());
    let (mut left, mut right) = ((block >> 64) as u64, block as u64);
    for round in rounds {
        let [a, b, c, d, e, f, g, h] = right.to_le_bytes();
        (left, right) = (right, left ^ hasher.hash(&[a, b, c, d, e, f, g, h, round]));
    }
    u128::from(right) << 64 | u128::from(left)
}
