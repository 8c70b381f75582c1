//! nginx, which answers for less CPU than Envoy spends, so that it is never the bottleneck.

use std::{fs, net::TcpStream, process::Command};

use anyhow::Result;
use penstock_tests::{Port, Process};
use tempfile::TempDir;

pub const LARGE_BODY: usize = 1_000_000;

pub struct Nginx {
    pub port: Port,
    _process: Process,
    _folder: TempDir,
}

impl Nginx {
    pub async fn start() -> Result<Self> {
        let (port, folder) = (Port::reserve(), TempDir::new()?);
        fs::write(folder.path().join("download"), vec![0; LARGE_BODY])?;
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let temporary = temporary.map(|kind| format!("{kind}_temp_path {kind};")).concat();
        // `mirror` makes it read the whole body before it answers.
        let config = format!(
            "daemon off; master_process off; pid pid; events {{ worker_connections 4096; }}
            http {{
                {temporary} access_log off; keepalive_requests 1000000000; keepalive_timeout 1h;
                server {{
                    listen {}; root .; sendfile on; client_body_buffer_size 2m;
                    location / {{ return 200 ok; }}
                    location = /download {{ }}
                    location = /upload {{ mirror /; log_not_found off; error_page 404 = /; }}
                }}
            }}",
            port.address()
        );
        fs::write(folder.path().join("nginx.conf"), config)?;
        let mut command = Command::new("nginx");
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path());
        let mut process = Process::spawn(&mut command);
        process.wait_until_ready(async |_| TcpStream::connect(port.address()).is_ok()).await;
        Ok(Self { port, _process: process, _folder: folder })
    }
}
