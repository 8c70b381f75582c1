//! Real `valkey-server` processes: alone, watched by Sentinels, or as a cluster.
//! `REDIS_BIN` names a `redis-server` to run instead.

use std::{env, fs, iter, process::Command};

use futures_util::future::join_all;
use tempfile::TempDir;

use crate::{Port, Process, wait_until};

/// A cluster node also listens 10,000 higher, which Redis 6.2 cannot be told not to. That must stay
/// below the ports that the system gives to outgoing connections.
const HIGHEST_PORT: u16 = 32_767 - 10_000;

pub struct Valkey {
    /// For `freeze`, `thaw`, `kill`, `pid` and `log`.
    pub process: Process,
    pub port: Port,
    folder: TempDir,
    args: Vec<String>,
    /// For TLS.
    spare_port: Port,
}

impl Valkey {
    pub async fn start() -> Self {
        Self::with(&[]).await
    }

    /// With more arguments for `valkey-server`. `SPARE_PORT` stands for [`Self::spare_port`].
    pub async fn with(args: &[&str]) -> Self {
        let mut ports = iter::repeat_with(Port::reserve);
        let port = ports.find(|port| port.number() <= HIGHEST_PORT).expect("a port");
        let spare_port = Port::reserve();
        let folder = TempDir::new().expect("a folder");
        // Sentinel refuses to run without a file to rewrite.
        fs::write(folder.path().join("valkey.conf"), "").expect("a configuration file");
        let args: Vec<_> =
            args.iter().map(|arg| arg.replace("SPARE_PORT", &spare_port.to_string())).collect();
        Self { process: launch(&folder, &port, &args).await, port, folder, args, spare_port }
    }

    pub async fn replica_of(primary: &Self) -> Self {
        let replica = Self::with(&["--replicaof", "127.0.0.1", &primary.port.to_string()]).await;
        replica.wait_for_answer(&["INFO", "replication"], "master_link_status:up").await;
        replica
    }

    /// Watches `primary` under `name`, and knows of its replica. It needs no other's agreement,
    /// and is as patient as Sentinel's default, so that a busy machine causes no failover.
    pub async fn sentinel(name: &str, primary: &Self) -> Self {
        let sentinel = Self::with(&["--sentinel"]).await;
        sentinel.run(&["SENTINEL", "MONITOR", name, "127.0.0.1", &primary.port.to_string(), "1"]);
        sentinel.run(&["SENTINEL", "SET", name, "failover-timeout", "2000"]);
        sentinel.wait_for_answer(&["SENTINEL", "REPLICAS", name], "master-link-status\nok").await;
        sentinel
    }

    /// Primaries with equal shares of the slots, in order.
    pub async fn cluster(size: usize) -> Vec<Self> {
        let args = ["--cluster-enabled", "yes"];
        let nodes = join_all((0..size).map(|_| Self::with(&args))).await;
        for (index, node) in nodes.iter().enumerate() {
            // Redis 6.2 takes no ranges.
            let slots = 16_384 * index / size..16_384 * (index + 1) / size;
            let slots: Vec<_> = slots.map(|slot| slot.to_string()).collect();
            let slots: Vec<_> = slots.iter().map(String::as_str).collect();
            node.run(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]);
            node.run(&[&["CLUSTER", "ADDSLOTS"], slots.as_slice()].concat());
            for other in &nodes[..index] {
                node.run(&["CLUSTER", "MEET", "127.0.0.1", &other.port.to_string()]);
            }
        }
        for node in &nodes {
            node.wait_for_answer(&["CLUSTER", "INFO"], "cluster_state:ok").await;
        }
        nodes
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.port.address())
    }

    pub fn spare_port(&self) -> &Port {
        &self.spare_port
    }

    /// Runs one command, and returns its answer as `valkey-cli` prints it.
    pub fn run(&self, command: &[&str]) -> String {
        let mut cli = Command::new("valkey-cli");
        cli.args(["-e", "-h", "127.0.0.1", "-p", &self.port.to_string()]).args(command);
        crate::output_of(&mut cli).trim().to_owned()
    }

    pub async fn wait_for_answer(&self, command: &[&str], part: &str) {
        let what = format!("{command:?} to say {part:?}");
        wait_until(&what, async || self.run(command).contains(part)).await;
    }

    /// Kills it if it is still running, and starts it empty on the same port.
    pub async fn restart(&mut self) {
        self.process.kill();
        self.process = launch(&self.folder, &self.port, &self.args).await;
    }
}

async fn launch(folder: &TempDir, port: &Port, args: &[String]) -> Process {
    let mut command = Command::new(env::var_os("REDIS_BIN").unwrap_or("valkey-server".into()));
    command.current_dir(folder).args(["valkey.conf", "--bind", "127.0.0.1", "--port"]);
    command.arg(port.to_string()).args(["--save", "", "--repl-diskless-sync-delay", "0"]);
    let mut process = Process::spawn(command.args(args));
    let address = port.address();
    process.wait_until_ready(async |_| tokio::net::TcpStream::connect(address).await.is_ok()).await;
    process
}
