use penstock_protocol::api::KeyState;

use super::{KeyArgs, describe};
use crate::cli::{
    clock::{length, moment},
    table::Table,
    terminal::{STRONG, Safe, WARNING, counted, styled},
};

/// Show what a key has left under one rule. Spends nothing.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: KeyArgs,
}

pub async fn run(Args { target }: Args) -> anyhow::Result<()> {
    let client = target.connection.client()?;
    let state: KeyState = client.post("/keys/lookup", &target.reference()).await?;
    target.output.show(&state, || show(&state))
}

fn show(state: &KeyState) -> String {
    let mut lines = vec![
        styled(STRONG, describe(&state.key)),
        format!("Fingerprint {}", state.key.fingerprint),
    ];
    if let Some(ban) = &state.ban {
        let text =
            format!("Banned by {} until {}. {}", ban.author, moment(ban.until_ms), ban.reason);
        lines.push(styled(WARNING, Safe(text.trim_end())));
    }
    let mut table = Table::new(&["WHERE", ">LEFT", ">OF", "FULL IN", ""]);
    let unless_zero =
        |prefix, ms| if ms == 0 { String::new() } else { format!("{prefix}{}", length(ms)) };
    for balance in &state.balances {
        let node = balance.node.as_deref().filter(|node| !node.is_empty());
        table.row(&[
            node.or(balance.proxy.as_deref()).unwrap_or("fleet"),
            &balance.remaining.to_string(),
            &balance.capacity.to_string(),
            &unless_zero("", balance.full_in_ms),
            &unless_zero("banned by the rule for ", balance.banned_for_ms),
        ]);
    }
    lines.push(table.render_or("No proxy has reported a balance."));
    if state.unanswered > 0 {
        let proxies = counted(state.unanswered, "proxy", "proxies");
        lines.push(styled(WARNING, format!("{proxies} did not answer in time.")));
    }
    lines.join("\n")
}
