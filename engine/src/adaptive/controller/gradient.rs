//! `gradient`: holds latency a little above the unloaded latency, which it learns.

use serde::{Deserialize, Serialize};

use super::{Controller, Step};
use crate::{
    adaptive::{
        micros,
        signal::{Evidence, Reading, Signal},
        tuning::Tuning,
        wheel::ENOUGH_SAMPLES,
    },
    time::Micros,
};

/// The target, as a multiple of the unloaded latency.
const TOLERANCE: f64 = 1.2;
/// Seconds. Jitter of this size is no sign of a queue, however fast the upstream.
const JITTER: f64 = 0.001;
/// A healthy upstream wanders, so the first cut waits for this multiple of the target.
const FIRST_CUT: f64 = 1.6;
/// The same, while the unloaded latency is only a guess.
const FIRST_CUT_WHEN_COLD: f64 = 3.0;
/// Past this multiple of the target there is a backlog, which is cut in one go.
const BACKLOG: f64 = 1.5;
/// The fewest steps between two measurements of the unloaded latency.
const STEPS_BETWEEN_DIPS: u64 = 32;
/// Proxies begin a dip up to a step apart, and the queue takes another to empty.
const DIP_STEPS: u8 = 3;
/// Slower declines come from other proxies taking a larger share.
const LONGEST_SLUMP: u32 = 15;
/// While nothing is refused, the unloaded latency moves this share of the way up to each reading.
const DRIFT: f64 = 0.002;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gradient {
    /// Seconds.
    pub unloaded: Option<f64>,
    /// The upstream has been seen to keep up. Until then only its quickest answers may be in.
    warm: bool,
    /// When the last step was taken, on the wall clock.
    wall: Micros,
    /// Until then, answers are to requests that were admitted behind a backlog.
    draining_until: Micros,
    /// Steps until the last refusal is no longer recent.
    alert_for: u64,
    /// The unloaded latency was raised with no dip to confirm it.
    is_in_doubt: bool,
    dip: Option<Dip>,
    slump: Option<Slump>,
}

/// The limit is halved to empty the upstream's queue, and so show its unloaded latency.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Dip {
    limit: f64,
    latency: f64,
    steps: u8,
    /// The lowest latency of any step, and the most that its true mean could be.
    lowest: (f64, f64),
}

/// A run of cuts that have left latency where it was.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Slump {
    limit: f64,
    latency: f64,
    cuts: u32,
}

impl Controller for Gradient {
    fn read(&mut self, tuning: &Tuning, evidence: &Evidence) -> Vec<Reading> {
        self.learn(evidence);
        self.alert_for = match evidence.slot.refused {
            0 => self.alert_for.saturating_sub(1),
            _ => 2 * STEPS_BETWEEN_DIPS,
        };
        let margin = match self.alert_for {
            1.. => 1.0,
            0 if self.warm => FIRST_CUT,
            0 => FIRST_CUT_WHEN_COLD,
        };
        let latency = self.unloaded.and_then(|unloaded| {
            let target = margin * (TOLERANCE * unloaded).max(unloaded + JITTER);
            let reading = evidence.read(Signal::LatencyMean, target)?;
            // A queue holds up even the quickest requests; a cold start does not.
            let queued = quickest(evidence) > evidence.slot.latencies.mean().0 / 2.0;
            Some(Reading { sure: reading.sure && (self.warm || queued), ..reading })
        });
        evidence.readings(&tuning.block.target).into_iter().chain(latency).collect()
    }

    fn next_limit(&mut self, step: &Step) -> f64 {
        let (now, slot) = (step.evidence.now, step.evidence.slot);
        let latency = slot.latencies.mean().0;
        let dip_is_due = self.dip_is_due(step);
        if let Some(dip) = self.dip.take() {
            return self.continue_dip(dip, step, latency);
        }
        if slot.admitted < slot.answered / 2 && slot.refused > 0 {
            self.draining_until = now.saturating_add(micros(latency));
        }
        let backlog = step.overload.is_some_and(|cause| cause.pressure() > BACKLOG);
        if backlog && (step.cooling || now <= self.draining_until) {
            return step.limit;
        }
        if dip_is_due && !backlog {
            return self.begin_dip(step.effective_limit(), latency);
        }

        let room = step.tightest().map_or(0.0, |tightest| step.room(tightest));
        let Some(cause) = step.overload else {
            self.slump = self.slump.filter(|slump| step.limit < slump.limit);
            return step.limit * (1.0 + step.rise(room).clamp(-0.1, step.largest_rise()));
        };
        if cause.signal.is_latency()
            && let Some(limit) = self.accept_slower_upstream(step, latency, backlog)
        {
            return limit;
        }
        let factor = if backlog { (1.0 / cause.pressure()).max(0.25) } else { 1.0 + room };
        step.effective_limit() * factor
    }
}

