//! `penstock filter`.

use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, Result};

use crate::{assets, generate::MODULE_FILE};

/// Write the module that Envoy loads, and print its SHA-256
#[derive(clap::Args)]
pub struct Args {
    /// Where to write it
    #[arg(long, short, value_name = "FILE", default_value = MODULE_FILE)]
    out: PathBuf,
}

pub async fn run(args: Args) -> Result<()> {
    let path = args.out.display();
    fs::write(&args.out, assets::FILTER).with_context(|| format!("cannot write {path}"))?;
    Ok(writeln!(io::stdout(), "{}  {path}", assets::filter_sha256())?)
}
