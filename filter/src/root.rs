//! One configuration on one thread: its start, its timer and its calls.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    time::Duration,
};

use penstock_engine::{
    time::{MILLISECOND, Micros},
    worker::{self, Call, CallKind, CallResult, Effect, FAST_TICK},
};
use proxy_wasm::{
    hostcalls,
    traits::{Context, HttpContext, RootContext},
    types::{BufferType, ContextType, LogLevel, MapType, MetricType},
};

use crate::{
    abi,
    host::{self, Envoy},
    stream::Stream,
};

pub type Worker = worker::Worker<Envoy>;

/// Envoy carries out resumes and replies after the callback, each nested in the one before, so
/// very many at once overflow its stack.
const MOST_STREAMS_AT_ONCE: usize = 64;
/// Envoy never frees a stat, so rules with ever new names must not add them without end.
const MOST_STATS: usize = 50_000;

/// What a root shares with its streams.
pub struct Limiter {
    worker: RefCell<Worker>,
    /// A stream wakes the root by writing to a queue of the root's own.
    wake_queue: Cell<Option<u32>>,
}

pub struct Root {
    id: u32,
    limiter: Option<Rc<Limiter>>,
    calls: Vec<(u32, CallKind)>,
    stats: BTreeMap<String, Option<u32>>,
}

impl Limiter {
    /// None would mean that Envoy had called in during a callback, which it does not.
    #[inline]
    pub fn with<T>(&self, event: impl FnOnce(&mut Worker) -> T) -> Option<T> {
        let mut worker = self.worker.try_borrow_mut().ok()?;
        let result = event(&mut worker);
        if worker.take_wake() {
            self.wake();
        }
        Some(result)
    }

    fn wake(&self) {
        // Queues are never freed either, so one is made only when it is first needed.
        let queue = self
            .wake_queue
            .get()
            .or_else(|| abi::register_queue(&format!("penstock/{:x}", abi::random())));
        self.wake_queue.set(queue);
        queue.into_iter().for_each(abi::signal_queue);
    }
}

impl Root {
    pub fn new(id: u32) -> Self {
        Self { id, limiter: None, calls: Vec::new(), stats: BTreeMap::new() }
    }

    /// Gives the worker an event, and carries out what follows from it.
    fn handle(&mut self, event: impl FnOnce(&mut Worker)) {
        let Some(limiter) = self.limiter.clone() else { return };
        limiter.with(|worker| {
            event(worker);
            self.carry_out_effects(worker);
        });
    }

    fn carry_out_effects(&mut self, worker: &mut Worker) {
        let mut streams = 0;
        while streams < MOST_STREAMS_AT_ONCE
            && let Some(effect) = worker.poll_effect()
        {
            streams += usize::from(matches!(effect, Effect::Resume { .. } | Effect::Refuse { .. }));
            self.carry_out(effect, worker);
        }
    }

    fn carry_out(&mut self, effect: Effect, worker: &mut Worker) {
        match effect {
            Effect::Resume { stream, note } => self.in_stream(stream, || {
                host::leave_note(note);
                abi::resume_request();
            }),
            Effect::Refuse { stream, refusal } => self.in_stream(stream, || host::refuse(&refusal)),
            Effect::Call(call) => match dispatch(&call) {
                Some(token) => self.calls.push((token, call.kind)),
                None => worker.on_call_result(call.kind, CallResult::NotSent),
            },
            Effect::SetTick(period) => set_tick(period),
            Effect::Count { stat, by } => {
                if let Some(counter) = self.metric(MetricType::Counter, stat) {
                    abi::add_to_counter(counter, by);
                }
            }
            Effect::Gauge { stat, value } => {
                if let Some(gauge) = self.metric(MetricType::Gauge, stat) {
                    abi::set_gauge(gauge, value);
                }
            }
            Effect::Info(text) => abi::log(LogLevel::Info, &text),
            Effect::Warn(text) => abi::log(LogLevel::Warn, &text),
        }
    }

    fn metric(&mut self, kind: MetricType, stat: String) -> Option<u32> {
        if self.stats.len() >= MOST_STATS && !self.stats.contains_key(&stat) {
            return None;
        }
        *self.stats.entry(stat).or_insert_with_key(|stat| abi::define_metric(kind, stat))
    }

    fn in_stream(&self, stream: u32, act: impl FnOnce()) {
        if abi::enter_context(stream) {
            act();
            abi::enter_context(self.id);
        }
    }
}

impl RootContext for Root {
    fn on_configure(&mut self, size: usize) -> bool {
        let bytes = abi::buffer(BufferType::PluginConfiguration, size).unwrap_or_default();
        match Worker::configure(Envoy, &bytes, abi::environment(worker::TOKEN_VARIABLE)) {
            Ok(worker) => {
                self.limiter = Some(Rc::new(Limiter {
                    worker: RefCell::new(worker),
                    wake_queue: Cell::new(None),
                }));
                set_tick(FAST_TICK);
                true
            }
            Err(problems) => {
                problems.lines().for_each(|problem| {
                    abi::log(LogLevel::Critical, &format!("bad configuration: {problem}"))
                });
                false
            }
        }
    }

    fn on_tick(&mut self) {
        self.handle(Worker::on_tick);
    }

    fn on_queue_ready(&mut self, queue: u32) {
        abi::clear_signal(queue);
        self.handle(Worker::on_wake);
    }

    fn get_type(&self) -> Option<ContextType> {
        Some(ContextType::HttpContext)
    }

    fn create_http_context(&self, id: u32) -> Option<Box<dyn HttpContext>> {
        // The SDK panics on None. Envoy sends no streams to a root that refused its configuration.
        Some(match &self.limiter {
            Some(limiter) => Box::new(Stream::new(id, Rc::clone(limiter))),
            None => Box::new(Unconfigured),
        })
    }
}

impl Context for Root {
    fn on_http_call_response(&mut self, token: u32, _: usize, size: usize, _: usize) {
        let Some((_, kind)) = self.calls.extract_if(.., |(own, _)| *own == token).next() else {
            return;
        };
        let status = abi::header(MapType::HttpCallResponseHeaders, ":status");
        let result = match status.and_then(|status| String::from_utf8(status).ok()?.parse().ok()) {
            None => CallResult::NoReply,
            Some(_) if size > kind.largest_reply() => CallResult::TooLarge,
            Some(status) => CallResult::Reply {
                status,
                body: abi::buffer(BufferType::HttpCallResponseBody, size).unwrap_or_default(),
            },
        };
        self.handle(|worker| worker.on_call_result(kind, result));
    }
}

impl Drop for Root {
    fn drop(&mut self) {
        self.handle(Worker::on_shutdown);
    }
}

struct Unconfigured;

impl Context for Unconfigured {}
impl HttpContext for Unconfigured {}

fn set_tick(period: Micros) {
    abi::set_tick_period((period / MILLISECOND) as u32);
}

fn dispatch(call: &Call) -> Option<u32> {
    let authorization = ["Bearer ", &call.token].concat();
    let headers = vec![
        (":method", "POST"),
        (":path", call.path),
        (":authority", "penstock"),
        ("authorization", &authorization),
        ("content-type", "application/json"),
    ];
    // Envoy takes a timeout of 0 to mean none.
    let timeout = Duration::from_micros(call.timeout.max(MILLISECOND));
    hostcalls::dispatch_http_call(&call.cluster, headers, Some(&call.body), Vec::new(), timeout)
        .ok()
}
