use penstock_protocol::api::Key;

use super::{KeyArgs, describe};

/// Lift the ban on a key.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: KeyArgs,
}

pub async fn run(Args { target }: Args) -> anyhow::Result<()> {
    let key: Key = target.connection.client()?.post("/keys/unban", &target.reference()).await?;
    target.output.show(&key, || format!("Unbanned {}.", describe(&key)))
}
