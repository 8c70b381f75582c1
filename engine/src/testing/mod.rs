//! Proxies, a server and a quota service in memory, on virtual time. The workers are the real ones.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    reason = "for tests only"
)]

mod host;
mod request;
mod server;

use std::{
    cell::Cell,
    collections::{BTreeMap, HashMap},
    rc::Rc,
};

use penstock_protocol::explain::Probe;
use proptest::test_runner::{Config, RngSeed};

pub use self::{
    host::{Memory, TestHost},
    request::{Describe, Fate, get},
    server::Server,
};
use crate::{
    reply::Merge,
    time::{Micros, SECOND},
    worker::{Call, CallKind, CallResult, Decision, Effect, FAST_TICK, StreamId, Worker},
};

/// The monotonic clock at the start.
const START: Micros = 1_000 * SECOND;
/// Unix time at the start: 2027-01-01 00:00 UTC.
pub const NEW_YEAR: Micros = 1_798_761_600 * SECOND;

/// One worker, by its position in [`World`].
pub type Lane = usize;

pub struct World {
    pub server: Server,
    /// One way, between a proxy and the server.
    pub latency: Micros,
    /// Envoy's stats, summed over all proxies.
    pub stats: BTreeMap<String, u64>,
    pub log: Vec<String>,
    clock: Rc<Cell<Micros>>,
    seed: u64,
    lanes: Vec<Option<Thread>>,
    events: BTreeMap<(Micros, u64), (Lane, Event)>,
    streams: HashMap<StreamId, (Lane, Fate)>,
    serial: u64,
}

/// One Envoy: its shared data, and the workers of its newest configuration.
#[derive(Clone)]
pub struct Proxy {
    pub memory: Rc<Memory>,
    pub lanes: Vec<Lane>,
}

struct Thread {
    worker: Worker<TestHost>,
    period: Micros,
    next_tick: Micros,
}

enum Event {
    Tick,
    Wake,
    /// A call reaches the server. With the time at which its caller gives up.
    Arrival(Call, Micros),
    Result(CallKind, CallResult),
}

impl World {
    pub fn new(seed: u64) -> Self {
        Self {
            server: Server::default(),
            latency: 200,
            stats: BTreeMap::new(),
            log: Vec::new(),
            clock: Rc::new(Cell::new(START)),
            seed,
            lanes: Vec::new(),
            events: BTreeMap::new(),
            streams: HashMap::new(),
            serial: 0,
        }
    }

    /// The time since the start.
    pub fn elapsed(&self) -> Micros {
        self.clock.get() - START
    }

    /// Starts an Envoy with the filter's configuration.
    pub fn start(&mut self, config: &str, workers: usize) -> Proxy {
        self.server.proxies += 1;
        let memory = Rc::new(Memory::new((NEW_YEAR - START).cast_signed()));
        self.configure(&Proxy { memory, lanes: vec![0; workers] }, config)
    }

    /// Adds workers with another configuration. The old ones go on until they are retired.
    pub fn configure(&mut self, proxy: &Proxy, config: &str) -> Proxy {
        let first = self.lanes.len();
        for lane in first..first + proxy.lanes.len() {
            let host =
                TestHost::new(Rc::clone(&proxy.memory), Rc::clone(&self.clock), self.seed, lane);
            let worker = Worker::configure(host, config.as_bytes(), Some("token".to_owned()));
            let next_tick = self.clock.get() + FAST_TICK + lane as u64;
            let worker = worker.unwrap_or_else(|problems| panic!("{problems}"));
            self.lanes.push(Some(Thread { worker, period: FAST_TICK, next_tick }));
            self.schedule(next_tick, lane, Event::Tick);
        }
        Proxy { memory: Rc::clone(&proxy.memory), lanes: (first..self.lanes.len()).collect() }
    }

    /// Stops workers without warning, as a trap or a kill does.
    pub fn kill(&mut self, lanes: &[Lane]) {
        lanes.iter().for_each(|lane| self.lanes[*lane] = None);
    }

    pub fn retire(&mut self, lanes: &[Lane]) {
        lanes.iter().for_each(|lane| self.in_root(*lane, Worker::on_shutdown));
        self.kill(lanes);
    }

    /// Lets time pass, with every tick and call in it.
    pub fn advance(&mut self, span: Micros) {
        let end = self.clock.get() + span;
        while let Some(entry) = self.events.first_entry().filter(|entry| entry.key().0 <= end) {
            let ((at, _), (lane, event)) = entry.remove_entry();
            self.clock.set(self.clock.get().max(at));
            self.run(at, lane, event);
        }
        self.clock.set(end);
    }

    /// Lets a long time pass at once. What fell due in it happens at its end.
    pub fn jump(&mut self, span: Micros) {
        self.clock.set(self.clock.get() + span);
        self.advance(0);
    }

    /// Starts a request, and leaves its stream open.
    pub fn send(&mut self, lane: Lane, probe: &Probe) -> StreamId {
        self.serial += 1;
        let stream = self.serial as StreamId;
        let at = self.elapsed();
        let fate = match self
            .in_stream(lane, |worker| worker.on_request(stream, probe))
            .expect("a live worker")
        {
            Decision::Pass { note, .. } => Fate::Passed { at, note },
            Decision::Refuse(refusal) => Fate::Refused { at, refusal },
            Decision::Pause => Fate::Paused,
        };
        self.streams.insert(stream, (lane, fate));
        stream
    }

    pub fn fate(&self, stream: StreamId) -> &Fate {
        &self.streams[&stream].1
    }

