use penstock_protocol::api::Ban;

use crate::cli::{client::Connection, clock::moment, table::Table, terminal::Output};

/// List the bans that operators have made.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let bans: Vec<Ban> = args.connection.client()?.get("/bans").await?;
    let mut table = Table::new(&["RULE", "KEY", "UNTIL", "WHO", "FINGERPRINT", "REASON"]);
    for Ban { key, until_ms, author, reason, .. } in &bans {
        let fingerprint = key.fingerprint.to_string();
        table.row(&[&key.rule, &key.label, &moment(*until_ms), author, &fingerprint, reason]);
    }
    args.output.show(&bans, || table.render_or("No bans."))
}
