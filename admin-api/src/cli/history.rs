//! What was done, by whom, and undoing it.

use penstock_protocol::api::{AuditEntry, HistoryDetail, HistoryEntry, PageQuery, Session};
use reqwest::Method;

use super::{
    Exit,
    client::Connection,
    clock::moment,
    edit::{Edit, show_diff},
    table::Table,
    terminal::{Output, STRONG, Safe, styled},
};

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
struct Page {
    /// How many entries to show, newest first
    #[arg(short = 'n', long, default_value_t = 20, value_parser = 1..=500)]
    limit: i64,
    /// Start below this number
    #[arg(long, value_name = "NUMBER")]
    before: Option<u64>,
}

impl Page {
    fn query(&self) -> PageQuery {
        PageQuery { before: self.before, limit: self.limit.try_into().ok() }
    }
}

/// List the revisions of the rules, or show what one changed.
#[derive(clap::Args)]
pub struct Args {
    /// The revision to show
    #[arg(conflicts_with = "Page")]
    number: Option<u64>,
    #[command(flatten)]
    page: Page,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = args.connection.client()?;
    if let Some(number) = args.number {
        let detail: HistoryDetail = client.get(&format!("/history/{number}")).await?;
        let HistoryEntry { author, at_ms, note, .. } = &detail.entry;
        let title = format!("Revision {number} by {author}, {}", moment(*at_ms));
        let title = if note.is_empty() { title } else { format!("{title}: {note}") };
        let text = || format!("{}\n{}", styled(STRONG, Safe(&title)), show_diff(&detail.diff));
        return args.output.show(&detail, text);
    }
    let entries: Vec<HistoryEntry> = client.query("/history", &args.page.query()).await?;
    let mut table = Table::new(&[">REVISION", "WHEN", "WHO", "CHANGE", "NOTE"]);
    for HistoryEntry { number, at_ms, author, note, summary } in &entries {
        table.row(&[&number.to_string(), &moment(*at_ms), author, summary, note]);
    }
    args.output.show(&entries, || table.render_or("No revisions."))
}

pub mod rollback {
    use super::*;

    /// Bring back the rules of an earlier revision, as a new revision.
    #[derive(clap::Args)]
    pub struct Args {
        /// The revision to bring back [default: the one before the current]
        number: Option<u64>,
        #[command(flatten)]
        edit: Edit,
        #[command(flatten)]
        connection: Connection,
    }

    pub async fn run(mut args: Args) -> anyhow::Result<()> {
        let client = args.connection.client()?;
        let number = match args.number {
            Some(number) => number,
            None => {
                let current = client.get::<Session>("/session").await?.revision.number;
                if current < 2 {
                    return Err(Exit::NotFound.because("there is no earlier revision"));
                }
                args.edit.if_revision.get_or_insert(current);
                current - 1
            }
        };
        let post = || client.request(Method::POST, &format!("/history/{number}/rollback"));
        let preview = args.edit.preview(&client, post()).await?;
        args.edit.finish(&client, preview, post()).await
    }
}

pub mod audit {
    use super::*;

    /// List bans, resets, token changes, sign-ins and backups, with who made them.
    #[derive(clap::Args)]
    pub struct Args {
        #[command(flatten)]
        page: Page,
        #[command(flatten)]
        output: Output,
        #[command(flatten)]
        connection: Connection,
    }

    pub async fn run(args: Args) -> anyhow::Result<()> {
        let client = args.connection.client()?;
        let entries: Vec<AuditEntry> = client.query("/audit", &args.page.query()).await?;
        let mut table = Table::new(&[">NUMBER", "WHEN", "WHO", "ACTION", "DETAIL"]);
        for AuditEntry { id, at_ms, actor, action, detail } in &entries {
            table.row(&[&id.to_string(), &moment(*at_ms), actor, action, detail]);
        }
        args.output.show(&entries, || table.render_or("No entries."))
    }
}
