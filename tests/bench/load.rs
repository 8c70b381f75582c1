//! One round of requests, from wrk or h2load.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::stats::quantile;

const CONNECTIONS: &str = "32";

/// In `path` and `headers`, `#` stands for the key.
#[derive(Clone)]
pub struct Traffic {
    pub client: Client,
    pub path: String,
    pub headers: Vec<String>,
    /// How many keys the requests cycle through.
    pub keys: u64,
}

#[derive(Clone)]
pub enum Client {
    Wrk,
    /// It cannot vary headers, so the key must be in the path.
    H2load {
        http2: bool,
        body: Vec<u8>,
    },
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct Round {
    pub requests: u64,
    /// Answered with a status of 400 or more.
    pub refused: u64,
    /// Not answered.
    pub broken: u64,
    pub micros: f64,
    pub p99_micros: f64,
    pub longest_micros: f64,
}

impl Default for Traffic {
    fn default() -> Self {
        let headers = ["user-agent: bench/1.0", "accept: */*", "x-api-key: pk_7f3a9c1d5e8b4a20_#"];
        Self {
            client: Client::Wrk,
            path: "/api/orders".to_owned(),
            headers: headers.map(str::to_owned).into(),
            keys: 10_000,
        }
    }
}

impl Traffic {
    pub fn with_keys(keys: u64) -> Self {
        Self { keys, ..Self::default() }
    }

    pub fn header(mut self, line: impl Into<String>) -> Self {
        self.headers.push(line.into());
        self
    }

    /// Sends requests for about `length`, starting at the key `first`.
    pub fn send(&self, port: u16, first: u64, length: Duration) -> Result<Round> {
        let origin = format!("http://127.0.0.1:{port}");
        let round = match &self.client {
            Client::Wrk => self.wrk(&origin, first, length).context("wrk")?,
            Client::H2load { http2, body } => {
                self.h2load(&origin, *http2, body, length).context("h2load")?
            }
        };
        ensure!(round.broken == 0, "requests went unanswered: {round:?}");
        Ok(round)
    }

    fn wrk(&self, origin: &str, first: u64, length: Duration) -> Result<Round> {
        let (path, headers) = (&self.path, self.headers.join("\r\n"));
        let request = format!("GET {path} HTTP/1.1\r\nhost: api.example.com\r\n{headers}\r\n\r\n");
        let mut wrk = Command::new("wrk")
            .args(["-t1", "-c", CONNECTIONS, "--timeout", "30s"])
            .arg(format!("-d{}s", length.as_secs() + 5))
            .arg("-s")
            .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("bench/load.lua"))
            .args([origin, "--", &request, &self.keys.to_string(), &first.to_string()])
            .stdout(Stdio::piped())
            .spawn()?;
        let mut lines = BufReader::new(wrk.stdout.take().context("no output")?).lines();
        lines.next().context("it did not start")??;
        // Its own timer counts whole seconds.
        thread::sleep(length);
        // SAFETY: `kill` touches no memory, and the child has not been waited for.
        unsafe { libc::kill(wrk.id().cast_signed(), libc::SIGINT) };
        let summary = lines.last().context("no summary")??;
        wrk.wait()?;
        serde_json::from_str(&summary).context(summary)
    }

    fn h2load(&self, origin: &str, http2: bool, body: &[u8], length: Duration) -> Result<Round> {
        let folder = tempfile::tempdir()?;
        let url = |key: u64| format!("{origin}{}\n", self.path.replace('#', &key.to_string()));
        fs::write(folder.path().join("urls"), (0..self.keys).map(url).collect::<String>())?;
        fs::write(folder.path().join("body"), body)?;
        let output = Command::new("h2load")
            .current_dir(&folder)
            .args(["-i", "urls", "--log-file", "log", "-D", &format!("{}ms", length.as_millis())])
            .args(if http2 { ["-c4", "-m8"] } else { ["-c4", "--h1"] })
            .args(if body.is_empty() { &[][..] } else { &["-d", "body"] })
            .args(self.headers.iter().flat_map(|header| ["-H", header]))
            .output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

        let mut round = Round { micros: length.as_micros() as f64, ..Round::default() };
        let mut latencies = Vec::new();
        for line in fs::read_to_string(folder.path().join("log"))?.lines() {
            let mut fields = line.split('\t').skip(1).map(str::parse::<i64>);
            let (status, micros) = fields.next().zip(fields.next()).context("a short log line")?;
            match status? {
                ..100 => round.broken += 1,
                400.. => round.refused += 1,
                _ => {}
            }
            latencies.push(micros? as f64);
        }
        round.requests = latencies.len() as u64;
        round.p99_micros = quantile(&latencies, 0.99);
        round.longest_micros = quantile(&latencies, 1.0);
        Ok(round)
    }
}
