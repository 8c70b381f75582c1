//! What the figures were measured on.

use std::{fs, process::Command, thread};

use anyhow::{Context, Result};
use penstock_tests::{envoy_program, output_of, penstock_program};

pub fn describe() -> Result<String> {
    let processors = fs::read_to_string("/proc/cpuinfo")?;
    let model = processors.lines().find_map(|line| line.strip_prefix("model name\t: "));
    let model = model.unwrap_or(std::env::consts::ARCH);
    let cores = thread::available_parallelism()?;
    let version = output_of(Command::new(envoy_program()).arg("--version"));
    let envoy = version.split('/').nth(1).context("Envoy's version")?;
    let load = fs::read_to_string("/proc/loadavg")?;
    let load = load.split(' ').next().context("the load average")?;
    let is_debug = penstock_program().parent().is_some_and(|folder| folder.ends_with("debug"));
    Ok(format!(
        "Measured on {cores} cores of {model}, with Envoy {envoy}, starting at a load average of \
         {load}.{}",
        if is_debug {
            " **The server is a debug build, so its costs are far too high.**"
        } else {
            ""
        }
    ))
}
