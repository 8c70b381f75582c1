//! What is compared, and how one run goes.

use std::{net::SocketAddr, time::Duration};

use futures_util::future::join_all;
use penstock_tests::{Envoy, EnvoySetup, cluster};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use crate::{
    figures,
    load::{self, Answer},
    upstream::Upstream,
};

/// The latency target, as a multiple of the service time.
const TARGET: u64 = 4;
/// The rule's own limit, as a multiple of capacity: far too high to protect anything.
const CEILING: usize = 10;
pub const CPU_TARGET: f64 = 0.8;

/// Times are seconds for the quick upstream, and scale with [`Pace::scale`].
pub struct Phase {
    pub name: &'static str,
    pub start: f64,
    /// The figures are taken from here to the phase's end.
    pub settled: f64,
    pub end: f64,
    pub capacity_share: f64,
}

pub const PHASES: [Phase; 3] = [
    Phase { name: "Overload", start: 0.0, settled: 10.0, end: 15.0, capacity_share: 1.0 },
    Phase { name: "Capacity halves", start: 15.0, settled: 25.0, end: 30.0, capacity_share: 0.5 },
    Phase { name: "Capacity returns", start: 30.0, settled: 40.0, end: 45.0, capacity_share: 1.0 },
];

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Limiter {
    Aimd,
    Pid,
    Gradient,
    Load,
    Fixed,
    Envoy,
}

impl Limiter {
    pub fn name(self) -> &'static str {
        match self {
            Self::Aimd => "aimd",
            Self::Pid => "pid",
            Self::Gradient => "gradient",
            Self::Load => "load",
            Self::Fixed => "fixed limit",
            Self::Envoy => "adaptive_concurrency",
        }
    }
}

#[derive(Clone, Copy)]
pub struct Pace {
    pub service_ms: u64,
    pub servers: usize,
    pub scale: f64,
    /// How many scenarios two cores can carry at once.
    pub side_by_side: usize,
}

impl Pace {
    pub const QUICK: Self = Self { service_ms: 5, servers: 8, scale: 1.0, side_by_side: 1 };
    pub const SLOW: Self = Self { service_ms: 500, servers: 60, scale: 7.0, side_by_side: 12 };

    /// Requests a second.
    pub fn capacity(self) -> f64 {
        self.servers as f64 * 1e3 / self.service_ms as f64
    }

    pub fn target_ms(self) -> u64 {
        TARGET * self.service_ms
    }

    fn seconds(self, unscaled: f64) -> Duration {
        Duration::from_secs_f64(unscaled * self.scale)
    }
}

#[derive(Clone, Copy)]
pub struct Scenario {
    pub pace: Pace,
    pub proxies: usize,
    pub limiter: Limiter,
}

pub struct Stage {
    scenario: Scenario,
    upstream: Upstream,
    proxies: Vec<SocketAddr>,
}

pub struct Run {
    pub scenario: Scenario,
    /// In the order of their arrival.
    pub answers: Vec<Answer>,
    /// Requests left out because the machine fell behind.
    pub unsent: usize,
}

/// Each scenario gets an upstream, and a listener and a group of its own on each of its proxies.
pub async fn set_up(scenarios: &[Scenario]) -> (Vec<Envoy>, Vec<Stage>) {
    let stage = |&scenario: &Scenario| {
        let service = Duration::from_millis(scenario.pace.service_ms);
        let upstream = Upstream::start(scenario.pace.servers, service);
        Stage { scenario, upstream, proxies: Vec::new() }
    };
    let mut stages: Vec<_> = scenarios.iter().map(stage).collect();
    let most = scenarios.iter().map(|scenario| scenario.proxies).max().unwrap_or(0);
    let envoys = join_all((0..most).map(|_| {
        let setup = Envoy::with("rules: []").workers(2);
        stages.iter().enumerate().fold(setup, add_listener).start()
    }));
    let envoys = envoys.await;
    for (listener, stage) in (1..).zip(&mut stages) {
        let own = envoys.iter().take(stage.scenario.proxies);
        stage.proxies = own.map(|envoy| envoy.port(listener).address()).collect();
    }
    (envoys, stages)
}

