//! A real Envoy that runs the filter.

mod setup;

use std::{fs, mem, net::SocketAddr, process::Command, thread};

use reqwest::{Client, Method, RequestBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;

pub use setup::{EnvoySetup, cluster};

use crate::{Fetch, Port, Process, Upstream, client, envoy_program, wait_for, wait_until_equal};

/// What Envoy logs when a module traps, and what the SDK logs just before.
const TRAP_SIGNS: [&str; 3] =
    ["Proxy-Wasm plugin in-VM backtrace", "Uncaught RuntimeError", "panicked at"];

/// Dropping it fails the test if the filter has trapped.
pub struct Envoy {
    /// For `freeze`, `thaw`, `kill`, `pid` and `log`. The log includes the access log.
    pub process: Process,
    /// Those that hot restarts have replaced.
    predecessors: Vec<Process>,
    setup: EnvoySetup,
    admin: Port,
    folder: TempDir,
    client: Client,
}

impl Envoy {
    /// One listener, whose filter has this configuration (YAML or JSON).
    pub fn with(filter_config: &str) -> EnvoySetup {
        EnvoySetup::new().listener(filter_config)
    }

    /// One listener with only CORS and the router, for a test that adds the filter in its own way.
    pub fn without_filter() -> EnvoySetup {
        EnvoySetup::new().listener_without_filter()
    }

    /// A whole bootstrap of the caller's own, less `admin`.
    pub fn with_bootstrap(bootstrap: Value) -> EnvoySetup {
        EnvoySetup::new().edit_bootstrap(|shipped| *shipped = bootstrap)
    }

    /// Of the first listener, as are [`Self::url`] and the requests below.
    pub fn address(&self) -> SocketAddr {
        self.port(0).address()
    }

    pub fn port(&self, listener: usize) -> &Port {
        &self.setup.listeners[listener].port
    }

    pub fn url(&self, path: &str) -> String {
        self.port(0).url(path)
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        self.request(Method::GET, path)
    }

    pub fn post(&self, path: &str) -> RequestBuilder {
        self.request(Method::POST, path)
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, self.url(path))
    }

    pub fn get_on(&self, listener: usize, path: &str) -> RequestBuilder {
        self.client.get(self.port(listener).url(path))
    }

    pub fn upstream(&self) -> &Upstream {
        &self.setup.upstream
    }

    /// A page of Envoy's admin interface.
    pub async fn admin(&self, path: &str) -> String {
        self.client.get(self.admin.url(path)).reply().await.success().body
    }

    /// A counter or gauge by its full name. One that does not exist yet is 0.
    pub async fn stat(&self, name: &str) -> u64 {
        let stats = self.admin("/stats?usedonly").await;
        let value = stats.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        value.map_or(0, |value| value.parse().expect("a number"))
    }

    /// The filter flushes its counters a few times a second, so tests wait for them.
    pub async fn wait_for_stat(&self, name: &str, expected: u64) {
        wait_until_equal(expected, async || self.stat(name).await).await;
    }

    /// Waits for at least `count` lines, each like `TIME IP GET /path 429 0ms outcome=X rule=Y`.
    pub async fn access_log(&self, count: usize) -> Vec<String> {
        wait_for("lines in the access log", async || {
            let log = self.process.log();
            let lines = log.lines().filter(|line| line.contains("ms outcome="));
            Some(lines.map(str::to_owned).collect::<Vec<_>>()).filter(|lines| lines.len() >= count)
        })
        .await
    }

    /// Gives a listener's filter another configuration, and waits until new connections get it.
    /// Later requests of this value use new connections. Returns false if Envoy refused it.
    pub async fn reconfigure(&mut self, listener: usize, filter_config: &str) -> bool {
        const REFUSED: &str = "listener_manager.lds.update_rejected";
        const ACCEPTED: &str = "listener_manager.lds.update_success";
        assert!(self.setup.is_reloadable, "this needs `reloadable()`");
        let (accepted, refused) = (self.stat(ACCEPTED).await, self.stat(REFUSED).await);
        self.setup.listeners[listener].filter_config = Some(filter_config.to_owned());
        write_listeners(&self.setup, &self.folder);
        let is_accepted = wait_for("Envoy to read the listeners", async || {
            let is_accepted = self.stat(ACCEPTED).await > accepted;
            (is_accepted || self.stat(REFUSED).await > refused).then_some(is_accepted)
        })
        .await;
        self.wait_for_stat("listener_manager.total_listeners_warming", 0).await;
        self.client = client();
        is_accepted
    }

    /// Kills it if it is still running, and starts it on the same ports.
    pub async fn restart(&mut self) {
        self.assert_no_trap();
        self.predecessors.clear();
        self.process.kill();
        self.process = launch(&self.setup, &self.admin, &self.folder, 0);
        self.wait_until_ready().await;
    }

    /// Starts a successor that takes over the sockets, while the old process drains.
    pub async fn hot_restart(&mut self) {
        assert!(self.setup.is_hot_restartable, "this needs `hot_restartable()`");
        let epoch = self.predecessors.len() + 1;
        let successor = launch(&self.setup, &self.admin, &self.folder, epoch);
        self.predecessors.push(mem::replace(&mut self.process, successor));
        self.wait_until_ready().await;
    }

    pub fn assert_no_trap(&self) {
        for log in self.predecessors.iter().chain([&self.process]).map(Process::log) {
            let trap = TRAP_SIGNS.iter().find_map(|sign| log.find(sign));
            let report = trap.map(|start| log[start..].lines().take(30).collect::<Vec<_>>());
            assert!(report.is_none(), "the filter trapped: {report:#?}");
        }
    }

    fn spawn(setup: EnvoySetup) -> Self {
        let (admin, folder) = (Port::reserve(), TempDir::new().expect("a folder"));
        let mut bootstrap = setup.bootstrap.clone();
        bootstrap["admin"] = json!({"address": setup::socket(admin.address())});
        if setup.is_reloadable {
            let path = folder.path().join("listeners.json");
            bootstrap["dynamic_resources"]["lds_config"] =
                json!({"path_config_source": {"path": path}});
            write_listeners(&setup, &folder);
        } else {
            for listener in setup.render_listeners() {
                setup::list(&mut bootstrap["static_resources"]["listeners"]).push(listener);
            }
        }
        fs::write(folder.path().join("envoy.json"), bootstrap.to_string()).expect("a bootstrap");
        let process = launch(&setup, &admin, &folder, 0);
        Self { process, predecessors: Vec::new(), setup, admin, folder, client: client() }
    }

    async fn wait_until_ready(&mut self) {
        self.process.wait_for_log("starting main dispatch loop").await;
        let ready = self.admin.url("/stats?filter=^listener_manager.workers_started$");
        self.client = client();
        let has_workers = async |_: &Process| match self.client.get(&ready).send().await {
            Ok(response) => response.text().await.is_ok_and(|text| text.ends_with(": 1\n")),
            Err(_) => false,
        };
        self.process.wait_until_ready(has_workers).await;
    }
}

