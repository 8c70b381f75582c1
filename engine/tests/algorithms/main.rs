//! Each algorithm against a naive model that keeps every charge.

mod model;
mod steps;

use penstock_engine::{
    algorithm::{Bucket, Change, Frame, apply},
    testing::seeded,
    time::Micros,
};
use penstock_protocol::{
    quota::{Answer, Quota, Step, Take},
    rules::Algorithm,
};

fn quota(algorithm: Algorithm, count: u64, period: Micros) -> Quota {
    Quota { algorithm, count, period, capacity: count, ..Quota::default() }
}

/// One bucket, kept as bytes between steps, as a store keeps it.
#[derive(Clone)]
struct Stored {
    quota: Quota,
    bytes: Option<(Vec<u8>, Micros)>,
}

impl Stored {
    fn new(quota: Quota) -> Self {
        Self { quota, bytes: None }
    }

    fn step(&mut self, now: Micros, step: Step) -> Answer {
        let decode = |(bytes, expires): &(Vec<u8>, Micros)| {
            Bucket::decode(bytes, self.quota.algorithm, *expires).unwrap()
        };
        let applied = apply(
            self.bytes.as_ref().map(decode),
            &self.quota,
            &Frame::new(&self.quota, now, 0),
            step,
        );
        match applied.change {
            Change::None => {}
            Change::Remove => self.bytes = None,
            Change::Store(bucket) => {
                let mut stored = (Vec::new(), bucket.expires());
                bucket.encode(&mut stored.0);
                assert_eq!(decode(&stored), bucket);
                self.bytes = Some(stored);
            }
        }
        applied.answer
    }

    fn take(&mut self, now: Micros, cost: u64) -> Answer {
        self.step(now, Step::Take(Take { cost, ..Take::default() }))
    }
}
