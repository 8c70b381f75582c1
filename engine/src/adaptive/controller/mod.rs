//! Controllers estimate a limit. They neither gather signals nor enforce anything, and the governor
//! holds each of them to the same safeguards.

mod aimd;
mod gradient;
mod load;
mod pid;

use penstock_protocol::rules;
use serde::{Deserialize, Serialize};

use super::{
    seconds,
    signal::{Evidence, LOAD_LAG, Reading, Signal},
    tuning::Tuning,
};
use crate::time::Micros;

/// CPU is steered to this share of its target, so that it stays under it.
const CPU_AIM: f64 = 0.93;
/// Under a rate, latency is steered this share of the way from its calmest to its target. A steady
/// queue so creeps up to the target, and one that wanders keeps clear of it by three times its dips.
const QUEUE_AIM: f64 = 0.25;
/// The rise in one step when nothing suggests that capacity is near.
const BOLD_RISE: f64 = 0.1;
/// The most that one step raises a limit, unless the controller has a setting for it.
const LARGEST_RISE: f64 = 0.25;
/// The most that one step lowers a limit, below what the upstream is serving.
const LARGEST_FALL: f64 = -0.5;

pub trait Controller {
    /// The signals to steer by, each beside its target.
    fn read(&mut self, tuning: &Tuning, evidence: &Evidence) -> Vec<Reading> {
        evidence.readings(&tuning.block.target)
    }

    fn next_limit(&mut self, step: &Step) -> f64;
}

/// What each controller remembers. A rule that changes its controller keeps its limit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Controllers {
    aimd: aimd::Aimd,
    pid: pid::Pid,
    load: load::Load,
    pub gradient: gradient::Gradient,
}

impl Controllers {
    pub fn chosen(&mut self, tuning: &Tuning) -> &mut dyn Controller {
        // The safeguards look at what `gradient` is doing, so it must not be left mid-measurement.
        if tuning.block.controller != rules::Controller::Gradient {
            self.gradient = gradient::Gradient::default();
        }
        match tuning.block.controller {
            rules::Controller::Aimd => &mut self.aimd,
            rules::Controller::Pid => &mut self.pid,
            rules::Controller::Load => &mut self.load,
            rules::Controller::Gradient => &mut self.gradient,
        }
    }
}

/// What a controller decides from.
pub struct Step<'a> {
    pub tuning: &'a Tuning,
    pub evidence: &'a Evidence<'a>,
    pub readings: &'a [Reading],
    /// Since the Unix epoch.
    pub wall: Micros,
    /// Seconds since the last step.
    pub elapsed: f64,
    /// How many steps' growth this one may make up for: a step on few samples comes seldom.
    pub strides: f64,
    /// How fast mean latency is rising, in seconds a second.
    pub climb: f64,
    pub limit: f64,
    /// The limit that would admit just what the upstream is getting through.
    pub served: f64,
    /// The limit at which the upstream last showed strain.
    pub capacity: f64,
    /// The lowest latency of late, as a share of its target.
    pub calmest: f64,
    /// A limit below the rule's own is refusing requests, and there are sure signals to steer by.
    pub throttling: bool,
    /// The worst signal, once it has been over its target for too long to be a spike.
    pub overload: Option<Reading>,
    /// The last cut has not had time to show.
    pub cooling: bool,
}

impl Step<'_> {
    /// The relative change of the limit that this step should make to bring a signal to its target.
    pub fn room(&self, reading: &Reading) -> f64 {
        let Reading { signal, value, threshold, sure } = *reading;
        let pace = self.elapsed / self.lag();
        let load_pace = self.elapsed / (self.elapsed + seconds(LOAD_LAG));
        let room = match signal {
            Signal::ErrorRate => 0.5 * pace * (threshold - value),
            Signal::Memory => load_pace * (1.0 - reading.pressure()),
            Signal::Cpu if reading.is_over() => load_pace * (CPU_AIM / reading.pressure() - 1.0),
            Signal::Cpu => load_pace * (CPU_AIM - reading.pressure()).max(0.0),
            // Latency is in proportion to the requests in flight.
            _ if self.tuning.concurrency => {
                let fairness = 0.07 / self.limit.max(1.0).sqrt();
                pace * (0.4 * (threshold - value) / threshold.max(value) + fairness)
            }
            _ => self.room_in_queue(reading),
        };
        if sure { room } else { room.max(0.0) }
    }

    /// The reading that leaves the least room.
    pub fn tightest(&self) -> Option<&Reading> {
        self.readings.iter().min_by(|a, b| self.room(a).total_cmp(&self.room(b)))
    }

    /// A rise of `room`, or more once the limit is well past the last known capacity, which must
    /// then have grown, unless there is a queue. With no signal at all, the limit heads back to the
    /// rule's own.
    pub fn rise(&self, room: f64) -> f64 {
        match self.tightest() {
            None => self.strides * BOLD_RISE,
            Some(tightest) if tightest.is_over() || self.room(tightest) <= 0.0 => room,
            Some(tightest) if self.has_queue(tightest) => room,
            Some(_) => {
                let beyond = self.limit / self.capacity - 1.1;
                room + self.strides * (0.3 * beyond).clamp(0.0, BOLD_RISE)
            }
        }
    }

    /// Whether the signal sums up any excess, as latency does under a rate.
    pub fn queues(&self, reading: &Reading) -> bool {
        reading.signal.is_latency() && !self.tuning.concurrency
    }

    pub fn has_queue(&self, reading: &Reading) -> bool {
        self.queues(reading) && reading.value > self.aim(reading)
    }

    pub fn largest_rise(&self) -> f64 {
        LARGEST_RISE.max(self.strides * BOLD_RISE)
    }

    /// Where a cut starts from: a limit far above what gets through would take many cuts to bite.
    pub fn effective_limit(&self) -> f64 {
        self.limit.min(self.served)
    }

    /// Seconds from a change of the limit to the step that sees its effect.
    pub fn lag(&self) -> f64 {
        self.elapsed + self.latency()
    }

    /// A rate 1% over capacity adds 10 ms of queue every second, so the room is the time to spare,
    /// spread over many lags.
    fn room_in_queue(&self, reading: &Reading) -> f64 {
        // A proxy with little traffic steps seldom. It must not also grow slowly, or it starves.
        let step = seconds(self.tuning.step(None)).min(self.elapsed);
        let lag = step + self.latency();
        let to_aim = self.aim(reading) - reading.value;
        if reading.is_over() {
            return 0.1 * self.elapsed * to_aim / (lag * lag);
        }
        // With no queue, 0.6 of the time up to the target is to spare, and at the aim none.
        // Past the aim it still creeps up: the upstream may be that slow with no queue at all.
        let spare = (0.6 * to_aim / QUEUE_AIM).max(0.1 * (reading.threshold - reading.value));
        // Smaller limits gain a little faster, which evens out the shares of several proxies.
        let fairness =
            (0.1 * reading.threshold / lag).min(0.02) / (self.limit * step).max(4.0).sqrt();
        self.elapsed / lag * (0.1 * spare / lag + if to_aim > 0.0 { fairness } else { 0.0 })
    }

    fn aim(&self, reading: &Reading) -> f64 {
        (self.calmest + QUEUE_AIM * (1.0 - self.calmest)) * reading.threshold
    }

    fn latency(&self) -> f64 {
        self.evidence.latencies.mean().0
    }
}
