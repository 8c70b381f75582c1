//! One worker's requests that have not been answered yet, counted by the tick that admitted them.

use std::collections::VecDeque;

use crate::time::Micros;

#[derive(Debug, Default)]
pub struct Pending {
    /// Each group's last admission and its size, oldest first.
    groups: VecDeque<(Micros, u32)>,
    /// Whether the newest group began in this tick.
    filling: bool,
    overdue_before: Micros,
}

impl Pending {
    pub fn add(&mut self, now: Micros) {
        match self.groups.back_mut() {
            Some((last, size)) if self.filling => (*last, *size) = (now, size.saturating_add(1)),
            _ => self.groups.push_back((now, 1)),
        }
        self.filling = true;
    }

    /// Says whether the request had been counted as overdue.
    pub fn remove(&mut self, admitted: Micros) -> bool {
        let group = self.groups.partition_point(|&(last, _)| last < admitted);
        let overdue = admitted < self.overdue_before;
        if let Some((_, size)) = self.groups.get_mut(group).filter(|_| !overdue) {
            *size = size.saturating_sub(1);
        }
        overdue
    }

    /// Ends the tick, and gives up on requests admitted before `time`. Returns their number.
    pub fn expire(&mut self, time: Micros) -> u32 {
        self.filling = false;
        let mut overdue = 0u32;
        while let Some((last, size)) = self.groups.pop_front_if(|(last, _)| *last < time) {
            self.overdue_before = last + 1;
            overdue = overdue.saturating_add(size);
        }
        self.groups.retain(|&(_, size)| size > 0);
        overdue
    }
}