    /// Lets time pass until the request is decided.
    pub fn wait_for(&mut self, stream: StreamId) -> &Fate {
        let deadline = self.clock.get() + 600 * SECOND;
        while *self.fate(stream) == Fate::Paused {
            let (&(at, _), _) = self.events.first_key_value().expect("a tick");
            assert!(at < deadline, "the request hangs");
            self.advance(at.saturating_sub(self.clock.get()));
        }
        self.fate(stream)
    }

    /// Sends the upstream's headers. Returns those that the filter adds.
    pub fn respond(
        &mut self,
        stream: StreamId,
        headers: &[(&str, &str)],
    ) -> BTreeMap<String, String> {
        let mut added = BTreeMap::new();
        let set = |name: &str, value: &[u8], _: Merge| {
            added.insert(name.to_owned(), String::from_utf8_lossy(value).into_owned());
        };
        self.in_stream(self.streams[&stream].0, |worker| {
            worker.on_response_headers(stream, &|name| find(headers, name), false, set)
        });
        added
    }

    pub fn send_trailers(&mut self, stream: StreamId, trailers: &[(&str, &str)]) {
        self.in_stream(self.streams[&stream].0, |worker| {
            worker.on_response_trailers(stream, &|name| find(trailers, name))
        });
    }

    /// Ends a stream, answered or not.
    pub fn end(&mut self, stream: StreamId) -> Fate {
        let (lane, fate) = self.streams.remove(&stream).expect("an open stream");
        self.in_stream(lane, |worker| worker.on_stream_end(stream));
        fate
    }

    /// A whole exchange, which the upstream answers at once with `status`.
    pub fn exchange(&mut self, lane: Lane, probe: &Probe, status: &str) -> Fate {
        let stream = self.send(lane, probe);
        if self.wait_for(stream).passed() {
            self.respond(stream, &[(":status", status)]);
        }
        self.end(stream)
    }

    /// Sends requests one after another, over the proxy's workers in turn. Returns how many pass.
    pub fn count_passed(&mut self, proxy: &Proxy, probe: &Probe, requests: usize) -> usize {
        let lanes = proxy.lanes.iter().cycle().take(requests);
        lanes.filter(|lane| self.exchange(**lane, probe, "200").passed()).count()
    }

    fn run(&mut self, at: Micros, lane: Lane, event: Event) {
        let now = self.clock.get();
        match event {
            Event::Tick => {
                // Setting the period leaves a stale event behind.
                let Some(thread) =
                    self.lanes[lane].as_mut().filter(|thread| thread.next_tick == at)
                else {
                    return;
                };
                thread.next_tick = now + thread.period;
                let next = thread.next_tick;
                self.schedule(next, lane, Event::Tick);
                self.in_root(lane, Worker::on_tick);
            }
            Event::Wake => self.in_root(lane, Worker::on_wake),
            Event::Arrival(call, deadline) => {
                let (at, result) = match self.server.answer(&call, now - START + NEW_YEAR) {
                    Some((hold, result)) if at + hold + self.latency < deadline => {
                        (now + hold + self.latency, result)
                    }
                    _ => (deadline, CallResult::NoReply),
                };
                self.schedule(at, lane, Event::Result(call.kind, result));
            }
            Event::Result(kind, result) => {
                self.in_root(lane, |worker| worker.on_call_result(kind, result))
            }
        }
    }

    fn in_stream<T>(
        &mut self,
        lane: Lane,
        event: impl FnOnce(&mut Worker<TestHost>) -> T,
    ) -> Option<T> {
        let worker = &mut self.lanes[lane].as_mut()?.worker;
        let result = event(worker);
        if worker.take_wake() {
            self.schedule(self.clock.get(), lane, Event::Wake);
        }
        Some(result)
    }

    fn in_root(&mut self, lane: Lane, event: impl FnOnce(&mut Worker<TestHost>)) {
        let effects = self.in_stream(lane, |worker| {
            event(worker);
            std::iter::from_fn(|| worker.poll_effect()).collect::<Vec<_>>()
        });
        let (now, at) = (self.clock.get(), self.elapsed());
        for effect in effects.into_iter().flatten() {
            match effect {
                Effect::Resume { stream, note } => self.decide(stream, Fate::Passed { at, note }),
                Effect::Refuse { stream, refusal } => {
                    self.decide(stream, Fate::Refused { at, refusal })
                }
                Effect::Call(call) => {
                    let deadline = now + call.timeout;
                    self.schedule(now + self.latency, lane, Event::Arrival(call, deadline));
                }
                Effect::SetTick(period) => {
                    let thread = self.lanes[lane].as_mut().unwrap();
                    (thread.period, thread.next_tick) = (period, now + period);
                    self.schedule(now + period, lane, Event::Tick);
                }
                Effect::Count { stat, by } => *self.stats.entry(stat).or_default() += by,
                Effect::Gauge { stat, value } => drop(self.stats.insert(stat, value)),
                Effect::Info(line) | Effect::Warn(line) => self.log.push(line),
            }
        }
    }

    fn decide(&mut self, stream: StreamId, fate: Fate) {
        let (_, before) =
            self.streams.get_mut(&stream).expect("only an open stream is resumed or refused");
        assert_eq!(std::mem::replace(before, fate), Fate::Paused, "a stream is decided once");
    }

    fn schedule(&mut self, at: Micros, lane: Lane, event: Event) {
        self.serial += 1;
        self.events.insert((at, self.serial), (lane, event));
    }
}

fn find(headers: &[(&str, &str)], name: &str) -> Option<Vec<u8>> {
    headers.iter().find(|(own, _)| *own == name).map(|(_, value)| value.as_bytes().to_vec())
}

/// `PROPTEST_CASES` and `PROPTEST_RNG_SEED` override it.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
