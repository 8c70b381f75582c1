//! Latencies, counted in buckets that are at most 1/16 wide relative to their value.

use serde::{Deserialize, Serialize};

const STEP_BITS: u32 = 4;
const STEPS: u64 = 1 << STEP_BITS;
/// About 19 hours, in microseconds. It bounds the number of buckets.
const LONGEST: u64 = 1 << 36;

/// Only buckets in use are kept, in order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Histogram(Vec<(u16, u32)>);

impl Histogram {
    pub fn add(&mut self, micros: u64, count: u32) {
        if count > 0 {
            self.add_to_bucket(bucket_of(micros), count);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for &(bucket, count) in &other.0 {
            self.add_to_bucket(bucket, count);
        }
    }

    pub fn count(&self) -> f64 {
        self.0.iter().map(|&(_, count)| f64::from(count)).sum()
    }

    /// The latency, in seconds, that `slower` of the samples exceed.
    pub fn exceeded_by(&self, mut slower: f64) -> f64 {
        for &(bucket, count) in self.0.iter().rev() {
            let count = f64::from(count);
            if slower < count {
                let (low, high) = bounds_of(bucket);
                return high - (high - low) * slower / count;
            }
            slower -= count;
        }
        self.0.first().map_or(0.0, |&(bucket, _)| bounds_of(bucket).0)
    }

    /// The mean and its standard error, in seconds.
    pub fn mean(&self) -> (f64, f64) {
        let (mut sum, mut squares) = (0.0, 0.0);
        for &(bucket, count) in &self.0 {
            let (low, high) = bounds_of(bucket);
            let middle = low.midpoint(high);
            sum += middle * f64::from(count);
            squares += middle * middle * f64::from(count);
        }
        let count = self.count().max(1.0);
        let mean = sum / count;
        (mean, ((squares / count - mean * mean).max(0.0) / (count - 1.0).max(1.0)).sqrt())
    }

    fn add_to_bucket(&mut self, bucket: u16, more: u32) {
        let place = self.0.partition_point(|&(other, _)| other < bucket);
        match self.0.get_mut(place) {
            Some((found, count)) if *found == bucket => *count = count.saturating_add(more),
            _ => self.0.insert(place, (bucket, more)),
        }
    }
}

fn bucket_of(micros: u64) -> u16 {
    let micros = micros.clamp(1, LONGEST);
    let shift = micros.ilog2().saturating_sub(STEP_BITS);
    (u64::from(shift) * STEPS + (micros >> shift)) as u16
}

/// In seconds.
fn bounds_of(bucket: u16) -> (f64, f64) {
    let shift = (u64::from(bucket) / STEPS).saturating_sub(1).min(LONGEST.ilog2().into());
    let first = u64::from(bucket) - shift * STEPS;
    (super::seconds(first << shift), super::seconds((first + 1) << shift))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn quantiles_and_mean_are_within_a_bucket_of_the_truth(
            mut samples in prop::collection::vec(100u64..100_000_000, 1..200),
        ) {
            let mut histogram = Histogram::default();
            samples.iter().for_each(|&sample| histogram.add(sample, 1));
            samples.sort_unstable_by(|a, b| b.cmp(a));
            let close = |seconds: f64, micros: f64| (seconds * 1e6 / micros - 1.0).abs() < 0.063;

            for (slower, &sample) in samples.iter().enumerate() {
                prop_assert!(close(histogram.exceeded_by(slower as f64), sample as f64));
            }
            let mean = samples.iter().sum::<u64>() as f64 / samples.len() as f64;
            prop_assert!(close(histogram.mean().0, mean));
        }
    }
}
