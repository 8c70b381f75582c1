//! The limiters that a row can time, and the processes that each needs.

use std::{any::Any, fs, net::TcpStream, path::Path, process::Command};

use anyhow::{Context, Result};
use penstock_tests::{
    PROXY_TOKEN, Port, Process, Server, Valkey, cluster, filter_module, repository,
};
use serde_json::{Value, json};

use crate::{
    Options, config,
    rules::{Rules, Store},
};

const FLOOR_MODULE: &str = "target/wasm32-unknown-unknown/filter/penstock_floor.wasm";

/// The callbacks that Envoy makes for each request, and that the floor filter has no use for.
const NEEDLESS_EXPORTS: [&str; 7] = [
    "proxy_on_request_body",
    "proxy_on_request_trailers",
    "proxy_on_response_headers",
    "proxy_on_response_body",
    "proxy_on_response_trailers",
    "proxy_on_done",
    "proxy_on_log",
];

pub enum Limiter {
    None,
    Floor { lean: bool },
    Native { path_rules: usize, max_keys: u64 },
    Penstock(Rules),
    Limitador { storage: &'static str, per_minute: u64 },
}

#[derive(Default)]
pub struct Running {
    pub filter: Option<Value>,
    pub cluster: Option<Value>,
    /// Its processes, other than Envoy.
    pub pids: Vec<u32>,
    /// Envoy's counters whose sum is the number of requests that it decided.
    pub counters: Vec<String>,
    /// How many of its requests may fail without failing the run.
    pub excused_percent: u64,
    kept: Vec<Box<dyn Any>>,
}

impl From<Rules> for Limiter {
    fn from(rules: Rules) -> Self {
        Self::Penstock(rules)
    }
}

impl Limiter {
    pub fn is_at_hand(&self, options: &Options) -> bool {
        !matches!(self, Self::Limitador { .. }) || options.limitador.is_some()
    }

    /// `name` is unique in its Envoy, and fit for a file, a rule or a statistic.
    pub async fn start(&self, name: &str, folder: &Path, options: &Options) -> Result<Running> {
        let mut running = Running::default();
        let file = folder.join(name);
        match self {
            Self::None => {}
            Self::Floor { lean } => {
                fs::write(&file, floor_module(*lean)?)?;
                running.filter = Some(config::wasm(name, &file, ""));
            }
            Self::Native { path_rules, max_keys } => {
                running.filter = Some(config::local_ratelimit(name, *path_rules, *max_keys));
                running.counters = vec![format!("{name}.http_local_rate_limit.ok")];
            }
            Self::Penstock(rules) => running.penstock(name, rules).await,
            Self::Limitador { storage, per_minute } => {
                let limits = json!([{
                    "namespace": name, "max_value": per_minute, "seconds": 60,
                    "conditions": [], "variables": ["descriptors[0].key"],
                }]);
                // It watches the folder of its file, so the file gets one to itself.
                fs::create_dir(&file)?;
                fs::write(file.join("limits.yaml"), limits.to_string())?;
                let program = options.limitador.as_ref().context("no Limitador")?;
                running.limitador(name, program, &file.join("limits.yaml"), storage).await;
            }
        }
        Ok(running)
    }
}

impl Running {
    async fn penstock(&mut self, name: &str, rules: &Rules) {
        let mut configuration = rules.file(name);
        if let Some(store) = rules.store {
            let mut setup = Server::setup();
            if store == Store::Redis {
                setup = setup.args(["--redis", &self.redis().await, "--redis-timeout", "10s"]);
            }
            let server = setup.start().await;
            server.save_rules(&configuration.to_string()).await;
            let admin = json!({"cluster": name, "token": PROXY_TOKEN, "quota_timeout": "10s"});
            configuration = json!({"admin": admin});
            self.cluster = Some(cluster(name, server.address()));
            self.keep(server.process.pid(), server);
        }
        self.filter = Some(config::wasm(name, filter_module(), &configuration.to_string()));
        let counter = |outcome| format!("wasmcustom.penstock.rule.{name}.{outcome}");
        self.counters = ["allowed", "delayed", "denied"].map(counter).into();
    }

    async fn limitador(&mut self, name: &str, program: &Path, limits: &Path, storage: &str) {
        let (grpc, http) = (Port::reserve(), Port::reserve());
        let mut command = Command::new(program);
        // Without these it listens on every address.
        command.args(["-b", "127.0.0.1", "-B", "127.0.0.1"]);
        command.args(["-p", &grpc.to_string(), "-P", &http.to_string()]).arg(limits).arg(storage);
        if storage != "memory" {
            command.arg(self.redis().await);
        }
        let (filter, cluster) = config::ratelimit(name, grpc.address());
        (self.filter, self.cluster) = (Some(filter), Some(cluster));
        let counter = |outcome| format!("cluster.upstream.ratelimit.{name}.{outcome}");
        self.counters = ["ok", "over_limit"].map(counter).into();
        // The end of a round resets the calls in flight. Now and then a few dozen fail after that.
        self.excused_percent = 1;
        let mut process = Process::spawn(&mut command);
        process.wait_until_ready(async |_| TcpStream::connect(grpc.address()).is_ok()).await;
        self.keep(process.pid(), (process, grpc, http));
    }

    /// Starts one, and returns its URL.
    async fn redis(&mut self) -> String {
        let valkey = Valkey::start().await;
        let url = valkey.url();
        self.keep(valkey.process.pid(), valkey);
        url
    }

    fn keep(&mut self, pid: u32, guard: impl Any) {
        self.pids.push(pid);
        self.kept.push(Box::new(guard));
    }
}

/// Envoy looks exports up by name, so changing a letter of the name is as good as removing one.
fn floor_module(lean: bool) -> Result<Vec<u8>> {
    let path = repository().join(FLOOR_MODULE);
    let mut module = fs::read(&path).with_context(|| format!("`make bench` builds {path:?}"))?;
    for export in NEEDLESS_EXPORTS.iter().filter(|_| lean) {
        let place = module.windows(export.len()).position(|bytes| bytes == export.as_bytes());
        module[place.context(*export)?] = b'_';
    }
    Ok(module)
}
