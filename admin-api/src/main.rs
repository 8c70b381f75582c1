//! The `penstock` binary: the admin API, and the commands around it.

mod agent;
mod assets;
mod cli;
mod generate;
mod quota;

fn main() -> std::process::ExitCode {
    cli::main()
}
