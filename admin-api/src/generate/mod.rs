//! `penstock envoy-config`: configurations that load the filter.

mod endpoint;
mod envoy;
mod options;
mod plugin;

use std::io::{self, Write};

use anyhow::Result;

pub use options::{Args, MODULE_FILE};

pub async fn run(args: Args) -> Result<()> {
    Ok(io::stdout().write_all(envoy::bootstrap(&args)?.as_bytes())?)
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
