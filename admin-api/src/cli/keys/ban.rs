use penstock_protocol::{
    api::{Ban, KeyRef, NewBan},
    rules::Span,
};

use super::{KeyArgs, describe};
use crate::cli::clock::{millis, moment};

/// Refuse a key's requests under one rule for a time, on every proxy.
#[derive(clap::Args)]
pub struct Args {
    /// How long, such as 15m or 7d
    #[arg(long = "for", value_name = "TIME", default_value = "1h")]
    length: Span,
    /// Why, for the list of bans and the audit trail
    #[arg(short = 'm', long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    target: KeyArgs,
}

pub async fn run(Args { length, reason, target }: Args) -> anyhow::Result<()> {
    let KeyRef { rule, key, fingerprint } = target.reference();
    let reason = reason.unwrap_or_default();
    let request = NewBan { rule, key, fingerprint, duration_ms: millis(length), reason };
    let ban: Ban = target.connection.client()?.post("/keys/ban", &request).await?;
    target.output.show(&ban, || {
        format!("Banned {} for {length}, until {}.", describe(&ban.key), moment(ban.until_ms))
    })
}
