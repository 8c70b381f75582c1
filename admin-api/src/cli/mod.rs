//! The command line. Each command is a module with `Args`, whose doc comment is its help, and
//! `async fn run(args: Args) -> anyhow::Result<()>`.
//!
//! Results go to standard output. An error is printed here, with its causes, on standard error.

mod agent;
mod apply;
mod backup;
mod check;
mod client;
mod clock;
mod completions;
mod edit;
mod exit;
mod explain;
mod export;
mod filter;
mod history;
mod keys;
mod schema;
mod serve;
mod signals;
mod status;
mod table;
mod terminal;
mod token;
mod top;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

pub use check::read_text;
pub use exit::Exit;
pub use signals::stop_signal;

use crate::{demo, generate};

macro_rules! commands {
    ($($variant:ident => $($module:ident)::+,)+) => {
        #[derive(Subcommand)]
        enum Command {
            $($variant($($module)::+::Args),)+
        }

        impl Command {
            async fn run(self) -> anyhow::Result<()> {
                match self {
                    $(Self::$variant(args) => $($module)::+::run(args).await,)+
                }
            }
        }
    };
}

commands! {
    Demo => demo,
    Serve => serve,
    Filter => filter,
    EnvoyConfig => generate,
    Check => check,
    Explain => explain,
    Apply => apply,
    Export => export,
    History => history,
    Rollback => history::rollback,
    Status => status,
    Top => top,
    Lookup => keys::lookup,
    Reset => keys::reset,
    Ban => keys::ban,
    Unban => keys::unban,
    Bans => keys::bans,
    Token => token,
    Agent => agent,
    Audit => history::audit,
    Backup => backup,
    Schema => schema,
    Completions => completions,
}

/// A rate limiter that runs inside Envoy.
#[derive(Parser)]
#[command(name = "penstock", version, after_help = exit::HELP)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[tokio::main]
pub async fn main() -> ExitCode {
    let cli = Cli::parse();
    install_tls_provider();
    match cli.command.run().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => exit::report(&error),
    }
}

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds with only a C compiler"
)]
fn install_tls_provider() {
    // This fails only if a provider is installed already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}
