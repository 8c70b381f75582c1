//! A fleet under random arrivals for one key.

use fastrand::Rng;
use penstock_engine::{
    testing::{Fate, Proxy, World, get},
    time::{MILLISECOND, Micros, SECOND},
    worker::StreamId,
};

pub const LINKED: &str = "admin: {cluster: penstock}";

pub struct Fleet {
    pub world: World,
    pub proxies: Vec<Proxy>,
    /// When each request that passed did so.
    pub passed: Vec<Micros>,
    pub refused: usize,
    pub longest_wait: Micros,
    rng: Rng,
    open: Vec<(StreamId, Micros)>,
}

/// Which of the live proxies gets a request.
#[derive(Clone, Copy, Debug)]
pub enum Spread {
    Even,
    /// One proxy gets half, and the next ones ever less.
    Skewed,
    /// All go to a quarter of the proxies, another quarter each time this has passed.
    Shifting(Micros),
}

impl Fleet {
    /// `rule` is the inside of a rule's braces, less its name and scope.
    pub fn start(size: usize, rule: &str) -> Self {
        Self::with_rules(size, &format!("[{{name: api, scope: fleet, {rule}}}]"))
    }

    pub fn with_rules(size: usize, rules: &str) -> Self {
        let mut world = World::new(size as u64);
        world.server.save(&format!("rules: {rules}"));
        let workers = if size > 10 { 1 } else { 2 };
        let proxies: Vec<_> = (0..size).map(|_| world.start(LINKED, workers)).collect();
        for (index, proxy) in (0..).zip(&proxies) {
            // Wall clocks up to ten seconds apart must not matter.
            proxy.memory.wall_offset.update(|offset| offset + index % 3 * 5 * SECOND as i64);
        }
        world.advance(100 * MILLISECOND);
        let rng = Rng::with_seed(size as u64);
        Self {
            world,
            proxies,
            passed: Vec::new(),
            refused: 0,
            longest_wait: 0,
            rng,
            open: Vec::new(),
        }
    }

    /// Lets time pass without requests, to the next whole multiple of `period`.
    pub fn align(&mut self, period: Micros) {
        self.world.jump(period - self.world.elapsed() % period);
    }

    /// Sends `requests` at random times within `span`, and waits for their decisions.
    pub fn offer(&mut self, requests: usize, span: Micros, spread: Spread) {
        let start = self.world.elapsed();
        let mut arrivals: Vec<_> = (0..requests).map(|_| start + self.rng.u64(..span)).collect();
        arrivals.sort_unstable();
        let request = get("/");
        for at in arrivals {
            self.world.advance(at - self.world.elapsed());
            let proxy = self.pick(spread, at);
            let lane = self.rng.choice(&self.proxies[proxy].lanes).unwrap();
            self.open.push((self.world.send(*lane, &request), at));
            self.collect();
        }
        self.world.advance(start + span - self.world.elapsed());
        for (stream, _) in &self.open {
            self.world.wait_for(*stream);
        }
        self.collect();
    }

    pub fn passed_in(&self, start: Micros, span: Micros) -> usize {
        self.passed.iter().filter(|at| (start..start + span).contains(at)).count()
    }

    pub fn kill_one(&mut self) {
        let proxy = self.proxies.remove(0);
        self.world.kill(&proxy.lanes);
    }

    fn pick(&mut self, spread: Spread, now: Micros) -> usize {
        let size = self.proxies.len();
        match spread {
            Spread::Even => self.rng.usize(..size),
            Spread::Skewed if self.rng.bool() => 0,
            Spread::Skewed => (self.rng.f64().powi(3) * size as f64) as usize,
            Spread::Shifting(every) => {
                let busy = size.div_ceil(4);
                ((now / every) as usize * busy + self.rng.usize(..busy)) % size
            }
        }
    }

    fn collect(&mut self) {
        let is_decided = |(stream, _): &mut (_, _)| *self.world.fate(*stream) != Fate::Paused;
        for (stream, sent) in self.open.extract_if(.., is_decided).collect::<Vec<_>>() {
            let fate = self.world.end(stream);
            let (Fate::Passed { at, .. } | Fate::Refused { at, .. }) = fate else { unreachable!() };
            self.longest_wait = self.longest_wait.max(at - sent);
            if fate.passed() {
                self.passed.push(at);
            } else {
                self.refused += 1;
            }
        }
    }
}
