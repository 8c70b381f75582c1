use std::path::PathBuf;

use penstock_protocol::{
    api::{HistoryEntry, PageQuery, Session},
    sync::Revision,
};
use reqwest::{Method, header::CONTENT_TYPE};

use super::{
    Exit,
    check::read_text,
    client::{Client, Connection},
    edit::Edit,
    export,
};

/// Replace the server's rules with a file's, and show what changes.
#[derive(clap::Args)]
pub struct Args {
    /// A rule file in YAML or JSON, or - for standard input
    file: PathBuf,
    /// Apply an exported file even if others have edited the rules since
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    edit: Edit,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(mut args: Args) -> anyhow::Result<()> {
    let client = args.connection.client()?;
    let text = read_text(&args.file)?;
    let put = || {
        let request = client.request(Method::PUT, "/rules");
        request.header(CONTENT_TYPE, "application/yaml").body(text.clone())
    };
    let preview = args.edit.preview(&client, put()).await?;
    if let Some(origin) = export::origin(&text)
        && origin.database == preview.revision.database
    {
        if preview.changed && !(args.force || args.edit.dry_run) {
            refuse_to_undo_others(&client, &origin).await?;
        }
        args.edit.add_to_note(&mark(&origin));
    }
    args.edit.finish(&client, preview, put()).await
}

fn mark(origin: &Revision) -> String {
    format!("(from the export of revision {})", origin.number)
}

/// What the caller applied from this export does not count, so the file can be changed and applied
/// many times. The author alone would not tell, since people share tokens.
async fn refuse_to_undo_others(client: &Client, origin: &Revision) -> anyhow::Result<()> {
    let caller = client.get::<Session>("/session").await?.name;
    let mut page = PageQuery::default();
    loop {
        let mut entries: Vec<HistoryEntry> = client.query("/history", &page).await?;
        entries.retain(|entry| entry.number > origin.number);
        if let Some(HistoryEntry { number, author, summary, .. }) = entries
            .iter()
            .find(|entry| entry.author != caller || !entry.note.ends_with(&mark(origin)))
        {
            return Err(Exit::Conflict.because(format!(
                "this file was exported at revision {}, and {author} has saved revision {number} \
                 since: {summary}\nNothing was saved. Export again and repeat your edit, or see \
                 the difference with --dry-run and overwrite it with --force.",
                origin.number
            )));
        }
        let Some(oldest) = entries.last() else { return Ok(()) };
        page.before = Some(oldest.number);
    }
}