fn add_listener(setup: EnvoySetup, (number, stage): (usize, &Stage)) -> EnvoySetup {
    let (name, scenario) = (format!("scenario-{number}"), stage.scenario);
    let setup = setup
        .cluster(cluster(&name, stage.upstream.address))
        .listener(&format!("group: {name}\n{}", scenario.rules()))
        .edit_manager(|manager| {
            manager["access_log"] = json!([]);
            manager["stat_prefix"] = json!(name);
            manager["route_config"]["virtual_hosts"][0]["routes"] =
                json!([{"match": {"prefix": "/"}, "route": {"cluster": name}}]);
        });
    match scenario.limiter {
        Limiter::Envoy => setup.after(scenario.adaptive_concurrency()),
        _ => setup,
    }
}

impl Scenario {
    fn rules(self) -> String {
        let Self { pace, limiter, proxies } = self;
        let rate = format!("{}/s", CEILING * pace.capacity() as usize);
        let target = format!("target: {{latency_p95: {}ms}}", pace.target_ms());
        let rest = match limiter {
            Limiter::Aimd | Limiter::Pid => {
                format!("{rate}, adaptive: {{controller: {}, {target}}}", limiter.name())
            }
            Limiter::Gradient => format!(
                "{}, algorithm: concurrency, adaptive: {{controller: gradient}}",
                CEILING * pace.servers
            ),
            Limiter::Load => format!(
                "{rate}, adaptive: {{controller: load, target: {{cpu: {}%}}}}",
                100.0 * CPU_TARGET
            ),
            // As well chosen as a fixed limit can be: just under the full capacity.
            Limiter::Fixed => {
                let per_minute = 60.0 * 0.95 * pace.capacity() / proxies as f64;
                format!("{per_minute:.0}/min, burst: {}", pace.servers)
            }
            Limiter::Envoy => return "rules: []".to_owned(),
        };
        format!("rules: [{{name: api, limit: {rest}}}]")
    }

    /// The intervals are those of the example in Envoy's manual. The rest are its defaults.
    fn adaptive_concurrency(self) -> Value {
        let span = |unscaled| format!("{:.1}s", self.pace.seconds(unscaled).as_secs_f64());
        json!({"name": "envoy.filters.http.adaptive_concurrency", "typed_config": {
            "@type": "type.googleapis.com/envoy.extensions.filters.http.adaptive_concurrency.v3.AdaptiveConcurrency",
            "gradient_controller_config": {
                "concurrency_limit_params": {"concurrency_update_interval": span(0.1)},
                "min_rtt_calc_params": {"interval": span(60.0)},
            },
        }})
    }
}

impl Stage {
    pub async fn run(&self) -> Run {
        let pace = self.scenario.pace;
        let start = Instant::now();
        let change_capacity = async {
            for phase in &PHASES {
                sleep_until(start + pace.seconds(phase.start)).await;
                self.upstream.set_servers((pace.servers as f64 * phase.capacity_share) as usize);
            }
        };
        let length = pace.seconds(PHASES[PHASES.len() - 1].end);
        let ((answers, unsent), ()) = tokio::join!(self.offer(3.0, length), change_capacity);
        Run { scenario: self.scenario, answers, unsent }
    }

    async fn offer(&self, times_capacity: f64, length: Duration) -> (Vec<Answer>, usize) {
        load::offer(&self.proxies, times_capacity * self.scenario.pace.capacity(), length).await
    }
}

/// Milliseconds, through Envoy, at a quarter of capacity.
pub async fn unloaded_p95(pace: Pace) -> f64 {
    let (_envoys, stages) = set_up(&[Scenario { pace, proxies: 1, limiter: Limiter::Fixed }]).await;
    figures::p95(&stages[0].offer(0.25, Duration::from_secs(5)).await.0)
}
