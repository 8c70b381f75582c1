use std::{
    io::{self, IsTerminal, Seek, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, ensure};
use reqwest::Method;
use serde_json::json;
use tempfile::NamedTempFile;

use super::{
    Exit,
    client::{Client, Connection},
    terminal::{Output, Safe},
};

/// Copy the running server's database: rules, history, tokens, bans, charts and fleet counts.
#[derive(clap::Args)]
pub struct Args {
    /// Where to write it, or - for standard output
    file: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(Args { file, force, output, connection }: Args) -> anyhow::Result<()> {
    let client = connection.client()?;
    if file == Path::new("-") {
        if io::stdout().is_terminal() {
            return Err(Exit::Usage.because("a backup is not text: redirect it, or name a file"));
        }
        let mut copy = NamedTempFile::new()?;
        download(&client, &mut copy).await?;
        copy.rewind()?;
        // Unlike a listing, a backup that is cut short by a closed pipe has failed.
        let mut stdout = io::stdout();
        let written = io::copy(&mut copy, &mut stdout).and_then(|_| stdout.flush());
        return written.map_err(|error| anyhow!("cannot write the backup: {error}"));
    }
    let name = file.display().to_string();
    if !force && file.exists() {
        return Err(Exit::Conflict.because(format!("{name} exists; --force replaces it")));
    }
    // Written beside the file, for its owner only, and renamed when whole.
    let failed = || format!("cannot write {name}");
    let mut copy = NamedTempFile::new_in(file.parent().unwrap_or(&file)).with_context(failed)?;
    download(&client, &mut copy).await?;
    copy.as_file().sync_all().with_context(failed)?;
    let kept = if force { copy.persist(&file) } else { copy.persist_noclobber(&file) };
    let bytes = kept.with_context(failed)?.metadata()?.len();
    output.show(&json!({ "file": name, "bytes": bytes }), || {
        format!("Wrote {} ({} kB). It holds secrets.", Safe(&name), bytes.div_ceil(1_000))
    })
}

async fn download(client: &Client, copy: &mut NamedTempFile) -> anyhow::Result<()> {
    let mut response = client.send(client.request(Method::GET, "/backup")).await?;
    while let Some(chunk) = response.chunk().await.map_err(|error| client.unreachable(&error))? {
        copy.write_all(&chunk).context("cannot write the backup")?;
    }
    verify(copy.path()).context("the server did not send a sound database")
}

fn verify(path: &Path) -> anyhow::Result<()> {
    // An empty file passes SQLite's check, but has no schema to join.
    let query = "SELECT quick_check FROM pragma_quick_check, sqlite_schema LIMIT 1";
    let verdict: String =
        rusqlite::Connection::open(path)?.query_row(query, [], |row| row.get(0))?;
    ensure!(verdict == "ok", verdict);
    Ok(())
}
