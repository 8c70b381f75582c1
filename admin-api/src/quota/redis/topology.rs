//! Which node holds which keys: one server, the primary that Sentinel names, or a cluster's
//! primaries. It is asked again every second, and sooner while something is wrong.
//!
//! The client library's own cluster and Sentinel connections do not fit: the first retries
//! commands, which could charge twice, and the second does not follow a failover.

use std::{collections::HashMap, ops::RangeInclusive, sync::Arc, time::Duration};

use futures_util::future::{join_all, select_ok};
use parking_lot::{Mutex, RwLock};
use prometheus_client::metrics::gauge::Gauge;
use redis::{Cmd, ConnectionAddr, FromRedisValue, Value, from_redis_value_ref};
use tokio::time::{sleep, timeout};

use super::{
    dialer::Dialer,
    node::{Mode, Node, PROBE_TIMEOUT},
};

const SLOTS: u16 = 16_384;
const REFRESH_WHEN_WELL: Duration = Duration::from_secs(1);
const REFRESH_WHEN_ILL: Duration = Duration::from_millis(200);
/// A frozen Sentinel must not hold up the news of a failover from the others.
const SENTINEL_TIMEOUT: Duration = Duration::from_millis(500);

pub enum Routes {
    /// Why nothing is known yet.
    Unknown(String),
    Single(Arc<Node>),
    /// In order of slot.
    Cluster(Vec<(RangeInclusive<u16>, Arc<Node>)>),
}

impl Routes {
    /// Keys of one group may go to one script call. Outside a cluster all keys are one group.
    pub fn group_of(&self, key: &[u8]) -> u16 {
        match self {
            // Keys hold no braces, so there is no hash tag to look for.
            Self::Cluster(_) => crc16::State::<crc16::XMODEM>::calculate(key) % SLOTS,
            _ => 0,
        }
    }

    pub fn node_of(&self, group: u16) -> Option<&Arc<Node>> {
        match self {
            Self::Unknown(_) => None,
            Self::Single(node) => Some(node),
            Self::Cluster(ranges) => {
                let index = ranges.partition_point(|(slots, _)| *slots.end() < group);
                ranges.get(index).filter(|(slots, _)| slots.contains(&group)).map(|(_, node)| node)
            }
        }
    }

    fn nodes(&self) -> Vec<&Arc<Node>> {
        match self {
            Self::Unknown(_) => Vec::new(),
            Self::Single(node) => vec![node],
            Self::Cluster(ranges) => ranges.iter().map(|(_, node)| node).collect(),
        }
    }

    /// The first thing that keeps any key from being served.
    pub fn fault(&self) -> Option<String> {
        match self {
            Self::Unknown(reason) => Some(reason.clone()),
            _ => self.nodes().iter().find_map(|node| node.current_link().err()),
        }
    }

    pub fn serves_some_keys(&self) -> bool {
        self.nodes().iter().any(|node| node.current_link().is_ok())
    }
}

pub struct Topology {
    dialer: Dialer,
    /// The name under which Sentinel knows the primary. With it, the seeds are Sentinels.
    primary: Option<String>,
    seeds: Vec<Arc<Node>>,
    found: Mutex<HashMap<(String, u16), Arc<Node>>>,
    routes: RwLock<Arc<Routes>>,
}

impl Topology {
    pub fn new(dialer: Dialer, primary: Option<String>) -> anyhow::Result<Self> {
        let seeds = dialer.seeds.iter().map(|seed| dialer.client(seed.clone()).map(Node::spawn));
        Ok(Self {
            seeds: seeds.collect::<Result<_, _>>()?,
            dialer,
            primary,
            found: Mutex::default(),
            routes: RwLock::new(Arc::new(Routes::Unknown("not connected yet".to_owned()))),
        })
    }

    pub fn routes(&self) -> Arc<Routes> {
        self.routes.read().clone()
    }

    /// The data node at an address that `informant` gave. An empty host means its own.
    pub fn node_at(&self, informant: &Node, host: &str, port: u16) -> Option<Arc<Node>> {
        let host = match (&informant.address, host) {
            (ConnectionAddr::Tcp(own, _) | ConnectionAddr::TcpTls { host: own, .. }, "") => own,
            _ => host,
        };
        let address = (host.to_owned(), port);
        let mut found = self.found.lock();
        if !found.contains_key(&address) {
            let client = self.dialer.client(self.dialer.data_node(host, port)).ok()?;
            found.insert(address.clone(), Node::spawn(client));
        }
        found.get(&address).cloned()
    }

