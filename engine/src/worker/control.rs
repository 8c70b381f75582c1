//! What a proxy's workers have to agree on, in one small record that each reads on every tick.

use penstock_protocol::{
    Fingerprint,
    sync::{Rejection, Seen},
};
use serde::{Deserialize, Serialize};

use super::{Host, Worker};
use crate::{
    algorithm::WallClock,
    shared::{self, Key, Kind},
    table::Table,
    time::{MILLISECOND, Micros},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Control {
    /// Random: the proxy's identity. 0 until the first worker starts.
    pub boot: u64,
    table_secret: u128,
    /// Workers share one reading, so that a window ends for all of them at the same instant.
    pub wall: WallClock,
    pub reports: u64,
    /// When the last report that was answered left.
    pub answered_at: Micros,

    // From the server.
    pub secret: Option<Fingerprint>,

    pub rejected: Option<Rejection>,
    pub seen: Seen,
    pub proxies: u32,
    pub key_budget: u32,

    // Each rises when there is something new for the workers to take up.
    pub rules_edition: u64,
    pub bans_edition: u64,
    pub resets_edition: u64,
}

impl<H: Host> Worker<H> {
    pub(super) fn record(&self, kind: Kind) -> Key {
        self.namespace.key(kind, 0)
    }

    pub(super) fn change_control(&self, change: &mut dyn FnMut(&mut Control)) {
        shared::update(&self.host, &self.record(Kind::Control), change);
    }

    /// Takes up whatever has been published since the last look.
    pub(super) fn follow_control(&mut self, now: Micros) {
        if !self.has_started {
            self.start(now);
        }
        let newest = shared::read(&self.host, &self.record(Kind::Control));
        let known = std::mem::replace(&mut self.control, newest);
        if known.table_secret != self.control.table_secret {
            self.table = Table::new(self.namespace, self.control.table_secret, self.max_keys);
        }
        // A filter without a link takes no bans that others in its group are sent.
        if self.admin.is_none() {
            return;
        }
        if known.bans_edition != self.control.bans_edition {
            self.bans = shared::read(&self.host, &self.record(Kind::Bans));
        }
        if known.resets_edition != self.control.resets_edition {
            self.refusals.clear();
        }
    }

    pub(super) fn follow_wall_clock(&mut self, now: Micros) {
        let Some(offset) = self.read_wall_offset() else { return };
        let has_stepped = |control: &Control| control.wall.has_stepped_to(offset);
        if has_stepped(&self.control) {
            self.change_control(&mut |control| {
                if has_stepped(control) {
                    control.wall.step_to(offset, now);
                }
            });
        }
    }

    fn start(&mut self, now: Micros) {
        self.has_started = true;
        let (boot, table_secret) = (self.host.random() as u64 | 1, self.host.random());
        let wall_offset = (0..100).find_map(|_| self.read_wall_offset()).unwrap_or_default();
        self.change_control(&mut |control| {
            if control.boot == 0 {
                *control = Control {
                    boot,
                    answered_at: now,
                    table_secret,
                    wall: WallClock::new(wall_offset),
                    ..Control::default()
                };
            }
        });
    }

    /// None if the thread was held up between the two clocks.
    fn read_wall_offset(&self) -> Option<i64> {
        let (before, wall, after) = (self.host.now(), self.host.wall(), self.host.now());
        (after.saturating_sub(before) < MILLISECOND).then(|| wall.wrapping_sub(after).cast_signed())
    }
}
