//! One time series of `N` numbers a step, kept at three resolutions.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

pub const SECOND: u64 = 1_000;
pub const MINUTE: u64 = 60 * SECOND;
pub const HOUR: u64 = 60 * MINUTE;
pub const DAY: u64 = 24 * HOUR;

/// Finest first. Each is kept a little longer than the longest range that it serves.
pub const TIERS: [Tier; 3] = [
    Tier { step_ms: SECOND, keep_ms: HOUR + 2 * MINUTE },
    Tier { step_ms: MINUTE, keep_ms: 2 * DAY + HOUR },
    Tier { step_ms: HOUR, keep_ms: 31 * DAY },
];

const CHUNK_STEPS: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tier {
    pub step_ms: u64,
    pub keep_ms: u64,
}

impl Tier {
    fn chunk_start(self, at_ms: u64) -> u64 {
        at_ms - at_ms % (self.step_ms * CHUNK_STEPS as u64)
    }

    /// Chunks that start before this have expired.
    pub fn oldest_chunk(self, now_ms: u64) -> u64 {
        self.chunk_start(now_ms.saturating_sub(self.keep_ms))
    }
}

#[derive(Default)]
pub struct Track<const N: usize> {
    tiers: [BTreeMap<u64, Chunk<N>>; TIERS.len()],
}

/// A chunk is open from a write until the next save. Packed, a quiet step takes `N` bytes.
enum Chunk<const N: usize> {
    Open(Box<Steps<N>>),
    Packed(Arc<[u8]>),
}

type Steps<const N: usize> = [Option<[u64; N]>; CHUNK_STEPS];

impl<const N: usize> Track<N> {
    /// Shares `amounts` out evenly over `time`, which must not be empty. No unit is lost to rounding.
    pub fn spread(&mut self, time: Range<u64>, amounts: [u64; N]) {
        let span = u128::from(time.end - time.start);
        let until = |amount: u64, at_ms: u64| {
            let elapsed = u128::from(at_ms.clamp(time.start, time.end) - time.start);
            ((u128::from(amount) * elapsed + span / 2) / span) as u64
        };
        self.add(time.clone(), |step| {
            amounts.map(|n| if n == 0 { 0 } else { until(n, step.end) - until(n, step.start) })
        });
    }

    /// Adds to each step that overlaps `time`.
    pub fn add(&mut self, time: Range<u64>, amounts: impl Fn(Range<u64>) -> [u64; N]) {
        for (tier, chunks) in TIERS.iter().zip(&mut self.tiers) {
            let first = time.start.max(tier.oldest_chunk(time.end));
            let mut at_ms = first - first % tier.step_ms;
            while at_ms < time.end {
                let start = tier.chunk_start(at_ms);
                let chunk = chunks.entry(start).or_insert_with(|| Chunk::Packed(Arc::default()));
                for step in &mut chunk.open()[((at_ms - start) / tier.step_ms) as usize..] {
                    if at_ms >= time.end {
                        break;
                    }
                    accumulate(step, amounts(at_ms..at_ms + tier.step_ms));
                    at_ms += tier.step_ms;
                }
            }
        }
    }

    /// Visits the steps that start within `time` and were ever written.
    pub fn visit(&self, tier: usize, time: Range<u64>, mut visitor: impl FnMut(u64, [u64; N])) {
        let first = TIERS[tier].chunk_start(time.start);
        for (start, chunk) in self.tiers[tier].range(first..time.end.max(first)) {
            let steps = match chunk {
                Chunk::Open(steps) => steps,
                Chunk::Packed(bytes) => &unpack(bytes),
            };
            for (index, step) in (0..).zip(steps.iter()) {
                let at_ms = start + index * TIERS[tier].step_ms;
                if let Some(amounts) = step.filter(|_| time.contains(&at_ms)) {
                    visitor(at_ms, amounts);
                }
            }
        }
    }

    /// Hands over the step, start and bytes of each chunk written since the last call, or of all.
    pub fn save(&mut self, all: bool, mut sink: impl FnMut(u64, u64, Arc<[u8]>)) {
        for (tier, chunks) in TIERS.iter().zip(&mut self.tiers) {
            for (&start, chunk) in chunks {
                let bytes = match chunk {
                    Chunk::Open(steps) => pack(steps),
                    Chunk::Packed(bytes) if all => bytes.clone(),
                    Chunk::Packed(_) => continue,
                };
                *chunk = Chunk::Packed(bytes.clone());
                sink(tier.step_ms, start, bytes);
            }
        }
    }

    pub fn restore(&mut self, step_ms: u64, start_ms: u64, bytes: Arc<[u8]>) {
        if let Some(tier) = TIERS.iter().position(|tier| tier.step_ms == step_ms) {
            self.tiers[tier].insert(start_ms, Chunk::Packed(bytes));
        }
    }

    pub fn expire(&mut self, now_ms: u64) {
        for (tier, chunks) in TIERS.iter().zip(&mut self.tiers) {
            let oldest = tier.oldest_chunk(now_ms);
            while let Some(chunk) = chunks.first_entry().filter(|chunk| *chunk.key() < oldest) {
                chunk.remove();
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.tiers.iter().all(BTreeMap::is_empty)
    }
}

impl<const N: usize> Chunk<N> {
    fn open(&mut self) -> &mut Steps<N> {
        match self {
            Self::Open(steps) => steps,
            Self::Packed(bytes) => {
                *self = Self::Open(Box::new(unpack(bytes)));
                self.open()
            }
        }
    }
}

pub fn accumulate<const N: usize>(step: &mut Option<[u64; N]>, amounts: [u64; N]) {
    for (sum, amount) in step.get_or_insert([0; N]).iter_mut().zip(amounts) {
        *sum = sum.saturating_add(amount);
    }
}

fn pack<const N: usize>(steps: &Steps<N>) -> Arc<[u8]> {
    let present = steps.iter().rev().fold(0, |mask, step| mask << 1 | u64::from(step.is_some()));
    let numbers: Vec<u64> = steps.iter().flatten().flatten().copied().collect();
    postcard::to_allocvec(&(present, numbers)).unwrap_or_default().into()
}

/// Bytes that cannot be read become a gap.
fn unpack<const N: usize>(bytes: &[u8]) -> Steps<N> {
    let (present, numbers): (u64, Vec<u64>) = postcard::from_bytes(bytes).unwrap_or_default();
    let mut points = numbers.as_chunks().0.iter();
    std::array::from_fn(
        |index| if present >> index & 1 == 1 { points.next().copied() } else { None },
    )
}