impl Gradient {
    pub fn is_measuring(&self) -> bool {
        self.dip.is_some()
    }

    fn learn(&mut self, evidence: &Evidence) {
        let (slot, Some(at_most)) = (evidence.slot, at_most(evidence)) else { return };
        let keeps_up =
            f64::from(slot.answered) >= 0.95 * f64::from(slot.admitted) && !sheds(evidence);
        self.unloaded = Some(match self.unloaded {
            known if !keeps_up => known.unwrap_or_else(|| quickest(evidence)),
            Some(known) if slot.refused > 0 || self.alert_for > 0 => at_most.min(known),
            Some(known) if self.warm => at_most.min(known + DRIFT * (at_most - known)),
            _ => at_most,
        });
        self.warm |= keeps_up;
    }

    /// Proxies share one queue, so they must dip together: they go by the wall clock, in periods
    /// that are powers of two and so coincide even where their steps differ.
    fn dip_is_due(&mut self, step: &Step) -> bool {
        let period = step.tuning.step(self.unloaded).saturating_mul(STEPS_BETWEEN_DIPS).ilog2() + 1;
        let last = std::mem::replace(&mut self.wall, step.wall);
        let needed = self.is_in_doubt
            || step.throttling
            || self.alert_for > 0 && step.limit < step.tuning.ceiling && step.overload.is_some();
        needed && last.checked_shr(period) != step.wall.checked_shr(period)
    }

    fn begin_dip(&mut self, limit: f64, latency: f64) -> f64 {
        self.dip = Some(Dip { limit, latency, steps: 0, lowest: (f64::MAX, f64::MAX) });
        limit / 2.0
    }

    fn continue_dip(&mut self, mut dip: Dip, step: &Step, latency: f64) -> f64 {
        if let Some(at_most) = at_most(step.evidence).filter(|&at_most| at_most < dip.lowest.1) {
            dip.lowest = (latency, at_most);
        }
        dip.steps = dip.steps.saturating_add(1);
        if dip.steps < DIP_STEPS {
            self.dip = Some(dip);
            return step.limit;
        }
        let (lowest, at_most) = dip.lowest;
        if at_most < f64::MAX {
            // Proxies that adopt the same measurement steer to the same target, and share evenly.
            // If latency hardly fell, the others may not have dipped, so it is adopted slowly.
            let most = if lowest < 0.85 * dip.latency { f64::MAX } else { 1.15 };
            self.unloaded = self.unloaded.map(|known| at_most.min(most * known));
            (self.warm, self.is_in_doubt) = (true, false);
        }
        if lowest < 0.55 * dip.latency && step.throttling {
            // Latency fell with the limit all the way, so there may be more queue still.
            return self.begin_dip(step.limit, lowest);
        }
        dip.limit
    }

    /// Latency that does not fall with the limit is no queue: the upstream has become slower.
    /// Returns the limit to go back to.
    fn accept_slower_upstream(&mut self, step: &Step, latency: f64, backlog: bool) -> Option<f64> {
        let error = step.evidence.slot.latencies.mean().1;
        let unmoved = |slump: &Slump| (latency - slump.latency).abs() < 0.2 * latency + 2.0 * error;
        let same = self.slump.filter(unmoved).filter(|slump| slump.cuts < LONGEST_SLUMP);
        let slump = same.unwrap_or(Slump { limit: step.effective_limit(), latency, cuts: 0 });
        let stuck = step.limit <= step.tuning.floor && backlog;
        let deep = step.limit <= slump.limit / 2.5 || stuck;
        // An upstream that sheds load keeps its queue full until the limit is well below it.
        if deep && slump.cuts >= 2 && !sheds(step.evidence) && !step.tuning.shadow {
            self.is_in_doubt = true;
            // The target rises only to the latency, in case other proxies are keeping a queue.
            self.unloaded = Some((latency + error) / TOLERANCE);
            self.slump = None;
            return Some(slump.limit);
        }
        self.slump = Some(Slump { cuts: slump.cuts.saturating_add(1), ..slump });
        None
    }
}

fn quickest(evidence: &Evidence) -> f64 {
    let answers = &evidence.slot.latencies;
    answers.exceeded_by(0.95 * answers.count())
}

/// The most that the true mean latency could be.
fn at_most(evidence: &Evidence) -> Option<f64> {
    let (mean, error) = evidence.latencies.mean();
    (evidence.slot.latencies.count() >= ENOUGH_SAMPLES / 2.0
        && evidence.slot.samples() >= ENOUGH_SAMPLES)
        .then_some(mean + 3.0 * error)
}

fn sheds(evidence: &Evidence) -> bool {
    evidence.slot.failed > evidence.slot.answered / 10
}
