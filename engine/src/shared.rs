//! Envoy's shared data: the only memory that a proxy's workers have in common.

use serde::{Serialize, de::DeserializeOwned};
use siphasher::sip::SipHasher13;

/// Each call takes a lock that the whole process shares. Keys can never be deleted.
pub trait SharedData {
    fn get(&self, key: &[u8]) -> Option<(Vec<u8>, u32)>;
    /// Writes the value if the key's version is still `version`. With None, only if the key has
    /// never been written.
    fn compare_and_swap(&self, key: &[u8], value: &[u8], version: Option<u32>) -> bool;
}

/// A failed swap means that another worker's succeeded, so only a broken host gets this far.
pub(crate) const MAX_SWAPS: u32 = 10_000;

/// Old and new builds of the filter share the data while they overlap. Raise this with any change
/// to a record's bytes.
const FORMAT: u8 = b'3';

/// The keys of one group of proxies, apart from other groups' and other plugins'.
#[derive(Clone, Copy, Debug)]
pub struct Namespace([u8; 11]);

/// What a key holds. With a number, it names a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Control,
    Claim,
    Rules,
    Bans,
    Ledger,
    HeavyKeys,
    Adaptive,
    CounterPage,
    ListPage,
}

/// Envoy copies a key into a C++ string, which holds up to 15 bytes without allocating.
pub type Key = [u8; 15];

impl Namespace {
    pub fn new(group: &str) -> Self {
        let [a, b, c, d, e, f, ..] = SipHasher13::new().hash(group.as_bytes()).to_le_bytes();
        Self([b'p', b's', b't', b'k', FORMAT, a, b, c, d, e, f])
    }

    /// Only the low 24 bits of `number` count.
    pub fn key(&self, kind: Kind, number: u32) -> Key {
        let [a, b, c, d, e, f, g, h, i, j, k] = self.0;
        let [low, middle, high, _] = number.to_le_bytes();
        [a, b, c, d, e, f, g, h, i, j, k, kind as u8, low, middle, high]
    }
}

/// Reads a record. One that is missing or unreadable counts as the default.
pub fn read<T: DeserializeOwned + Default>(shared: &impl SharedData, key: &Key) -> T {
    shared.get(key).and_then(|(bytes, _)| postcard::from_bytes(&bytes).ok()).unwrap_or_default()
}

/// Changes a record atomically, and returns what `change` did. It may run more than once.
pub fn update<T, R>(
    shared: &impl SharedData,
    key: &Key,
    mut change: impl FnMut(&mut T) -> R,
) -> Option<R>
where
    T: Serialize + DeserializeOwned + Default,
{
    update_bytes(shared, key, |bytes| {
        let mut record = postcard::from_bytes(bytes).unwrap_or_default();
        let result = change(&mut record);
        let changed = postcard::to_allocvec(&record).ok().filter(|new| new != bytes);
        (changed, result)
    })
}

/// As [`update`], on plain bytes. `change` returns the new value, if any.
pub fn update_bytes<R>(
    shared: &impl SharedData,
    key: &Key,
    mut change: impl FnMut(&[u8]) -> (Option<Vec<u8>>, R),
) -> Option<R> {
    (0..MAX_SWAPS).find_map(|_| {
        let (bytes, version) = shared.get(key).unzip();
        let (new, result) = change(&bytes.unwrap_or_default());
        new.is_none_or(|new| shared.compare_and_swap(key, &new, version)).then_some(result)
    })
}
