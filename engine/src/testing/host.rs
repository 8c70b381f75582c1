//! Envoy's shared data and clocks, in memory.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::Rc,
};

use siphasher::sip128::SipHasher13;

use crate::{shared::SharedData, time::Micros, worker::Host};

/// What the workers of one proxy share.
#[derive(Default)]
pub struct Memory {
    /// Unix time less monotonic time. Change it to step the wall clock.
    pub wall_offset: Cell<i64>,
    /// Each read and each write takes Envoy's lock once.
    pub reads: Cell<u64>,
    pub writes: Cell<u64>,
    /// Runs just before the next write, as another thread might.
    pub before_next_write: Cell<Option<Box<dyn FnOnce()>>>,
    values: RefCell<HashMap<Vec<u8>, Versioned>>,
}

type Versioned = (Vec<u8>, u32);

impl Memory {
    pub fn new(wall_offset: i64) -> Self {
        Self { wall_offset: wall_offset.into(), ..Self::default() }
    }

    /// The size of all values.
    pub fn bytes(&self) -> usize {
        self.values.borrow().values().map(|(value, _)| value.len()).sum()
    }

    pub fn keys(&self) -> usize {
        self.values.borrow().len()
    }

    /// Lets a test damage what is stored.
    pub fn change_values(&self, mut change: impl FnMut(&mut Vec<u8>)) {
        let mut values = self.values.borrow_mut();
        let mut sorted: Vec<_> = values.iter_mut().collect();
        sorted.sort();
        sorted.into_iter().for_each(|(_, (value, _))| change(value));
    }
}

impl SharedData for Memory {
    fn get(&self, key: &[u8]) -> Option<Versioned> {
        self.reads.update(|reads| reads + 1);
        self.values.borrow().get(key).cloned()
    }

    fn compare_and_swap(&self, key: &[u8], value: &[u8], version: Option<u32>) -> bool {
        if let Some(other_thread) = self.before_next_write.take() {
            other_thread();
        }
        self.writes.update(|writes| writes + 1);
        let mut values = self.values.borrow_mut();
        let is_unchanged = values.get(key).map(|(_, own)| *own) == version;
        if is_unchanged {
            values.insert(key.to_vec(), (value.to_vec(), self.writes.get() as u32));
        }
        is_unchanged
    }
}

pub struct TestHost {
    memory: Rc<Memory>,
    clock: Rc<Cell<Micros>>,
    random: SipHasher13,
    draws: Cell<u64>,
}

impl TestHost {
    pub fn new(memory: Rc<Memory>, clock: Rc<Cell<Micros>>, seed: u64, lane: usize) -> Self {
        Self {
            memory,
            clock,
            random: SipHasher13::new_with_keys(seed, lane as u64),
            draws: Cell::new(0),
        }
    }
}

impl SharedData for TestHost {
    fn get(&self, key: &[u8]) -> Option<Versioned> {
        self.memory.get(key)
    }

    fn compare_and_swap(&self, key: &[u8], value: &[u8], version: Option<u32>) -> bool {
        self.memory.compare_and_swap(key, value, version)
    }
}

impl Host for TestHost {
    fn now(&self) -> Micros {
        self.clock.get()
    }

    fn wall(&self) -> Micros {
        self.clock.get().saturating_add_signed(self.memory.wall_offset.get())
    }

    fn random(&self) -> u128 {
        self.draws.update(|draws| draws + 1);
        self.random.hash(&self.draws.get().to_le_bytes()).as_u128()
    }

    fn node(&self) -> String {
        "test".to_owned()
    }
}
