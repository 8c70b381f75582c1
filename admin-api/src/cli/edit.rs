//! The steps shared by commands that replace the rules: preview, confirm, save, wait.

use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use anyhow::{Context, ensure};
use penstock_protocol::{
    api::{EditQuery, Proxy, Saved, Session},
    rules::{Diff, Span},
    sync::Revision,
};
use reqwest::{RequestBuilder, header::IF_MATCH};
use tokio::time::{Instant, sleep};

use super::{
    Exit,
    client::Client,
    terminal::{ADDED, Output, Safe, WARNING, counted, note, print, styled},
};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Edit {
    /// Show what would change, and save nothing
    #[arg(long)]
    pub dry_run: bool,
    /// With --dry-run: exit with 8 if anything would change
    #[arg(long, requires = "dry_run")]
    exit_code: bool,
    /// Why, for the history
    #[arg(short = 'm', long, value_name = "TEXT")]
    note: Option<String>,
    /// Save only if this revision is still the one in force
    #[arg(long, value_name = "NUMBER")]
    pub if_revision: Option<u64>,
    /// On a terminal, do not ask before removing rules or restarting counts
    #[arg(short, long)]
    yes: bool,
    /// Wait until every live proxy applies the rules [default: 30s]
    #[arg(long, value_name = "TIME", conflicts_with = "dry_run")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "30s")]
    wait: Option<Span>,
    #[command(flatten)]
    output: Output,
}

impl Edit {
    /// What `request` would change.
    pub async fn preview(&self, client: &Client, request: RequestBuilder) -> anyhow::Result<Saved> {
        let request = request.query(&self.query(true)).header(IF_MATCH, "*");
        let preview: Saved = client.json(request).await?;
        let number = preview.revision.number;
        match self.if_revision {
            Some(wanted) if wanted != number => Err(Exit::Conflict.because(format!(
                "revision {number} is in force, not {wanted}; nothing was saved"
            ))),
            _ => Ok(preview),
        }
    }

    /// Shows the preview, and makes exactly that change or none.
    pub async fn finish(
        &self,
        client: &Client,
        preview: Saved,
        request: RequestBuilder,
    ) -> anyhow::Result<()> {
        if !self.output.json && !preview.diff.is_empty() {
            print(&show_diff(&preview.diff))?;
        }
        if preview.revision.number == 0 {
            note("The first revision replaces the inline rules of every proxy.");
        }
        let mut saved = preview;
        if saved.changed && !self.dry_run {
            self.confirm(&saved.diff)?;
            let request = request.query(&self.query(false)).header(IF_MATCH, saved.revision.etag());
            saved = client.json(request).await.map_err(|error| match Exit::of(&error) {
                Some(Exit::Unreachable) => error.context("the edit may or may not have been saved"),
                _ => error,
            })?;
        }
        let number = saved.revision.number;
        self.output.show(&saved, || match (saved.changed, self.dry_run) {
            (false, _) => format!("No change. Revision {number} stays in force."),
            (true, true) => format!("Dry run against revision {number}. Nothing was saved."),
            (true, false) => format!("Saved as revision {number}."),
        })?;
        if self.exit_code && saved.changed {
            return Err(Exit::OutOfStep.because(""));
        }
        if let Some(patience) = self.wait {
            let proxies = wait_for_proxies(client, &saved.revision, patience).await?;
            note(&format!("In force on {}.", counted(proxies, "proxy", "proxies")));
        }
        Ok(())
    }

    pub fn add_to_note(&mut self, text: &str) {
        self.note = Some(self.note.take().map_or(text.to_owned(), |note| format!("{note} {text}")));
    }

    fn query(&self, dry_run: bool) -> EditQuery {
        EditQuery { dry_run, note: self.note.clone().unwrap_or_default() }
    }

    /// Asks only a person who has just seen the diff.
    fn confirm(&self, diff: &Diff) -> anyhow::Result<()> {
        let loses =
            !diff.removed.is_empty() || diff.restarts_ipv6 || diff.restarted().next().is_some();
        let watched = !self.output.json && io::stdin().is_terminal() && io::stdout().is_terminal();
        if self.yes || !loses || !watched {
            return Ok(());
        }
        note("This removes rules or restarts counts. Save it? [y/N]");
        let mut answer = String::new();
        io::stdin().read_line(&mut answer).context("cannot read the answer")?;
        ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was saved");
        Ok(())
    }
}

pub fn show_diff(diff: &Diff) -> String {
    let text = diff.to_string();
    let lines = text.lines().map(|line| match line.chars().next() {
        Some('+') => styled(ADDED, Safe(line)),
        Some('-') => styled(WARNING, Safe(line)),
        Some('~') if line.ends_with("restart)") => styled(WARNING, Safe(line)),
        _ => Safe(line).to_string(),
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// Gives the number of proxies, once there are some and all apply `revision`.
async fn wait_for_proxies(
    client: &Client,
    revision: &Revision,
    patience: Span,
) -> anyhow::Result<u32> {
    let started = Instant::now();
    loop {
        let Session { revision: newest, fleet, .. } = client.get("/session").await?;
        if newest != *revision {
            let number = newest.number;
            return Err(Exit::Conflict.because(format!("revision {number} has replaced it since")));
        }
        let trouble = if fleet.rejecting > 0 {
            let proxies: Vec<Proxy> = client.get("/proxies").await?;
            let mut rejections = proxies.into_iter().filter_map(|proxy| proxy.rejected);
            let reason = rejections.find(|it| it.revision == *revision).map(|it| it.reason);
            let proxies = counted(fleet.rejecting, "proxy", "proxies");
            format!("{proxies} refused it: {}", reason.unwrap_or_default())
        } else if fleet.live > 0 && fleet.behind == 0 {
            return Ok(fleet.live);
        } else if started.elapsed() < Duration::from_micros(patience.as_micros()) {
            sleep(POLL_INTERVAL).await;
            continue;
        } else if fleet.live == 0 {
            format!("no proxy reported within {patience}")
        } else {
            format!("after {patience}, {} of {} proxies lack it", fleet.behind, fleet.live)
        };
        let number = revision.number;
        return Err(Exit::OutOfStep.because(format!("revision {number} is saved, but {trouble}")));
    }
}
