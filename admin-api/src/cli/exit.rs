//! How a command fails.

use std::{fmt::Display, io, process::ExitCode};

pub const HELP: &str = "Exit codes: 0 done, 1 failed, 2 bad usage, 3 invalid rules or input, \
                        4 conflict, 5 not allowed, 6 not found, 7 server unreachable.";

/// Failures that a script may want to tell apart. Any other error exits with 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Usage = 2,
    Invalid = 3,
    Conflict = 4,
    Denied = 5,
    NotFound = 6,
    Unreachable = 7,
}

impl Exit {
    /// An error that exits with this code. An empty message prints nothing, for a command that has
    /// already said what is wrong.
    pub fn because(self, message: impl Display) -> anyhow::Error {
        Coded { exit: self, message: message.to_string() }.into()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Coded {
    exit: Exit,
    message: String,
}

pub fn report(error: &anyhow::Error) -> ExitCode {
    // The reader has all it wants, as in `penstock export | head`.
    if error.downcast_ref::<io::Error>().is_some_and(|io| io.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let message = format!("{error:#}");
    if !message.is_empty() {
        eprintln!("error: {message}");
    }
    error.downcast_ref::<Coded>().map_or(ExitCode::FAILURE, |coded| (coded.exit as u8).into())
}