    /// Keeps the routes current, and logs each change between well and ill.
    pub async fn follow(self: Arc<Self>, up: Gauge) {
        let mut logged = None;
        loop {
            self.refresh().await;
            let fault = self.routes().fault();
            up.set(fault.is_none().into());
            if logged.as_ref() != Some(&fault) {
                match &fault {
                    Some(reason) => tracing::warn!(reason, "Redis is unavailable; trying again"),
                    None => tracing::info!("Redis is connected"),
                }
            }
            sleep(if fault.is_some() { REFRESH_WHEN_ILL } else { REFRESH_WHEN_WELL }).await;
            logged = Some(fault);
        }
    }

    pub async fn refresh(&self) {
        let discovered = match &self.primary {
            Some(name) => self.ask_sentinels(name).await,
            None => self.ask_data_nodes().await,
        };
        match discovered {
            Ok(routes) => {
                join_all(routes.nodes().into_iter().map(|node| node.link())).await;
                *self.routes.write() = Arc::new(routes);
                self.found.lock().retain(|_, node| Arc::strong_count(node) > 1);
            }
            // Known routes outlive their informants: a primary works without its Sentinels.
            Err(reason) => {
                let mut routes = self.routes.write();
                if matches!(**routes, Routes::Unknown(_)) {
                    *routes = Arc::new(Routes::Unknown(reason));
                }
            }
        }
    }

    /// Follows the answer that most Sentinels give, since one that is cut off names an old primary.
    async fn ask_sentinels(&self, name: &str) -> Result<Routes, String> {
        let mut command = redis::cmd("SENTINEL");
        command.arg("GET-MASTER-ADDR-BY-NAME").arg(name);
        let answers = join_all(self.seeds.iter().map(|sentinel| async {
            ask::<Option<(String, u16)>>(sentinel, &command, SENTINEL_TIMEOUT).await?.ok_or_else(
                || format!("the Sentinel at {} knows no primary named {name:?}", sentinel.address),
            )
        }))
        .await;
        let votes = |answer| answers.iter().filter(|&other| other == answer).count();
        let (sentinel, answer) = (self.seeds.iter().zip(&answers))
            .max_by_key(|&(_, answer)| (answer.is_ok(), votes(answer)))
            .ok_or("no Sentinel is named")?;
        let (host, port) = answer.clone()?;
        let primary = self.node_at(sentinel, &host, port).ok_or("cannot dial the primary")?;
        Ok(Routes::Single(primary))
    }

    async fn ask_data_nodes(&self) -> Result<Routes, String> {
        let known = self.routes();
        let mut informants: Vec<_> = self.seeds.iter().chain(known.nodes()).collect();
        if matches!(*known, Routes::Cluster(_)) {
            // Any node knows the whole map, so a few that are up will do.
            fastrand::shuffle(&mut informants);
            informants.sort_by_key(|node| node.current_link().is_err());
            informants.truncate(2);
        }
        let asked = informants.into_iter().map(|node| Box::pin(self.ask_data_node(node)));
        select_ok(asked).await.map(|(routes, _)| routes)
    }

    async fn ask_data_node(&self, node: &Arc<Node>) -> Result<Routes, String> {
        match node.link().await?.mode {
            Mode::Standalone => Ok(Routes::Single(node.clone())),
            Mode::Sentinel => Err(format!(
                "{} is a Sentinel: name the primary that it watches with --redis-primary",
                node.address
            )),
            Mode::Cluster => {
                let command = redis::cmd("CLUSTER").arg("SLOTS").take();
                let rows: Vec<Vec<Value>> = ask(node, &command, PROBE_TIMEOUT).await?;
                let mut ranges: Vec<_> =
                    rows.iter().filter_map(|row| self.slot_range(node, row)).collect();
                if ranges.is_empty() {
                    return Err(format!("the cluster at {} has assigned no slots", node.address));
                }
                ranges.sort_by_key(|(slots, _)| *slots.start());
                Ok(Routes::Cluster(ranges))
            }
        }
    }

    /// Reads `[first slot, last slot, [host, port, ...], replicas...]`.
    fn slot_range(
        &self,
        informant: &Node,
        row: &[Value],
    ) -> Option<(RangeInclusive<u16>, Arc<Node>)> {
        let [first, last, Value::Array(primary), ..] = row else { return None };
        let [host, port, ..] = primary.as_slice() else { return None };
        let number = |value| from_redis_value_ref::<u16>(value).ok();
        let host = from_redis_value_ref::<String>(host).unwrap_or_default();
        Some((number(first)?..=number(last)?, self.node_at(informant, &host, number(port)?)?))
    }
}

async fn ask<T: FromRedisValue>(
    node: &Node,
    command: &Cmd,
    patience: Duration,
) -> Result<T, String> {
    let mut connection = node.link().await?.connection;
    match timeout(patience, command.query_async(&mut connection)).await {
        Ok(answer) => answer.map_err(|error| format!("{}: {error}", node.address)),
        Err(_) => Err(format!("{}: no answer", node.address)),
    }
}
