//! The bytes of one page, changed in place.
//!
//! A page is the time of its latest write and its length, then its slots, oldest first, then padding.
//! A slot is its id (48 bits) with its payload's length (16), its expiry (56) with its rank (8), its
//! rule's tag (16), and the payload. Numbers are little-endian.

use std::ops::Range;

use super::{Address, Budget, eviction};
use crate::time::Micros;

const PAGE_HEAD: usize = 10;
const SLOT_HEAD: usize = 18;

/// A page that grew a slot at a time would pass through twenty of the size classes of Envoy's
/// allocator, and leave half as much again stranded in them. So it takes a few long steps, the
/// first to what it is likely to need at `max_keys`. Each size leaves a byte for a C++ string's NUL.
const LARGEST_UNPADDED: usize = 127;
const PADDED_SIZES: [usize; 3] = [895, 1_151, 1_535];

/// A page as it was read, for one address.
pub struct Page {
    address: Address,
    bytes: Vec<u8>,
    version: Option<u32>,
    now: Micros,
    /// The address's slot, live or expired.
    slot: Option<Slot>,
}

#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub expires: Micros,
    pub rank: Rank,
    pub payload: &'a [u8],
}

/// How much an entry deserves to stay: enforced above shadow, then by how used it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank(u8);

impl Rank {
    const ENFORCED: u8 = 128;
    const EXHAUSTED: u8 = 127;

    pub fn new(remaining: u64, capacity: u64, is_shadow: bool) -> Self {
        // Rounded up, so that only a bucket with nothing left ranks as exhausted.
        let spare = remaining.saturating_mul(Self::EXHAUSTED.into()).div_ceil(capacity.max(1));
        let used = Self::EXHAUSTED - spare.min(Self::EXHAUSTED.into()) as u8;
        Self(if is_shadow { used } else { used | Self::ENFORCED })
    }

    pub(super) fn is_shadow(self) -> bool {
        self.0 < Self::ENFORCED
    }

    pub(super) fn is_exhausted(self) -> bool {
        self.0 & Self::EXHAUSTED == Self::EXHAUSTED
    }
}

#[derive(Clone, Debug)]
pub(super) struct Slot {
    pub span: Range<usize>,
    id: u64,
    pub expires: Micros,
    pub rank: Rank,
    pub tag: u16,
}

impl Page {
    pub(super) fn new(address: Address, stored: Option<(Vec<u8>, u32)>, now: Micros) -> Self {
        let (bytes, version) = stored.unzip();
        let mut bytes = bytes.unwrap_or_default();
        bytes.truncate(length_of(&bytes));
        // A worker that read the clock and then stalled must not reopen a window that another has
        // already seen end, so time never runs backwards on a page.
        let now = now.max(bytes.first_chunk().map_or(0, |time| u64::from_le_bytes(*time)));
        let slot = slots(&bytes).find(|slot| slot.id == address.id);
        Self { address, bytes, version, now, slot }
    }

    pub fn now(&self) -> Micros {
        self.now
    }

