use std::io::{self, IsTerminal};

use anyhow::Context;
use penstock_engine::rules::to_yaml;
use penstock_protocol::{api::HistoryDetail, rules::RuleFile, sync::Revision};
use reqwest::{Method, header::ETAG};

use super::{
    client::Connection,
    terminal::{Output, SafeLines},
};

const ORIGIN: &str = "# Exported from revision ";

/// Print the server's rules as a rule file.
#[derive(clap::Args)]
pub struct Args {
    /// An earlier revision, as numbered by `penstock history`
    #[arg(long, value_name = "NUMBER")]
    revision: Option<u64>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = args.connection.client()?;
    if let Some(number) = args.revision {
        let HistoryDetail { file, .. } = client.get(&format!("/history/{number}")).await?;
        return args.output.show(&file, || yaml(&file));
    }
    let response = client.send(client.request(Method::GET, "/rules")).await?;
    let tag = response.headers().get(ETAG).and_then(|tag| tag.to_str().ok());
    let revision = tag.and_then(Revision::from_etag);
    let file: RuleFile = client.decode(response).await?;
    let tag = revision.context("the server's reply has lost its ETag on the way")?.etag();
    args.output.show(&file, || {
        format!(
            "{ORIGIN}{tag}\n# Keep that line, and `penstock apply` will not undo what others have \
             saved since.\n{}",
            yaml(&file)
        )
    })
}

/// YAML escapes control characters, but not the marks that reorder text. A file needs those exact.
fn yaml(file: &RuleFile) -> String {
    let text = to_yaml(file);
    if io::stdout().is_terminal() { SafeLines(&text).to_string() } else { text }
}

/// The revision from which a rule file was exported, if it says so.
pub fn origin(text: &str) -> Option<Revision> {
    text.lines().find_map(|line| line.strip_prefix(ORIGIN)).and_then(Revision::from_etag)
}
