//! The reader's error, which gathers its path on the way out and words serde's complaints.

use std::fmt::Display;

use serde::de::{self, Expected, Unexpected};

use super::Node;
use crate::rules::{closest, quoted};

#[derive(Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(pub(super) Box<Fault>);

#[derive(Debug)]
pub(super) struct Fault {
    pub message: String,
    pub path: String,
    pub offset: Option<usize>,
}

impl Error {
    pub(super) fn in_field(self, name: &str, node: Node) -> Self {
        self.within(&format!(".{}", quoted(name).trim_matches('`')), node)
    }

    pub(super) fn in_item(self, index: usize, node: Node) -> Self {
        self.within(&format!("[{index}]"), node)
    }

    pub(super) fn within(mut self, step: &str, node: Node) -> Self {
        self.0.path.insert_str(0, step);
        self.0.offset.get_or_insert(node.offset());
        self
    }

    fn saying(message: String) -> Self {
        Self(Box::new(Fault { message, path: String::new(), offset: None }))
    }
}

impl de::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self::saying(message.to_string())
    }

    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> Self {
        Self::saying(match found {
            Unexpected::Seq => format!("expected {expected}, but found a list"),
            Unexpected::Map => format!("expected {expected}, but found a mapping"),
            _ => format!("expected {expected}, but found {found}"),
        })
    }

    fn unknown_field(name: &str, known: &'static [&'static str]) -> Self {
        let guess = closest(name, known).or_else(|| closest_in_meaning(name, known));
        Self::saying(match guess {
            _ if known.contains(&"match") && MATCH_FIELDS.contains(&name) => {
                format!("unknown field: put `{name}` under `match`")
            }
            Some(guess) => format!("unknown field: did you mean `{guess}`?"),
            None => format!("unknown field: here you can use {}", known.join(", ")),
        })
    }

    fn unknown_variant(word: &str, known: &'static [&'static str]) -> Self {
        let guess = closest(word, known).map(|guess| format!(" (did you mean `{guess}`?)"));
        let (word, guess) = (quoted(word), guess.unwrap_or_default());
        Self::saying(format!("{word} is not a choice{guess}: use one of {}", known.join(", ")))
    }

    fn missing_field(name: &'static str) -> Self {
        let example = match name {
            "rules" => "; `rules: []` means none",
            "limit" => ", such as `limit: 100/min`",
            _ => "",
        };
        Self::saying(format!("`{name}` is missing: add it{example}"))
    }
}

const MATCH_FIELDS: &[&str] =
    &["hosts", "host", "methods", "method", "paths", "path", "headers", "query", "ips", "routes"];

/// What other limiters call the same thing.
fn closest_in_meaning(name: &str, known: &[&str]) -> Option<&'static str> {
    let ours = match name {
        "rate" | "quota" | "requests" | "period" | "window" | "unit" => "limit",
        "id" => "name",
        "when" | "if" | "conditions" => "match",
        "except" | "exclude" | "skip" => "unless",
        "by" | "per" | "variables" | "descriptors" => "key",
        "enabled" | "disabled" | "dry_run" | "shadow" => "mode",
        "capacity" | "max_tokens" => "burst",
        "ip" | "cidr" | "cidrs" => "ips",
        _ => return None,
    };
    known.contains(&ours).then_some(ours)
}
