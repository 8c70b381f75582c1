//! A real Valkey for unit tests, on a Unix socket. Those in `tests/` cover networks and failures.
//! `REDIS_BIN` names a `redis-server` to run instead.

use std::{
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use redis::aio::MultiplexedConnection;
use tempfile::TempDir;

use crate::quota::Options;

pub struct Valkey {
    pub options: Options,
    pub connection: MultiplexedConnection,
    /// Stops the server when its input closes, even if this program is killed.
    shell: Child,
    _folder: TempDir,
}

impl Valkey {
    pub async fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let shell = Command::new("sh")
            .args(["-c", r#""${REDIS_BIN:-valkey-server}" "$@" & read -r _; kill -9 $!"#, "sh"])
            .args(["--port", "0", "--unixsocket", "socket", "--save", ""])
            .current_dir(&folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let url = format!("unix://{}/socket", folder.path().display());
        let client = redis::Client::open(url.as_str()).unwrap();
        let patient = redis::AsyncConnectionConfig::new().set_response_timeout(None);
        let started = Instant::now();
        let connection = loop {
            match client.get_multiplexed_async_connection_with_config(&patient).await {
                Ok(connection) => break connection,
                Err(error) => {
                    assert!(started.elapsed().as_secs() < 60, "Valkey did not start: {error}")
                }
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        };
        let mut options = Options::default();
        options.redis.urls = vec![url];
        options.redis.timeout = "60s".parse().unwrap();
        Self { options, connection, shell, _folder: folder }
    }
}

impl Drop for Valkey {
    fn drop(&mut self) {
        self.shell.wait().unwrap();
    }
}
