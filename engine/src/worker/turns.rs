//! Reserved turns, in order of time.
//!
//! A turn belongs to a line, not to a request. When a request leaves, those behind it move up and
//! the line's last turn is the one given back, so releases stay evenly spaced.

use std::collections::{BTreeMap, BTreeSet};

use super::StreamId;
use crate::{Map, table::Address, time::Micros};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LineId {
    /// Requests of one cost, waiting on one bucket.
    Bucket(Address, u64),
    Alone(StreamId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    pub due: Micros,
    pub mark: Micros,
}

/// With its place in the order of arrival, which keeps equal turns apart.
type NumberedTurn = (Turn, u64);

#[derive(Default)]
pub struct Turns {
    lines: Map<LineId, Line>,
    timetable: BTreeMap<NumberedTurn, LineId>,
    places: Map<StreamId, (LineId, u64)>,
    arrivals: u64,
}

#[derive(Default)]
struct Line {
    streams: BTreeMap<u64, StreamId>,
    turns: BTreeSet<NumberedTurn>,
}

impl Turns {
    pub fn len(&self) -> usize {
        self.places.len()
    }

    pub fn next_due(&self) -> Option<Micros> {
        self.timetable.first_key_value().map(|((turn, _), _)| turn.due)
    }

    pub fn join(&mut self, stream: StreamId, id: LineId, turn: Turn) {
        self.arrivals += 1;
        let line = self.lines.entry(id).or_default();
        line.streams.insert(self.arrivals, stream);
        line.turns.insert((turn, self.arrivals));
        self.timetable.insert((turn, self.arrivals), id);
        self.places.insert(stream, (id, self.arrivals));
    }

    pub fn pop_due(&mut self, now: Micros) -> Option<(StreamId, Turn)> {
        let (_, id) = self.timetable.first_key_value().filter(|((turn, _), _)| turn.due <= now)?;
        let stream = *self.lines.get(id)?.streams.first_key_value()?.1;
        Some((stream, self.remove(stream, BTreeSet::pop_first)?))
    }

    /// Returns the turn to give back.
    pub fn leave(&mut self, stream: StreamId) -> Option<Turn> {
        self.remove(stream, BTreeSet::pop_last)
    }

    fn remove(
        &mut self,
        stream: StreamId,
        pop: fn(&mut BTreeSet<NumberedTurn>) -> Option<NumberedTurn>,
    ) -> Option<Turn> {
        let (id, place) = self.places.remove(&stream)?;
        let line = self.lines.get_mut(&id)?;
        line.streams.remove(&place);
        let entry = pop(&mut line.turns)?;
        if line.streams.is_empty() {
            self.lines.remove(&id);
        }
        self.timetable.remove(&entry);
        Some(entry.0)
    }
}
