//! Concurrency slots: those that this worker holds, and the lines of requests that wait for one.
//!
//! A worker always states how many slots it has, never how many it gave back, so a lost message is
//! made good by the next.

use std::collections::BTreeMap;

use penstock_protocol::quota::Step;

use super::{
    Host, StreamId, Worker,
    passage::{BucketRef, KeptBucket, Place},
};
use crate::{Map, algorithm::SLOT_LIFE, table::Address, time::Micros};

/// Two renewals may be lost before the slots lapse.
const RENEW_AFTER: Micros = SLOT_LIFE * 3 / 10;

#[derive(Default)]
pub struct HeldSlots {
    held: Map<Address, Held>,
    /// Fleet buckets whose count the quota service has yet to hear.
    unreported: Vec<Address>,
}

struct Held {
    bucket: KeptBucket,
    place: Place,
    slots: u64,
    stated_at: Micros,
    is_unreported: bool,
}

impl<H: Host> Worker<H> {
    /// A take has just counted these slots.
    pub(super) fn note_slots_taken(
        &mut self,
        bucket: BucketRef,
        place: Place,
        slots: u64,
        now: Micros,
    ) {
        let address = self.address(bucket, place);
        let fresh = || Held {
            bucket: bucket.keep(),
            place,
            slots: 0,
            stated_at: now,
            is_unreported: false,
        };
        self.held_slots.held.entry(address).or_insert_with(fresh).slots += slots;
    }

    pub(super) fn release_slots(
        &mut self,
        bucket: BucketRef,
        place: Place,
        slots: u64,
        now: Micros,
    ) {
        let address = self.address(bucket, place);
        if let Some(held) = self.held_slots.held.get_mut(&address) {
            held.slots = held.slots.saturating_sub(slots);
            self.state_slots(address, now);
        }
        if !self.slot_queues.is_empty()
            && self.slot_queues.hurry(self.address(bucket, Place::Table), now)
        {
            self.ask_for_wake();
        }
    }

    pub(super) fn renew_slots(&mut self, now: Micros) {
        let stale = self
            .held_slots
            .held
            .iter()
            .filter(|(_, held)| now.saturating_sub(held.stated_at) >= RENEW_AFTER);
        for address in stale.map(|(address, _)| *address).collect::<Vec<_>>() {
            self.state_slots(address, now);
        }
    }

    fn state_slots(&mut self, address: Address, now: Micros) {
        let Some(held) = self.held_slots.held.get_mut(&address) else { return };
        held.stated_at = now;
        if held.place == Place::Service {
            if !std::mem::replace(&mut held.is_unreported, true) {
                self.held_slots.unreported.push(address);
            }
            return self.ask_for_wake();
        }
        let (kept, place, slots) = (held.bucket.clone(), held.place, held.slots);
        if slots == 0 {
            self.held_slots.held.remove(&address);
        }
        if let Some(bucket) = kept.get() {
            self.apply(bucket, place, Step::Hold { holder: self.id, slots }, now);
        }
    }
}

impl HeldSlots {
    /// A fleet bucket's count, as of now. It is exact only while no call is under way.
    pub fn pop_unreported(&mut self) -> Option<(KeptBucket, u64)> {
        let address = self.unreported.pop()?;
        let held = self.held.get_mut(&address)?;
        held.is_unreported = false;
        let report = (held.bucket.clone(), held.slots);
        if held.slots == 0 {
            self.held.remove(&address);
        }
        Some(report)
    }
}

/// A line for each bucket. Only its first request tries for a slot.
#[derive(Default)]
pub struct SlotQueues {
    lines: Map<Address, Line>,
    waiting: usize,
    arrivals: u64,
}

struct Line {
    streams: BTreeMap<u64, StreamId>,
    /// None while the first is trying.
    next_try: Option<Micros>,
}

impl SlotQueues {
    pub fn is_empty(&self) -> bool {
        self.waiting == 0
    }

    pub fn len(&self) -> usize {
        self.waiting
    }

    pub fn lines(&self) -> usize {
        self.lines.len()
    }

    pub fn has_line(&self, line: Address) -> bool {
        self.lines.contains_key(&line)
    }

    /// Joins a line or, with its `place`, goes on waiting after a failed try. Returns the place.
    pub fn wait(
        &mut self,
        line: Address,
        stream: StreamId,
        place: Option<u64>,
        next_try: Micros,
    ) -> u64 {
        let line = self
            .lines
            .entry(line)
            .or_insert(Line { streams: BTreeMap::new(), next_try: Some(next_try) });
        if let Some(place) = place {
            line.next_try = Some(next_try);
            return place;
        }
        self.arrivals += 1;
        self.waiting += 1;
        line.streams.insert(self.arrivals, stream);
        self.arrivals
    }

    pub fn leave(&mut self, address: Address, place: u64, now: Micros) {
        let Some(line) = self.lines.get_mut(&address) else { return };
        if line.streams.first_key_value().is_some_and(|(first, _)| *first == place) {
            line.next_try = Some(now);
        }
        self.waiting -= usize::from(line.streams.remove(&place).is_some());
        if line.streams.is_empty() {
            self.lines.remove(&address);
        }
    }

    pub fn due_lines(&self, now: Micros) -> Vec<Address> {
        let due = self.lines.iter().filter(|(_, line)| line.next_try.is_some_and(|at| at <= now));
        due.map(|(address, _)| *address).collect()
    }

    /// The first in line, if its time to try has come.
    pub fn start_try(&mut self, line: Address, now: Micros) -> Option<StreamId> {
        let line = self.lines.get_mut(&line)?;
        line.next_try.take_if(|at| *at <= now)?;
        line.streams.first_key_value().map(|(_, stream)| *stream)
    }

    /// A slot has come free. Returns whether anyone was idly waiting for it.
    fn hurry(&mut self, line: Address, now: Micros) -> bool {
        let next_try = self.lines.get_mut(&line).and_then(|line| line.next_try.as_mut());
        next_try.map(|at| *at = now).is_some()
    }
}
