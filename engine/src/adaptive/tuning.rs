//! A rule's `adaptive` block, with its defaults filled in.

use penstock_protocol::rules::{Adaptive, Controller, Cost, Limit, Mode, Rule, Span};

use super::{micros, seconds, signal::Signal};

/// The controller takes this many steps in one `window`.
pub const STEPS_PER_WINDOW: u64 = 5;
/// A few of the workers' ticks, so that a step has samples from all of them.
const SHORTEST_DEFAULT_STEP: u64 = 100_000;
const STEP_WITHOUT_LATENCY_TARGET: u64 = 500_000;
const DEFAULT_PATIENCE: u64 = 30_000_000;
const DEFAULT_OPEN_FOR: Span = Span::from_secs(5);

/// Limits are counts a second, or in flight for `concurrency`.
#[derive(Clone, Debug, PartialEq)]
pub struct Tuning {
    pub block: Adaptive,
    pub concurrency: bool,
    pub ceiling: f64,
    pub floor: f64,
    /// What each request costs, where that is known.
    pub cost: Option<f64>,
    /// All of the rule's traffic draws on one limit.
    pub one_bucket: bool,
    pub shadow: bool,
}

impl Tuning {
    /// None for a rule that does not adapt.
    pub fn of(rule: &Rule) -> Option<Self> {
        let block = rule.adaptive.as_deref()?.clone();
        let ceiling = amount(rule.limit).filter(|&ceiling| ceiling > 0.0)?;
        let concurrency = matches!(rule.limit, Limit::Count(_));
        let cost = match rule.cost {
            Cost::Fixed(cost) => Some(cost as f64),
            Cost::Read { .. } => None,
        };
        let one_request = cost.unwrap_or(1.0).max(1.0);
        let default_floor = if concurrency { one_request } else { one_request.min(ceiling / 10.0) };
        let floor = block.min.and_then(amount).filter(|&min| min > 0.0).unwrap_or(default_floor);
        Some(Self {
            concurrency,
            ceiling,
            floor: floor.min(ceiling),
            cost,
            one_bucket: rule.key.is_empty() && rule.overrides.is_empty(),
            shadow: rule.mode == Mode::Shadow,
            block,
        })
    }

    /// The time between the controller's steps. Unless stated, it follows the upstream's own pace:
    /// the latency target, or the `unloaded` latency that `gradient` has learned.
    pub fn step(&self, unloaded: Option<f64>) -> u64 {
        if let Some(window) = self.block.window {
            return (window.as_micros() / STEPS_PER_WINDOW).max(1);
        }
        let pace = match self.block.controller {
            Controller::Gradient => Some(2.0 * unloaded.unwrap_or(0.0)),
            _ => self.latency_targets().reduce(f64::min).map(|target| target / 2.0),
        };
        pace.map_or(STEP_WITHOUT_LATENCY_TARGET, |pace| micros(pace).max(SHORTEST_DEFAULT_STEP))
    }

    /// How long a request may go unanswered before it counts as slow, without waiting for its end.
    pub fn patience(&self, unloaded: Option<f64>) -> u64 {
        let trips = self.block.trip.iter().flat_map(Signal::each_in);
        let trips = trips.filter(|(signal, _)| signal.is_latency()).map(|(_, level)| level);
        let learned = unloaded.map(|unloaded| (10.0 * unloaded).max(1.0));
        let longest = self.latency_targets().chain(trips).chain(learned).reduce(f64::max);
        longest.map_or(DEFAULT_PATIENCE, |longest| micros(2.0 * longest))
    }

    /// A request that its client gave up sooner than this says nothing about the upstream.
    pub fn telling_wait(&self, unloaded: Option<f64>) -> u64 {
        let learned = unloaded.map(|unloaded| 2.0 * unloaded);
        self.latency_targets().chain(learned).reduce(f64::min).map_or(self.patience(None), micros)
    }

    pub fn open_for(&self) -> u64 {
        self.block.open_for.unwrap_or(DEFAULT_OPEN_FOR).as_micros()
    }

    /// Whether CPU or memory comes from the ORCA header.
    pub fn reads_orca(&self) -> bool {
        self.block.source.is_none() && self.signals().any(Signal::is_load)
    }

    /// Whether any signal that counts comes from timing or counting responses.
    pub fn needs_samples(&self) -> bool {
        self.block.controller == Controller::Gradient || !self.signals().all(Signal::is_load)
    }

    fn signals(&self) -> impl Iterator<Item = Signal> {
        let thresholds = self.block.trip.iter().chain([&self.block.target]);
        thresholds.flat_map(Signal::each_in).map(|(signal, _)| signal)
    }

    fn latency_targets(&self) -> impl Iterator<Item = f64> {
        let targets = Signal::each_in(&self.block.target);
        targets.filter(|(signal, _)| signal.is_latency()).map(|(_, target)| target)
    }
}

fn amount(limit: Limit) -> Option<f64> {
    match limit {
        Limit::Rate { count, period } => {
            Some(count as f64 / seconds(period.nominal().as_micros().max(1)))
        }
        Limit::Count(count) => Some(count as f64),
        Limit::Unlimited => None,
    }
}
