//! Proxies in front of an upstream of finite capacity, on virtual time.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap, VecDeque},
};

use penstock_engine::{
    adaptive::{Monitor, Response, Tuning, orca},
    algorithm::{Bucket, Change, Frame, apply},
    testing::Memory,
    worker::TICK,
};
use penstock_protocol::{
    quota::{Quota, Step, Take, Verdict},
    rules::{Algorithm, Mode, Rule},
    sync::{AdaptiveStatus, Load},
};

pub const MS: u64 = 1_000;
pub const SECOND: u64 = 1_000_000;
const WORKERS: usize = 2;

/// Servers behind one queue.
#[derive(Clone, Copy)]
pub struct Upstream {
    pub servers: usize,
    pub service: u64,
    /// Service times are exponential instead of within a fifth of `service`.
    pub erratic: bool,
    /// A request that finds this many queued fails at once.
    pub queue_limit: usize,
    pub failure_chance: f64,
    /// Responses carry the busy share of the servers as CPU.
    pub sends_orca: bool,
}

impl Upstream {
    pub fn new(servers: usize, service: u64) -> Self {
        Self {
            servers,
            service,
            erratic: false,
            queue_limit: usize::MAX,
            failure_chance: 0.0,
            sends_orca: false,
        }
    }

    /// Requests a second.
    pub fn capacity(&self) -> f64 {
        self.servers as f64 * 1e6 / self.service as f64
    }
}

/// What clients saw during one run.
#[derive(Default)]
pub struct Seen {
    span: u64,
    latencies: Vec<u64>,
    pub refused: usize,
    pub barred: usize,
    pub failed: usize,
    pub by_proxy: Vec<usize>,
    pub refused_by_key: HashMap<usize, usize>,
    /// The upstream's CPU, each second.
    pub cpu: Vec<f64>,
}

impl Seen {
    pub fn goodput(&self) -> f64 {
        self.latencies.len() as f64 * 1e6 / self.span as f64
    }

