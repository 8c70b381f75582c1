//! The filter's whole logic, for one Envoy worker thread and one configuration.
//!
//! Events come in through the `on_*` methods. What Envoy has to do beyond the stream at hand comes
//! out of [`Worker::poll_effect`]. Workers know of each other only through shared data.

mod adaptive;
mod bans;
mod buckets;
mod charging;
mod control;
mod decide;
mod effect;
mod fleet;
mod loading;
mod passage;
mod refusals;
mod respond;
mod sketch;
mod slots;
mod stats;
mod sync;
mod turns;
mod wait;

use std::{collections::VecDeque, rc::Rc};

use penstock_protocol::config::{AdminLink, FilterConfig};
use siphasher::sip::SipHasher13;

pub use self::effect::{Call, CallKind, CallResult, Decision, Effect, Note, Outcome, StreamId};
use self::{
    adaptive::Monitors,
    bans::Bans,
    control::Control,
    fleet::Fleet,
    loading::Loading,
    passage::{Charge, InForce, Passage},
    refusals::Refusals,
    slots::{HeldSlots, SlotQueues},
    stats::Stats,
    sync::Link,
    turns::Turns,
};
use crate::{
    Map,
    policy::Policy,
    rules,
    shared::{Namespace, SharedData},
    table::Table,
    time::{MILLISECOND, Micros},
};

pub const TOKEN_VARIABLE: &str = "PENSTOCK_PROXY_TOKEN";

/// How often a worker looks for news from the others.
pub const TICK: Micros = 25 * MILLISECOND;
/// While a waiting request's turn is near, or rules are being compiled.
pub const FAST_TICK: Micros = MILLISECOND;

/// What a worker needs of Envoy at any moment.
pub trait Host: SharedData {
    /// The monotonic clock, which all workers of a proxy share.
    fn now(&self) -> Micros;
    /// Unix time. It may step.
    fn wall(&self) -> Micros;
    fn random(&self) -> u128;
    /// Envoy's node id.
    fn node(&self) -> String;
}

pub struct Worker<H> {
    host: H,
    group: String,
    max_keys: u32,
    admin: Option<AdminLink>,
    namespace: Namespace,
    /// Random. Tells this worker's slots and claim from the others'.
    id: u32,
    /// Envoy first configures a VM that it throws away, so shared data is left alone until the
    /// first tick or request.
    has_started: bool,
    has_served: bool,

    control: Control,
    rules: Rc<InForce>,
    loading: Loading,
    bans: Bans,
    table: Table,
    refusals: Refusals,

    passages: Map<StreamId, Passage>,
    /// Empty, and kept to save the next request an allocation.
    spare_charges: Vec<Charge>,
    turns: Turns,
    slot_queues: SlotQueues,
    held_slots: HeldSlots,
    fleet: Fleet,
    stats: Stats,
    link: Link,

    /// Paused streams whose decision is made.
    decided: VecDeque<StreamId>,
    effects: VecDeque<Effect>,
    wake: Wake,
    tick: Micros,
}

/// Calls and resumes have to start from the root context, so a stream asks for it to be woken.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Wake {
    Idle,
    Wanted,
    Sent,
}

impl<H: Host> Worker<H> {
    /// Reads the filter's configuration. `token` is the value of [`TOKEN_VARIABLE`]. The caller then
    /// sets the tick to [`FAST_TICK`]. An error has a line for each problem.
    pub fn configure(host: H, bytes: &[u8], token: Option<String>) -> Result<Self, String> {
        // A protobuf Struct arrives in its binary form, where this byte comes before each value.
        let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\u{12}'));
        let text = text.ok_or("it is not text: give it as a google.protobuf.StringValue")?;
        let mut config = rules::parse_config(text).map_err(|problems| problems.to_string())?;
        if let Some(admin) = &mut config.admin {
            // Without a token the server refuses the filter, and the log says so. Failing the load
            // instead would stop all traffic on a gateway whose pods have yet to get the variable.
            let token = admin.token.take().or(token).map(|token| token.trim().to_owned());
            admin.token = token.filter(|token| token.bytes().all(|byte| byte.is_ascii_graphic()));
        }
        Ok(Self::new(host, config, SipHasher13::new().hash(bytes)))
    }

