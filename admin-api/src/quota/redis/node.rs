//! One Redis process, and the task that keeps a connection to it.
//!
//! A node that fails a call is down until it answers a probe, so that later calls fail at once
//! instead of each waiting for the timeout.

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::{Context, bail};
use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, Value, aio::MultiplexedConnection,
    from_redis_value_ref,
};
use tokio::{
    sync::watch,
    task::AbortHandle,
    time::{sleep, timeout},
};

/// For connecting and for probes. No request waits on these, so they can be patient.
pub const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
const RECONNECT_PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Standalone,
    Cluster,
    Sentinel,
}

#[derive(Clone)]
pub struct Link {
    pub connection: MultiplexedConnection,
    pub mode: Mode,
}

#[derive(Clone)]
enum State {
    Connecting,
    Up(Link),
    Down(Arc<str>),
}

pub struct Node {
    pub address: ConnectionAddr,
    state: watch::Sender<State>,
    keeper: AbortHandle,
}

impl Node {
    pub fn spawn(client: Client) -> Arc<Self> {
        let address = client.get_connection_info().addr().clone();
        let state = watch::Sender::new(State::Connecting);
        let keeper = tokio::spawn(keep_connected(client, state.clone())).abort_handle();
        Arc::new(Self { address, state, keeper })
    }

    /// The connection, or why there is none. Waits only for a new node's first attempt.
    pub async fn link(&self) -> Result<Link, String> {
        if matches!(*self.state.borrow(), State::Connecting) {
            let mut states = self.state.subscribe();
            let _ = states.wait_for(|state| !matches!(state, State::Connecting)).await;
        }
        self.current_link()
    }

    pub fn current_link(&self) -> Result<Link, String> {
        match &*self.state.borrow() {
            State::Up(link) => Ok(link.clone()),
            State::Connecting => Err(format!("{}: not connected yet", self.address)),
            State::Down(reason) => Err(format!("{}: {reason}", self.address)),
        }
    }

    /// Takes the node out of use, and has it probed at once.
    pub fn suspect(&self, reason: &str) {
        self.state.send_if_modified(|state| {
            let was_up = matches!(state, State::Up(_));
            if was_up {
                *state = State::Down(reason.into());
            }
            was_up
        });
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.keeper.abort();
    }
}

async fn keep_connected(client: Client, state: watch::Sender<State>) {
    loop {
        let Err(error) = connect_and_probe(&client, &state).await;
        state.send_replace(State::Down(error.to_string().into()));
        sleep(RECONNECT_PAUSE).await;
    }
}

async fn connect_and_probe(client: &Client, state: &watch::Sender<State>) -> anyhow::Result<!> {
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(Some(PROBE_TIMEOUT))
        .set_response_timeout(None);
    let mut connection = client.get_multiplexed_async_connection_with_config(&config).await?;
    let mut states = state.subscribe();
    loop {
        let mode = timeout(PROBE_TIMEOUT, probe(&mut connection)).await.context("no answer")??;
        state.send_replace(State::Up(Link { connection: connection.clone(), mode }));
        let suspected = states.wait_for(|state| matches!(state, State::Down(_)));
        let _ = timeout(PROBE_INTERVAL, suspected).await;
    }
}

/// `HELLO` needs no ACL permission, unlike `INFO` and `ROLE`.
async fn probe(connection: &mut MultiplexedConnection) -> anyhow::Result<Mode> {
    let hello: HashMap<String, Value> = redis::cmd("HELLO").query_async(connection).await?;
    let field = |name| hello.get(name).and_then(|value| from_redis_value_ref::<String>(value).ok());
    match (field("mode").as_deref(), field("role").as_deref()) {
        (Some("cluster"), _) => Ok(Mode::Cluster),
        (Some("sentinel"), _) => Ok(Mode::Sentinel),
        // Connecting afresh resolves the name again, which is how managed services fail over.
        (_, Some("replica")) => bail!("it is a replica, not a primary"),
        _ => Ok(Mode::Standalone),
    }
}