impl Drop for Envoy {
    fn drop(&mut self) {
        if self.setup.is_hot_restartable {
            // Envoy leaves this behind, whatever way it stops.
            let id = u32::from(self.admin.number()) * 10;
            let _ = fs::remove_file(format!("/dev/shm/envoy_shared_memory_{id}"));
        }
        if !thread::panicking() {
            self.assert_no_trap();
        }
    }
}

fn launch(setup: &EnvoySetup, admin: &Port, folder: &TempDir, epoch: usize) -> Process {
    let mut command = Command::new(envoy_program());
    command.arg("--config-path").arg(folder.path().join("envoy.json"));
    command.args(["--concurrency", &setup.workers.to_string(), "--file-flush-interval-msec", "50"]);
    if setup.is_hot_restartable {
        // The port is reserved, so no other test has this id.
        command.args(["--base-id", &admin.to_string(), "--restart-epoch", &epoch.to_string()]);
    } else {
        command.arg("--disable-hot-restart");
    }
    match &setup.proxy_token {
        Some(token) => command.env("PENSTOCK_PROXY_TOKEN", token),
        None => command.env_remove("PENSTOCK_PROXY_TOKEN"),
    };
    Process::spawn(command.args(&setup.args))
}

/// Envoy notices the file only when it is moved into place.
fn write_listeners(setup: &EnvoySetup, folder: &TempDir) {
    let mut listeners = setup.render_listeners();
    for listener in &mut listeners {
        listener["@type"] = "type.googleapis.com/envoy.config.listener.v3.Listener".into();
    }
    let draft = folder.path().join("draft.json");
    fs::write(&draft, json!({"resources": listeners}).to_string()).expect("the listeners");
    fs::rename(draft, folder.path().join("listeners.json")).expect("the listeners are in place");
}