    fn new(host: H, config: FilterConfig, config_hash: u64) -> Self {
        let namespace = Namespace::new(&config.group);
        Self {
            id: host.random() as u32 | 1,
            refusals: Refusals::new(host.random() as u64),
            link: Link::new(config_hash, host.now()),
            rules: InForce::new(
                Policy::compile(&config.file, &config.group),
                &config.group,
                &Monitors::default(),
            ),
            table: Table::new(namespace, 0, config.max_keys),
            host,
            group: config.group,
            max_keys: config.max_keys,
            admin: config.admin,
            namespace,
            has_started: false,
            has_served: false,
            control: Control::default(),
            loading: Loading::default(),
            bans: Bans::default(),
            passages: Map::default(),
            spare_charges: Vec::new(),
            turns: Turns::default(),
            slot_queues: SlotQueues::default(),
            held_slots: HeldSlots::default(),
            fleet: Fleet::default(),
            stats: Stats::default(),
            decided: VecDeque::new(),
            effects: VecDeque::new(),
            wake: Wake::Idle,
            tick: FAST_TICK,
        }
    }

    pub fn on_tick(&mut self) {
        let now = self.host.now();
        self.follow_control(now);
        self.load_rules_a_step();
        if self.stats.is_flush_due(now) {
            self.flush_stats(now);
            self.follow_wall_clock(now);
            self.renew_slots(now);
            self.refusals.sweep(now);
        }
        self.adapt_on_tick(now);
        self.sync_on_tick(now);
        self.fleet_on_tick(now);
        self.make_progress(now);
        self.set_tick(self.wanted_tick(now));
    }

    /// Follows [`Self::take_wake`], in the root context.
    pub fn on_wake(&mut self) {
        self.wake = Wake::Idle;
        self.make_progress(self.host.now());
    }

    /// Follows each [`Effect::Call`], exactly once.
    pub fn on_call_result(&mut self, kind: CallKind, result: CallResult) {
        let now = self.host.now();
        match kind {
            CallKind::Sync => self.on_sync_result(result, now),
            CallKind::Quota => self.on_quota_result(result, now),
        }
        self.make_progress(now);
    }

    /// The configuration has been replaced, and its last stream has ended.
    pub fn on_shutdown(&mut self) {
        if self.has_started {
            self.flush_stats(self.host.now());
            self.give_up_claim();
        }
    }

    /// Whether to wake the root context. Ask after each event.
    pub fn take_wake(&mut self) -> bool {
        let is_wanted =
            self.wake == Wake::Wanted || (self.wake == Wake::Idle && !self.decided.is_empty());
        if is_wanted {
            self.wake = Wake::Sent;
        }
        is_wanted
    }

    /// The next thing to do. Call it in the root context only. Streams come last, so the caller
    /// may stop after some of them: [`Self::take_wake`] then asks for another round.
    pub fn poll_effect(&mut self) -> Option<Effect> {
        if let Some(effect) = self.effects.pop_front() {
            return Some(effect);
        }
        while let Some(stream) = self.decided.pop_front() {
            // A stream that has ended since must not be touched.
            let Some(passage) = self.passages.get_mut(&stream) else { continue };
            match passage.undelivered.take().map(|decision| *decision) {
                Some(Decision::Pass { note, .. }) => return Some(Effect::Resume { stream, note }),
                Some(Decision::Refuse(refusal)) => {
                    self.passages.remove(&stream);
                    return Some(Effect::Refuse { stream, refusal });
                }
                Some(Decision::Pause) | None => {}
            }
        }
        None
    }

    fn make_progress(&mut self, now: Micros) {
        self.release_turns(now);
        self.retry_slot_queues(now);
        self.send_quota_call(now);
        // Setting the period restarts Envoy's countdown, so only a tick may lengthen it.
        self.set_tick(self.wanted_tick(now).min(self.tick));
    }

    fn wanted_tick(&self, now: Micros) -> Micros {
        let is_turn_near = self.turns.next_due().is_some_and(|due| due < now + 2 * TICK);
        let is_busy = is_turn_near || !self.slot_queues.is_empty() || self.is_loading();
        if is_busy { FAST_TICK } else { TICK }
    }

    fn set_tick(&mut self, period: Micros) {
        if std::mem::replace(&mut self.tick, period) != period {
            self.effects.push_back(Effect::SetTick(period));
        }
    }

    fn ask_for_wake(&mut self) {
        if self.wake == Wake::Idle {
            self.wake = Wake::Wanted;
        }
    }
}
