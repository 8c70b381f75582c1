//! One Envoy with a listener for each row, and the checks that each row did what it claims.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use penstock_tests::{Envoy, PATIENCE, Port, cluster, wait_until};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    Options, config,
    limiter::{Limiter, Running},
    load::{Round, Traffic},
    upstream::Nginx,
    usage,
};

/// Rows that get the same traffic, and share a baseline that has no limiter.
pub struct Scene {
    pub baseline: String,
    pub traffic: Traffic,
    pub fate: Fate,
    /// HTTP filters ahead of the limiter.
    pub front: Vec<Value>,
    pub has_client_certificate: bool,
    pub rows: Vec<(String, Limiter)>,
}

/// What becomes of the requests.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Proxied,
    /// Envoy itself answers 200, which makes long runs shorter.
    Answered,
    /// The limiter refuses nearly all. In the baseline, Envoy itself answers 429.
    Refused,
}

impl Scene {
    pub fn new(baseline: impl Into<String>, traffic: Traffic) -> Self {
        Self {
            baseline: baseline.into(),
            traffic,
            fate: Fate::Proxied,
            front: Vec::new(),
            has_client_certificate: false,
            rows: Vec::new(),
        }
    }

    pub fn refusing(baseline: &str, traffic: Traffic) -> Self {
        Self { fate: Fate::Refused, ..Self::new(baseline, traffic) }
    }

    pub fn row(mut self, name: impl Into<String>, limiter: impl Into<Limiter>) -> Self {
        self.rows.push((name.into(), limiter.into()));
        self
    }
}

pub struct Stage {
    pub envoy: Envoy,
    pub stands: Vec<Stand>,
    _kept: (Nginx, TempDir),
}

/// A row's listener.
pub struct Stand {
    pub name: String,
    pub is_penstock: bool,
    /// The index of its baseline, which may be its own.
    pub baseline: usize,
    pub traffic: Traffic,
    fate: Fate,
    running: Running,
    /// The first takes the traffic.
    ports: [Port; 2],
    next_key: u64,
    /// Since the warm-up.
    sent: u64,
    refused: u64,
    decided_in_warm_up: u64,
    failed_in_warm_up: u64,
}

impl Stage {
    pub async fn start(workers: usize, scenes: Vec<Scene>, options: &Options) -> Result<Self> {
        let (nginx, folder) = (Nginx::start().await?, TempDir::new()?);
        let mut clusters = vec![cluster("upstream", nginx.port.address())];
        let (mut listeners, mut stands) = (Vec::new(), Vec::new());
        for Scene { baseline, traffic, fate, front, has_client_certificate, rows } in scenes {
            let first = stands.len();
            for (name, limiter) in [(baseline, Limiter::None)].into_iter().chain(rows) {
                let id = format!("row{}", stands.len());
                let mut running = limiter.start(&id, folder.path(), options).await?;
                let filters: Vec<_> = front.iter().cloned().chain(running.filter.take()).collect();
                let action = match (fate, &limiter) {
                    (Fate::Answered, _) => json!({"direct_response": {"status": 200}}),
                    (Fate::Refused, Limiter::None) => json!({"direct_response": {"status": 429}}),
                    _ => json!({"route": {"cluster": "upstream"}}),
                };
                let ports = [Port::reserve(), Port::reserve()];
                let address = ports[usize::from(has_client_certificate)].address();
                let mut listener = config::listener(&id, address, &filters, action);
                if has_client_certificate {
                    let (tunnel, exit) = config::tunnel(&mut listener, ports[0].address(), address);
                    listeners.push(tunnel);
                    clusters.push(exit);
                }
                listeners.push(listener);
                clusters.extend(running.cluster.take());
                stands.push(Stand {
                    name,
                    is_penstock: matches!(limiter, Limiter::Penstock(_)),
                    baseline: first,
                    traffic: traffic.clone(),
                    fate,
                    running,
                    ports,
                    next_key: 0,
                    sent: 0,
                    refused: 0,
                    decided_in_warm_up: 0,
                    failed_in_warm_up: 0,
                });
            }
        }
        let bootstrap = json!({"static_resources": {"listeners": listeners, "clusters": clusters}});
        let envoy = Envoy::with_bootstrap(bootstrap).workers(workers).start().await;
        eprintln!("(Envoy is process {})", envoy.process.pid());
        Ok(Self { envoy, stands, _kept: (nginx, folder) })
    }

