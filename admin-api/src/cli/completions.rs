use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, terminal::print};

/// Print a script that makes a shell complete these commands.
#[derive(clap::Args)]
pub struct Args {
    shell: Shell,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    // The generator panics if a write fails, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "penstock", &mut script);
    print(&String::from_utf8(script)?)
}
