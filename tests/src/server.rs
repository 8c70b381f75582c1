//! A `penstock serve` process.

use std::{
    ffi::{OsStr, OsString},
    net::SocketAddr,
    path::Path,
    process::Command,
};

use penstock_protocol::api::Proxy;
use reqwest::{Client, Method, RequestBuilder};
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use crate::{Fetch, Port, Process, client, penstock, wait_until_equal};

pub const ADMIN_TOKEN: &str = "admin-token-of-the-end-to-end-tests";
pub const PROXY_TOKEN: &str = "proxy-token-of-the-end-to-end-tests";

pub struct ServerSetup {
    port: Port,
    data: TempDir,
    args: Vec<OsString>,
}

impl ServerSetup {
    /// More arguments for `penstock serve`.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    /// Where the server will listen, for an Envoy that is to start before it.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// The data folder, for files that are to be there at the start.
    pub fn data(&self) -> &Path {
        self.data.path()
    }

    pub async fn start(self) -> Server {
        let client = client();
        Server { process: self.launch(&client).await, setup: self, client }
    }

    async fn launch(&self, client: &Client) -> Process {
        let mut process = Process::spawn(
            penstock()
                .args(["serve", "--listen", &self.address().to_string(), "--data"])
                .arg(self.data.path())
                .args(&self.args)
                .env("PENSTOCK_ADMIN_TOKEN", ADMIN_TOKEN)
                .env("PENSTOCK_PROXY_TOKEN", PROXY_TOKEN),
        );
        let health = self.port.url("/healthz");
        process.wait_until_ready(async |_| client.get(&health).send().await.is_ok()).await;
        process
    }
}

pub struct Server {
    /// For `freeze`, `thaw`, `kill`, `terminate`, `pid` and `log`.
    pub process: Process,
    setup: ServerSetup,
    client: Client,
}

impl Server {
    pub async fn start() -> Self {
        Self::setup().start().await
    }

    pub fn setup() -> ServerSetup {
        let data = TempDir::new().expect("a data folder");
        ServerSetup { port: Port::reserve(), data, args: Vec::new() }
    }

    /// Kills it if it is still running, and starts it on the same port and data.
    pub async fn restart(&mut self) {
        self.process.kill();
        self.client = client();
        self.process = self.setup.launch(&self.client).await;
    }

    pub fn address(&self) -> SocketAddr {
        self.setup.address()
    }

    pub fn url(&self, path: &str) -> String {
        self.setup.port.url(path)
    }

    pub fn data(&self) -> &Path {
        self.setup.data.path()
    }

    /// The `penstock` command, set to act on this server as its admin.
    pub fn cli(&self) -> Command {
        let mut command = penstock();
        command.env("PENSTOCK_URL", self.url("")).env("PENSTOCK_TOKEN", ADMIN_TOKEN);
        command
    }

    /// An admin's request for a path under `/api/v1`.
    pub fn api(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, self.url(&format!("/api/v1{path}"))).bearer_auth(ADMIN_TOKEN)
    }

    /// The JSON at a path under `/api/v1`.
    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> T {
        self.api(Method::GET, path).reply().await.success().json()
    }

    /// Replaces the rules with a rule file's text.
    pub async fn save_rules(&self, file: &str) {
        let current = self.api(Method::GET, "/rules").reply().await.success();
        let put = self.api(Method::PUT, "/rules").body(file.to_owned());
        put.header("if-match", current.header("etag").expect("an ETag")).reply().await.success();
    }

    /// Waits until this many live proxies have reported the saved rules as in force.
    pub async fn wait_for_proxies(&self, count: usize) {
        wait_until_equal(count, async || {
            let proxies: Vec<Proxy> = self.get("/proxies").await;
            proxies.iter().filter(|proxy| proxy.current && !proxy.stale).count()
        })
        .await;
    }

    pub async fn metrics(&self) -> String {
        self.client.get(self.url("/metrics")).bearer_auth(ADMIN_TOKEN).reply().await.success().body
    }

    /// The sum of the series of `name` that have all of `labels`, such as `[("rule", "login")]`.
    pub async fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let value = |line: &str| {
            let (series, value) = line.rsplit_once(' ')?;
            let has =
                |(label, value): &(&str, &str)| series.contains(&format!("{label}={value:?}"));
            let is_wanted = series.split('{').next() == Some(name) && labels.iter().all(has);
            is_wanted.then(|| value.parse::<f64>().expect("a number"))
        };
        self.metrics().await.lines().filter_map(value).sum()
    }
}
