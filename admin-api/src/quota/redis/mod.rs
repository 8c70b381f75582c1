//! The store for many replicas: buckets in Redis or Valkey, changed only by one atomic script.
//!
//! A charge is sent a second time only when Redis has said that it did not run it (`NOSCRIPT`,
//! `MOVED`, `ASK`). After any other failure the answer is "unknown".

mod dialer;
mod node;
mod script;
#[cfg(test)]
mod tests;
mod topology;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::future::join_all;
use penstock_engine::time::Micros;
use penstock_protocol::quota::{Answer, Call};
use prometheus_client::metrics::gauge::Gauge;
use redis::{Pipeline, RedisError, ServerErrorKind, Value, aio::ConnectionLike};
use tokio::{
    task::AbortHandle,
    time::{Instant, timeout, timeout_at},
};

use self::{
    dialer::Dialer,
    node::Node,
    script::{Batch, Packer, Script},
    topology::{Routes, Topology},
};
use super::{RedisOptions, throttled_log::ThrottledLog};

/// How long start-up waits for the first connection before it goes on without.
const FIRST_CONNECTION: Duration = Duration::from_secs(1);

pub struct RedisStore {
    topology: Arc<Topology>,
    follower: AbortHandle,
    script: Script,
    timeout: Duration,
    failures: ThrottledLog,
}

/// Batches that go to one node in one write.
struct Shipment {
    node: Arc<Node>,
    batches: Vec<(Batch, Attempt)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Attempt {
    ByHash,
    WithSource,
    /// To the node that a slot is moving to.
    Asking,
}

impl RedisStore {
    pub async fn open(options: &RedisOptions, up: Gauge) -> anyhow::Result<Self> {
        Self::with_script(options, up, Script::new(script::CLOCK)).await
    }

    async fn with_script(
        options: &RedisOptions,
        up: Gauge,
        script: Script,
    ) -> anyhow::Result<Self> {
        let topology = Arc::new(Topology::new(Dialer::new(options)?, options.primary.clone())?);
        let _ = timeout(FIRST_CONNECTION, topology.refresh()).await;
        Ok(Self {
            follower: tokio::spawn(topology.clone().follow(up)).abort_handle(),
            topology,
            script,
            timeout: Duration::from_micros(options.timeout.as_micros()),
            failures: ThrottledLog::default(),
        })
    }

    pub fn readiness(&self) -> Result<(), String> {
        let routes = self.topology.routes();
        match routes.fault() {
            Some(fault) if !routes.serves_some_keys() => Err(format!("Redis: {fault}")),
            _ => Ok(()),
        }
    }

    pub fn is_partly_down(&self) -> bool {
        let routes = self.topology.routes();
        routes.fault().is_some() && routes.serves_some_keys()
    }

    /// `wall` places calendar windows. Every other time comes from Redis.
    pub async fn apply(&self, call: &Call, wall: Micros) -> Vec<Option<Answer>> {
        let deadline = Instant::now() + self.timeout;
        let shipments = plan(call, wall, &self.topology.routes());
        let delivered = shipments.into_iter().map(|shipment| self.deliver(shipment, deadline));
        let mut answers = vec![None; call.asks.len()];
        for (batch, packed) in join_all(delivered).await.into_iter().flatten() {
            batch.read_answers(&packed, &mut answers);
        }
        answers
    }

    /// Returns each batch that ran, with the script's result.
    async fn deliver(&self, shipment: Shipment, deadline: Instant) -> Vec<(Batch, Vec<u8>)> {
        // MOVED, then ASK, is the longest honest chain.
        const MOST_ROUNDS: usize = 3;
        let mut done = Vec::with_capacity(shipment.batches.len());
        let mut pending = vec![shipment];
        for _ in 0..MOST_ROUNDS {
            for shipment in std::mem::take(&mut pending) {
                let results = self.send(&shipment, deadline).await;
                for ((batch, _), result) in shipment.batches.into_iter().zip(results) {
                    match result {
                        Value::BulkString(packed) => done.push((batch, packed)),
                        Value::ServerError(error) => {
                            if let Some((node, attempt)) = self.resend(&shipment.node, error.into())
                            {
                                add(&mut pending, &node, batch, attempt);
                            }
                        }
                        other => self
                            .failures
                            .warn("unexpected answer from Redis", &format_args!("{other:?}")),
                    }
                }
            }
        }
        done
    }

    /// One result for each batch, or none at all if the node failed.
    async fn send(&self, shipment: &Shipment, deadline: Instant) -> Vec<Value> {
        let Ok(Ok(mut link)) = timeout_at(deadline, shipment.node.link()).await else {
            return Vec::new();
        };
        let mut pipeline = Pipeline::with_capacity(shipment.batches.len());
        for (batch, attempt) in &shipment.batches {
            if *attempt == Attempt::Asking {
                pipeline.cmd("ASKING");
            }
            pipeline.add_command(self.script.command(batch, *attempt == Attempt::ByHash));
        }
        let sent = link.connection.req_packed_commands(&pipeline, 0, pipeline.len());
        let reason = match timeout_at(deadline, sent).await {
            Ok(Ok(mut results)) => {
                results.retain(|result| !matches!(result, Value::Okay));
                return results;
            }
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer within {:?} (--redis-timeout)", self.timeout),
        };
        self.failures.warn("a call to Redis failed", &reason);
        shipment.node.suspect(&reason);
        Vec::new()
    }

    /// Where and how to send a batch again, if the error proves that it did not run.
    fn resend(&self, node: &Arc<Node>, error: RedisError) -> Option<(Arc<Node>, Attempt)> {
        let redirect = |attempt| {
            let (host, port) = error.redirect_node()?.0.rsplit_once(':')?;
            Some((self.topology.node_at(node, host, port.parse().ok()?)?, attempt))
        };
        match error.kind() {
            redis::ErrorKind::Server(ServerErrorKind::NoScript) => {
                Some((node.clone(), Attempt::WithSource))
            }
            redis::ErrorKind::Server(ServerErrorKind::Moved) => redirect(Attempt::WithSource),
            redis::ErrorKind::Server(ServerErrorKind::Ask) => redirect(Attempt::Asking),
            kind => {
                self.failures.warn("Redis refused the quota script", &error);
                if kind == redis::ErrorKind::Server(ServerErrorKind::ReadOnly) {
                    node.suspect("it is no longer a primary");
                }
                None
            }
        }
    }
}

impl Drop for RedisStore {
    fn drop(&mut self) {
        self.follower.abort();
    }
}

/// One batch for each hash slot, and one shipment for each node. Asks keep their order in a slot.
fn plan(call: &Call, wall: Micros, routes: &Routes) -> Vec<Shipment> {
    let packer = Packer::new(call, wall);
    let mut groups = BTreeMap::<u16, Vec<_>>::new();
    for (index, ask) in call.asks.iter().enumerate() {
        let key = packer.key(ask);
        groups.entry(routes.group_of(&key)).or_default().push((index, key));
    }
    let mut shipments = Vec::new();
    for (group, members) in groups {
        if let Some(node) = routes.node_of(group) {
            add(&mut shipments, node, packer.batch(members), Attempt::ByHash);
        }
    }
    shipments
}

fn add(shipments: &mut Vec<Shipment>, node: &Arc<Node>, batch: Batch, attempt: Attempt) {
    match shipments.iter_mut().find(|shipment| Arc::ptr_eq(&shipment.node, node)) {
        Some(shipment) => shipment.batches.push((batch, attempt)),
        None => shipments.push(Shipment { node: node.clone(), batches: vec![(batch, attempt)] }),
    }
}
