//! How a command fails.

use std::{fmt::Display, io, process::ExitCode};

use super::terminal::{SafeLines, note};

pub const HELP: &str = "Exit codes: 0 done, 1 failed, 2 bad usage, 3 invalid rules or input, \
                        4 conflict, 5 not allowed, 6 not found, 7 server unreachable, \
                        8 out of step.";

/// Failures that a script may want to tell apart. Any other error exits with 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Usage = 2,
    Invalid = 3,
    Conflict = 4,
    Denied = 5,
    NotFound = 6,
    Unreachable = 7,
    /// The command worked, and found the server or its proxies not as wanted.
    OutOfStep = 8,
}

impl Exit {
    /// An error that exits with this code. An empty message prints nothing, for a command that has
    /// already said what is wrong.
    pub fn because(self, message: impl Display) -> anyhow::Error {
        Coded { exit: self, message: message.to_string() }.into()
    }

    pub fn of(error: &anyhow::Error) -> Option<Self> {
        error.downcast_ref::<Coded>().map(|coded| coded.exit)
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
        note(&format!("error: {}", SafeLines(&message)));
    }
    Exit::of(error).map_or(ExitCode::FAILURE, |exit| (exit as u8).into())
}
