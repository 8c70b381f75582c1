use anyhow::{Context, anyhow};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use penstock_protocol::api::{IssuedToken, NewToken, Role, Token};
use reqwest::Method;
use serde_json::json;

use super::{
    client::Connection,
    clock::moment,
    table::Table,
    terminal::{Output, Safe, note, to_json, try_print},
};

/// Create, list and revoke tokens.
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a token, and print its secret this once
    Create {
        /// Who or what it is for. The history and the audit trail show this name
        name: String,
        /// What it may do
        #[arg(long, value_parser = roles(), ignore_case = true)]
        role: Role,
        /// The only group that a proxy token may report for
        #[arg(long)]
        group: Option<String>,
    },
    /// List the tokens, without their secrets
    List,
    /// Withdraw a token at once
    Revoke {
        /// The token's name
        name: String,
    },
}

fn roles() -> impl TypedValueParser<Value = Role> {
    let roles = [
        ("admin", "Everything"),
        ("editor", "Read, edit rules, ban and reset"),
        ("viewer", "Read, and scrape /metrics"),
        ("proxy", "For the filter: sync and quota calls"),
        ("agent", "Push upstream load"),
    ];
    PossibleValuesParser::new(roles.map(|(name, help)| PossibleValue::new(name).help(help)))
        .try_map(|name| name.to_lowercase().parse())
}

pub async fn run(Args { action, output, connection }: Args) -> anyhow::Result<()> {
    let client = connection.client()?;
    match action {
        Action::Create { name, role, group } => {
            let issued: IssuedToken =
                client.post("/tokens", &NewToken { name, role, group }).await?;
            let name = Safe(&issued.token.name);
            let text =
                if output.json { to_json(&issued)? } else { Safe(&issued.secret).to_string() };
            try_print(&text).map_err(|error| {
                anyhow!("made {name}, but its secret is lost ({error}); revoke it")
            })?;
            note(&format!("Made the {role} token {name}. Its secret cannot be shown again."));
            Ok(())
        }
        Action::List => {
            let tokens: Vec<Token> = client.get("/tokens").await?;
            let mut table = Table::new(&["NAME", "ROLE", "GROUP", "CREATED", "BY"]);
            for token in &tokens {
                let (when, who) = match token.built_in {
                    true => ("built in".to_owned(), "-"),
                    false => (moment(token.created_ms), token.created_by.as_str()),
                };
                let group = token.group.as_deref().unwrap_or("-");
                table.row(&[&token.name, &token.role.to_string(), group, &when, who]);
            }
            output.show(&tokens, || table.render_or("No tokens."))
        }
        Action::Revoke { name } => {
            let request = client.request_item(Method::DELETE, "/tokens", &name);
            client.send(request).await.with_context(|| format!("cannot revoke {name}"))?;
            output.show(&json!({ "revoked": name }), || format!("Revoked {}.", Safe(&name)))
        }
    }
}
