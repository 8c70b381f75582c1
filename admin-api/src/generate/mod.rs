//! `penstock envoy-config`: configurations that load the filter. The files in `envoy/` and the
//! Envoys of the demo and of the tests all come from here.

mod cluster;
mod endpoint;
mod envoy;
mod kubernetes;
mod options;
mod plugin;

use std::io::{self, Write};

use anyhow::{Result, ensure};

pub use options::{Args, MODULE_FILE};

use options::{Format, Mode};

pub async fn run(args: Args) -> Result<()> {
    Ok(io::stdout().write_all(render(&args)?.as_bytes())?)
}

pub fn render(args: &Args) -> Result<String> {
    ensure!(
        args.quota_server.is_none() || args.mode == Mode::Fleet,
        "--quota-server needs --mode fleet"
    );
    ensure!(
        args.server_ca.is_none() || matches!(args.format, Format::Envoy | Format::Snippet),
        "--server-ca needs --format envoy or snippet"
    );
    match args.format {
        Format::Envoy => envoy::bootstrap(args),
        Format::Snippet => envoy::snippet(args),
        Format::Istio => kubernetes::istio(args),
        Format::EnvoyGateway => kubernetes::envoy_gateway(args),
    }
}

/// A YAML string that stays one string, whatever it holds.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Without a final line break, to stand on a line of its own in a template.
fn indented(text: &str, spaces: usize) -> String {
    let indent = |line: &str| match line {
        "" => String::new(),
        _ => format!("{:spaces$}{line}", ""),
    };
    text.lines().map(indent).collect::<Vec<_>>().join("\n")
}
