//! The commands that operate a server, run as a user runs them.

mod access;
mod agent;
mod connection;
mod editing;
mod keys;
mod terminal;

use std::{
    io::{Seek, Write},
    process::Command,
};

use penstock_tests::*;
use serde_json::Value;

const USAGE: i32 = 2;
const INVALID: i32 = 3;
const CONFLICT: i32 = 4;
const DENIED: i32 = 5;
const NOT_FOUND: i32 = 6;
const UNREACHABLE: i32 = 7;
const OUT_OF_STEP: i32 = 8;

#[derive(Debug)]
struct Ran {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Ran {
    /// Standard output, of a command that must have succeeded.
    #[track_caller]
    fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:?}");
        self.stdout
    }

    #[track_caller]
    fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    #[track_caller]
    fn fails(self, code: i32, saying: &str) {
        assert_eq!(self.code, Some(code), "{self:?}");
        assert!(self.stderr.contains(saying) || self.stdout.contains(saying), "{self:?}");
    }
}

trait Run {
    /// Adds the words of `line` as arguments, and runs with `input` on standard input.
    fn feed(&mut self, line: &str, input: &str) -> Ran;

    fn run(&mut self, line: &str) -> Ran {
        self.feed(line, "")
    }
}

impl Run for Command {
    fn feed(&mut self, line: &str, input: &str) -> Ran {
        let mut stdin = tempfile::tempfile().unwrap();
        stdin.write_all(input.as_bytes()).unwrap();
        stdin.rewind().unwrap();
        let output = self.args(line.split_whitespace()).stdin(stdin).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
        Ran { code: output.status.code(), stdout, stderr }
    }
}

/// The secret of a new token.
fn token(server: &Server, name: &str, role: &str) -> String {
    server.cli().run(&format!("token create {name} --role {role}")).ok().trim_end().to_owned()
}

fn cli_as(server: &Server, token: &str) -> Command {
    let mut command = server.cli();
    command.env("PENSTOCK_TOKEN", token);
    command
}

/// A server with `rules`, and an Envoy that applies them and trusts `x-forwarded-for`.
async fn managed(rules: &str) -> (Server, Envoy) {
    let server = Server::start().await;
    let envoy = Envoy::with("rules: []").server(&server).trusted_hops(1).start().await;
    server.cli().feed("apply - --wait=90s", rules).ok();
    (server, envoy)
}

/// Whether one line of `text` holds `words` in a row, however they are spaced.
fn has_row(text: &str, words: &str) -> bool {
    let squeezed =
        |line: &str| format!(" {} ", line.split_whitespace().collect::<Vec<_>>().join(" "));
    text.lines().any(|line| squeezed(line).contains(&format!(" {words} ")))
}