    /// Runs each row until its rules are in force, and it has seen its keys if they recur.
    pub async fn warm_up(&mut self) -> Result<()> {
        for index in 0..self.stands.len() {
            let started = Instant::now();
            loop {
                let round = self.send(index, Duration::from_millis(150))?;
                let decided = self.decided(index).await;
                let stand = &self.stands[index];
                let keys = if stand.traffic.keys > 100_000 { 0 } else { stand.traffic.keys };
                let is_in_force = decided.is_none_or(|decided| decided >= keys.max(1));
                if is_in_force
                    && stand.sent >= keys
                    && stand.fate.fits(round.requests, round.refused)
                {
                    break;
                }
                let name = &stand.name;
                ensure!(started.elapsed() < PATIENCE, "{name}: {round:?}, decided {decided:?}");
            }
        }
        // Long enough for the filter to flush its counters.
        tokio::time::sleep(Duration::from_millis(600)).await;
        for index in 0..self.stands.len() {
            let decided = self.decided(index).await.unwrap_or(0);
            let failed = self.failed(index).await;
            let stand = &mut self.stands[index];
            (stand.sent, stand.refused) = (0, 0);
            (stand.decided_in_warm_up, stand.failed_in_warm_up) = (decided, failed);
        }
        Ok(())
    }

    pub fn send(&mut self, index: usize, length: Duration) -> Result<Round> {
        let stand = &mut self.stands[index];
        let round = stand.traffic.send(stand.ports[0].number(), stand.next_key, length);
        let round = round.with_context(|| stand.name.clone())?;
        stand.next_key += round.requests;
        stand.sent += round.requests;
        stand.refused += round.refused;
        Ok(round)
    }

    /// Also uses up what a limit has given back since the row's last round. On a slow machine that
    /// is much of a round, which would then not time refusals.
    pub fn lead_in(&mut self, index: usize, length: Duration) -> Result<()> {
        let started = Instant::now();
        loop {
            let round = self.send(index, length)?;
            let stand = &mut self.stands[index];
            if stand.fate != Fate::Refused || stand.fate.fits(round.requests, round.refused) {
                return Ok(());
            }
            ensure!(started.elapsed() < PATIENCE, "{}: {round:?}", stand.name);
            stand.sent -= round.requests;
            stand.refused -= round.refused;
        }
    }

    /// Of Envoy and the row's other processes.
    pub fn cpu(&self, index: usize) -> Duration {
        let others = self.stands[index].running.pids.iter().copied();
        others.chain([self.envoy.process.pid()]).map(usage::cpu).sum()
    }

    /// Fails unless every status was the expected one, and the limiter decided every request: a
    /// limiter that fails open, or whose rule does not match, must not look fast.
    pub async fn verify(&self) -> Result<()> {
        for (index, stand) in self.stands.iter().enumerate().filter(|(_, stand)| stand.sent > 0) {
            let Stand { name, fate, sent, refused, decided_in_warm_up, .. } = stand;
            let failed = self.failed(index).await - stand.failed_in_warm_up;
            ensure!(
                failed <= sent * stand.running.excused_percent / 100,
                "{name}: {failed} failed"
            );
            let (sent, refused) = (sent - failed, refused.saturating_sub(failed));
            ensure!(fate.fits(sent, refused), "{name}: {refused} of {sent} requests were refused");
            wait_until(&format!("`{name}` to count its requests"), async || {
                self.decided(index).await.is_none_or(|all| all - decided_in_warm_up >= sent)
            })
            .await;
        }
        Ok(())
    }

    async fn failed(&self, index: usize) -> u64 {
        self.envoy.stat(&format!("http.row{index}.downstream_rq_5xx")).await
    }

    /// None for a limiter that keeps no count.
    async fn decided(&self, index: usize) -> Option<u64> {
        let mut sum = None;
        for counter in &self.stands[index].running.counters {
            *sum.get_or_insert(0) += self.envoy.stat(counter).await;
        }
        sum
    }
}

impl Fate {
    fn fits(self, requests: u64, refused: u64) -> bool {
        requests > 0
            && if self == Self::Refused { refused * 5 >= requests * 4 } else { refused == 0 }
    }
}
