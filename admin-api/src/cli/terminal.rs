//! What commands print. Text from clients, users or the server goes through [`Safe`].

use std::{
    fmt::{self, Write as _},
    io::{self, Write as _},
};

use anstyle::{AnsiColor, Style};
use anyhow::Context;
use serde::Serialize;

pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const ADDED: Style = AnsiColor::Cyan.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default();

/// Shows text on one line, with whatever could steer a terminal written as an escape.
pub struct Safe<'a>(pub &'a str);

/// As [`Safe`], but keeps line breaks.
pub struct SafeLines<'a>(pub &'a str);

/// The choice between text for people and JSON for scripts.
#[derive(Clone, Copy, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Output {
    /// Print JSON instead of text
    #[arg(long, global = true)]
    pub json: bool,
}

impl Output {
    pub fn show(self, value: &impl Serialize, text: impl FnOnce() -> String) -> anyhow::Result<()> {
        print(&if self.json { to_json(value)? } else { text() })
    }
}

/// Writes lines to standard output, in colour only on a terminal. A reader that has left, as `head`
/// does, is no error: the command still finishes its work and gives its own exit code.
pub fn print(text: &str) -> anyhow::Result<()> {
    match try_print(text) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// As [`print`], for a command that must know whether it was heard.
pub fn try_print(text: &str) -> io::Result<()> {
    let mut stdout = anstream::stdout().lock();
    stdout.write_all(text.as_bytes())?;
    if !text.ends_with('\n') {
        stdout.write_all(b"\n")?;
    }
    stdout.flush()
}

/// Writes a line to standard error. If that fails, there is nowhere left to say so.
pub fn note(text: &str) {
    let _ = writeln!(anstream::stderr(), "{text}");
}

/// Indented JSON that is as harmless on a terminal as [`Safe`] text.
pub fn to_json(value: &impl Serialize) -> serde_json::Result<String> {
    let mut escaped = String::new();
    for character in serde_json::to_string_pretty(value)?.chars() {
        if character != '\n' && steers_terminal(character) {
            let _ = write!(escaped, "\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    Ok(escaped)
}

pub fn styled(style: Style, text: impl fmt::Display) -> String {
    format!("{style}{text}{style:#}")
}

/// `1 proxy`, `2 proxies`.
pub fn counted(count: u32, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// Control characters, line separators, and the marks that reorder text.
fn steers_terminal(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

impl fmt::Display for Safe<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match steers_terminal(character) {
            true => write!(f, "{}", character.escape_default()),
            false => f.write_char(character),
        })
    }
}

impl fmt::Display for SafeLines<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, line) in self.0.lines().enumerate() {
            write!(f, "{}{}", if index == 0 { "" } else { "\n" }, Safe(line))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\u{1b}[2J\u{9b}1m\u{7f}\r\n\u{202e}é…";

    #[test]
    fn controls_are_shown_as_escapes() {
        assert_eq!(Safe(HOSTILE).to_string(), r"a\u{1b}[2J\u{9b}1m\u{7f}\r\n\u{202e}é…");
        assert_eq!(SafeLines("a\r\nb\rc\u{7}").to_string(), "a\nb\\rc\\u{7}");
    }

    #[test]
    fn json_is_harmless_and_means_the_same() {
        let json = to_json(&HOSTILE).unwrap();
        assert_eq!(json, r#""a\u001b[2J\u009b1m\u007f\r\n\u202eé…""#);
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), HOSTILE);
    }
}