    pub fn p95(&mut self) -> u64 {
        self.latencies.sort_unstable();
        self.latencies.get(self.latencies.len() * 95 / 100).copied().unwrap_or(u64::MAX)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Request {
    proxy: usize,
    worker: usize,
    key: usize,
    admitted: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Tick { proxy: usize, worker: usize },
    Served(Request),
    SampleCpu,
}

struct Proxy {
    memory: Memory,
    workers: Vec<Monitor>,
    buckets: HashMap<usize, Bucket>,
    in_flight: u64,
}

pub struct World {
    pub upstream: Upstream,
    /// Requests a second, at random times.
    pub offered: f64,
    /// Each request takes one of these keys at random.
    pub keys: Vec<usize>,
    rule: Rule,
    now: u64,
    random: fastrand::Rng,
    proxies: Vec<Proxy>,
    events: BinaryHeap<Reverse<(u64, Event)>>,
    queue: VecDeque<Request>,
    busy: usize,
    work_this_second: u64,
    cpu: f64,
    seen: Seen,
}

impl World {
    pub fn new(rule: &str, proxies: usize, upstream: Upstream, seed: u64) -> Self {
        let rule = parse(rule);
        let mut random = fastrand::Rng::with_seed(seed);
        let now = random.u64(SECOND..1_000 * SECOND);
        let mut events = BinaryHeap::from([Reverse((now + SECOND, Event::SampleCpu))]);
        let proxies = (0..proxies).map(|proxy| {
            let workers = (0..WORKERS).map(|worker| {
                events.push(Reverse((now + random.u64(..TICK), Event::Tick { proxy, worker })));
                monitor(&rule)
            });
            let workers = workers.collect();
            Proxy { memory: Memory::default(), workers, buckets: HashMap::new(), in_flight: 0 }
        });
        let proxies = proxies.collect();
        Self {
            upstream,
            offered: 3.0 * upstream.capacity(),
            keys: vec![0],
            rule,
            now,
            random,
            proxies,
            events,
            queue: VecDeque::new(),
            busy: 0,
            work_this_second: 0,
            cpu: 0.0,
            seen: Seen::default(),
        }
    }

    pub fn run(&mut self, span: u64) -> Seen {
        self.seen = Seen { span, by_proxy: vec![0; self.proxies.len()], ..Seen::default() };
        let end = self.now + span;
        self.serve();
        while self.now < end {
            let gap = (self.exponential() * 1e6 / self.offered).min(span as f64) as u64;
            let arrival = (self.now + gap).min(end);
            while self.events.peek().is_some_and(|next| next.0.0 <= arrival) {
                let Reverse((time, event)) = self.events.pop().unwrap();
                self.now = time;
                self.handle(event);
            }
            self.now = arrival;
            if arrival < end {
                self.arrive();
            }
        }
        std::mem::take(&mut self.seen)
    }

    /// The first proxy's.
    pub fn status(&self) -> AdaptiveStatus {
        self.proxies[0].workers[0].status(&self.proxies[0].memory, self.now)
    }

    pub fn push_load(&self, load: Load) {
        for proxy in &self.proxies {
            proxy.workers[0].record_load(&proxy.memory, &load, self.now);
        }
    }

    /// As when Envoy loads the filter anew: only shared data is kept.
    pub fn reload(&mut self, rule: &str) {
        self.rule = parse(rule);
        for proxy in &mut self.proxies {
            for worker in &mut proxy.workers {
                *worker = monitor(&self.rule);
                worker.tick(&proxy.memory, self.now, self.now);
            }
        }
    }

    fn arrive(&mut self) {
        let request = Request {
            proxy: self.random.usize(..self.proxies.len()),
            worker: self.random.usize(..WORKERS),
            key: self.keys[self.random.usize(..self.keys.len())],
            admitted: self.now,
        };
        let barred = self.monitor(request).barred_for(request.admitted).is_some();
        let refused = barred || !self.take(request);
        self.seen.barred += usize::from(barred);
        self.seen.refused += usize::from(refused);
        if refused {
            *self.seen.refused_by_key.entry(request.key).or_default() += 1;
            self.monitor(request).held_back();
            if self.rule.mode != Mode::Shadow {
                return;
            }
        }
        self.monitor(request).admitted(request.admitted);
        self.proxies[request.proxy].in_flight += 1;
        if self.queue.len() >= self.upstream.queue_limit {
            return self.answer(request, true);
        }
        self.queue.push_back(request);
        self.serve();
    }

    fn take(&mut self, request: Request) -> bool {
        let count = self.rule.limit.count().unwrap();
        let quota = Quota {
            algorithm: self.rule.effective_algorithm(),
            count,
            capacity: self.rule.burst.unwrap_or(count),
            period: SECOND,
            ..Quota::default()
        };
        let proxy = &mut self.proxies[request.proxy];
        let monitor = &mut proxy.workers[request.worker];
        let quota = monitor.tighten(quota);
        if quota.algorithm == Algorithm::Concurrency {
            monitor.slots_in_use((proxy.in_flight + 1) as f64 / quota.capacity as f64);
            return proxy.in_flight < quota.capacity;
        }
        let take = Step::Take(Take { cost: 1, ..Take::default() });
        let stored = proxy.buckets.get(&request.key).cloned();
        let applied = apply(stored, &quota, &Frame::new(&quota, self.now, 0), take);
        if let Change::Store(bucket) = applied.change {
            proxy.buckets.insert(request.key, bucket);
        }
        applied.answer.verdict == Verdict::Granted
    }

    fn serve(&mut self) {
        while self.busy < self.upstream.servers
            && let Some(request) = self.queue.pop_front()
        {
            let spread = match self.upstream.erratic {
                true => self.exponential(),
                false => 0.8 + 0.4 * self.random.f64(),
            };
            let service = (self.upstream.service as f64 * spread) as u64;
            self.busy += 1;
            self.work_this_second += service;
            self.events.push(Reverse((self.now + service, Event::Served(request))));
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Tick { proxy, worker } => {
                let Proxy { memory, workers, .. } = &mut self.proxies[proxy];
                // The proxies' wall clocks agree to a few milliseconds.
                workers[worker].tick(memory, self.now, self.now + 3 * MS * proxy as u64);
                self.events.push(Reverse((self.now + TICK + self.random.u64(..2 * MS), event)));
            }
            Event::Served(request) => {
                self.busy -= 1;
                let failed = self.random.f64() < self.upstream.failure_chance;
                self.answer(request, failed);
                self.serve();
            }
            Event::SampleCpu => {
                let work = std::mem::take(&mut self.work_this_second);
                self.cpu = (work as f64 / 1e6 / self.upstream.servers.max(1) as f64).min(1.0);
                self.seen.cpu.push(self.cpu);
                self.events.push(Reverse((self.now + SECOND, event)));
            }
        }
    }

    fn answer(&mut self, request: Request, failed: bool) {
        let load = orca::Report { cpu: self.upstream.sends_orca.then_some(self.cpu), memory: None };
        let now = self.now;
        self.monitor(request).answered(
            request.admitted,
            now,
            Response { failed, load, took_at_most: None },
        );
        self.proxies[request.proxy].in_flight -= 1;
        if failed {
            self.seen.failed += 1;
        } else {
            self.seen.latencies.push(now - request.admitted);
            self.seen.by_proxy[request.proxy] += 1;
        }
    }

    fn monitor(&mut self, request: Request) -> &mut Monitor {
        &mut self.proxies[request.proxy].workers[request.worker]
    }

    fn exponential(&mut self) -> f64 {
        -(1.0 - self.random.f64()).ln()
    }
}

fn parse(rule: &str) -> Rule {
    penstock_engine::rules::parse_rule(&format!("{{name: api, {rule}}}")).unwrap()
}

fn monitor(rule: &Rule) -> Monitor {
    Monitor::new(&rule.name, "default", Tuning::of(rule).unwrap())
}