    /// The live entry at the address.
    pub fn entry(&self) -> Option<Entry<'_>> {
        let slot = self.slot.as_ref().filter(|slot| slot.expires > self.now)?;
        let payload = self.bytes.get(slot.span.start + SLOT_HEAD..slot.span.end)?;
        Some(Entry { expires: slot.expires, rank: slot.rank, payload })
    }

    pub(super) fn address(&self) -> Address {
        self.address
    }

    pub(super) fn version(&self) -> Option<u32> {
        self.version
    }

    /// The bytes to store.
    pub(super) fn padded(&mut self) -> &[u8] {
        let length = self.bytes.len();
        if let Some(head) = self.bytes.first_chunk_mut::<PAGE_HEAD>() {
            head[8..].copy_from_slice(&(length as u16).to_le_bytes());
        }
        if length > LARGEST_UNPADDED
            && let Some(size) = PADDED_SIZES.into_iter().find(|size| *size >= length)
        {
            self.bytes.resize(size, 0);
        }
        &self.bytes
    }

    /// Returns how many live entries had to go to make room. The new one may be among them.
    pub(super) fn put(&mut self, entry: Option<Entry>, budget: Budget) -> u64 {
        let end = self.bytes.len().max(PAGE_HEAD);
        self.bytes.resize(end, 0);
        if let Some(time) = self.bytes.first_chunk_mut() {
            *time = self.now.to_le_bytes();
        }
        let old = self.slot.take().map_or(end..end, |slot| slot.span);
        let Some((entry, length)) =
            entry.and_then(|entry| Some((entry, u16::try_from(entry.payload.len()).ok()?)))
        else {
            self.resize(old, 0);
            return u64::from(entry.is_some());
        };

        let size = SLOT_HEAD + entry.payload.len();
        self.resize(old.clone(), size);
        let slot = self.bytes.get_mut(old.start..old.start + size);
        if let Some((head, payload)) = slot.and_then(<[u8]>::split_first_chunk_mut::<SLOT_HEAD>) {
            head[..8].copy_from_slice(&(self.address.id << 16 | u64::from(length)).to_le_bytes());
            head[8..16]
                .copy_from_slice(&(entry.expires << 8 | u64::from(entry.rank.0)).to_le_bytes());
            head[16..].copy_from_slice(&self.address.tag.to_le_bytes());
            payload.copy_from_slice(entry.payload);
        }
        if old.is_empty() || self.bytes.len() > budget.bytes { self.trim(budget) } else { 0 }
    }

    /// Makes a span `size` bytes long, moving what follows it.
    fn resize(&mut self, span: Range<usize>, size: usize) {
        let (length, new_end) = (self.bytes.len(), span.start + size);
        if new_end != span.end {
            let new_length = length - span.len() + size;
            self.bytes.resize(length.max(new_length), 0);
            self.bytes.copy_within(span.end..length, new_end);
            self.bytes.truncate(new_length);
        }
    }

    /// Drops what has expired, then live entries until the page is within its budget.
    fn trim(&mut self, budget: Budget) -> u64 {
        let (mut read, mut kept, mut entries) = (PAGE_HEAD, PAGE_HEAD, 0);
        while let Some(slot) = slot_at(&self.bytes, read) {
            read = slot.span.end;
            if slot.expires > self.now {
                if kept != slot.span.start {
                    self.bytes.copy_within(slot.span.clone(), kept);
                }
                kept += slot.span.len();
                entries += 1;
            }
        }
        self.bytes.truncate(kept);

        let mut forgotten = 0;
        while entries > budget.entries || self.bytes.len() > budget.bytes {
            let Some(victim) = eviction::victim(slots(&self.bytes), self.bytes.len()) else {
                break;
            };
            self.resize(victim.span, 0);
            entries -= 1;
            forgotten += 1;
        }
        forgotten
    }
}

fn length_of(page: &[u8]) -> usize {
    page.first_chunk::<PAGE_HEAD>()
        .map_or(0, |[.., low, high]| u16::from_le_bytes([*low, *high]).into())
}

pub(super) fn slots(page: &[u8]) -> impl Iterator<Item = Slot> + Clone {
    std::iter::successors(slot_at(page, PAGE_HEAD), |slot| slot_at(page, slot.span.end))
}

#[inline]
fn slot_at(page: &[u8], start: usize) -> Option<Slot> {
    let (name, rest) = page.get(start..)?.split_first_chunk()?;
    let (standing, rest) = rest.split_first_chunk()?;
    let (tag, payload) = rest.split_first_chunk()?;
    let (name, standing) = (u64::from_le_bytes(*name), u64::from_le_bytes(*standing));
    let length = usize::from(name as u16);
    (length <= payload.len()).then(|| Slot {
        span: start..start + SLOT_HEAD + length,
        id: name >> 16,
        expires: standing >> 8,
        rank: Rank(standing as u8),
        tag: u16::from_le_bytes(*tag),
    })
}
