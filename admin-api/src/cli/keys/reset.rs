use penstock_protocol::api::Key;

use super::{KeyArgs, describe};

/// Give a key its whole limit back, on every proxy.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: KeyArgs,
}

pub async fn run(Args { target }: Args) -> anyhow::Result<()> {
    let key: Key = target.connection.client()?.post("/keys/reset", &target.reference()).await?;
    target.output.show(&key, || format!("Reset {}.", describe(&key)))
}
