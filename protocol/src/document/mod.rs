//! A YAML or JSON text as a compact tree. Scalars keep their spelling and every node its place, so
//! `007` stays `007` and any problem can name its line.

mod error;
mod json;
mod locate;
mod node;
mod reader;
mod yaml;

use std::borrow::Cow;

use serde::de::IgnoredAny;

pub use self::node::Node;
use crate::rules::Problem;

/// The largest rule file, with its aliases written out.
pub const MAX_FILE_BYTES: usize = 16 << 20;
/// The most names and values in a file, with its aliases written out.
const MAX_VALUES: usize = 2_000_000;
/// The deepest nesting. The language itself needs 10 levels.
const MAX_DEPTH: usize = 16;

/// Few rule files are denser. Room that is never written costs nothing, while each doubling of the
/// tree would leave its last copy behind in a worker's memory, which never shrinks.
const BYTES_PER_VALUE: usize = 5;

pub struct Document<'source> {
    source: &'source str,
    /// In the order written: a list's entries, or a mapping's names and values, follow it.
    entries: Vec<Entry>,
    /// The scalars that differ from their spelling in the source, by an escape or a line break.
    rewritten: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Null,
    /// Written without quotes.
    Plain,
    Quoted,
    /// YAML's `<<`.
    Merge,
    List,
    Map,
}

#[derive(Clone, Copy)]
struct Entry {
    kind: Kind,
    /// The byte in the source at which it starts.
    offset: u32,
    form: Form,
    /// See [`Form`].
    link: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    /// The text runs from `offset` to the byte `link` of the source.
    Bare,
    /// The same, after an opening quote.
    InQuotes,
    /// `link` is a position in `rewritten`.
    Rewritten,
    /// `link` is the entry after all that it holds.
    Collection,
    /// `link` is the entry that it stands for.
    Alias,
}

/// Why a text is no document, and at which byte.
type Fault = (usize, String);

impl<'source> Document<'source> {
    pub fn new(source: &'source str) -> Result<Self, Problem> {
        if source.len() > MAX_FILE_BYTES {
            let message = format!("the file is larger than {} MiB", MAX_FILE_BYTES >> 20);
            return Err(Problem::new("", message));
        }
        Self::of_any_size(source)
    }

    /// For text that this program wrote.
    pub fn of_any_size(source: &'source str) -> Result<Self, Problem> {
        let source = source.trim_start_matches('\u{feff}');
        let entries = Vec::with_capacity(MAX_VALUES.min(source.len() / BYTES_PER_VALUE));
        let mut document = Self { source, entries, rewritten: Vec::new() };
        // Servers send JSON on every edit, and it can be read ten times as fast as YAML.
        let filled = match serde_json::from_str(source) {
            Ok(IgnoredAny) => json::fill(&mut document),
            Err(_) => yaml::fill(&mut document),
        };
        match filled {
            Ok(()) => Ok(document),
            Err((offset, message)) => Err(document.placed(Problem::new("", message), offset)),
        }
    }

    /// None if the text holds nothing but comments.
    pub fn root(&self) -> Option<Node<'_>> {
        Some(self.node(0)).filter(|root| root.kind() != Kind::Null)
    }

    /// Adds a field to the outermost mapping, unless it has one of this name.
    pub fn supply(&mut self, name: &str, value: &str) -> Result<(), Problem> {
        if self.root().is_some_and(|root| root.kind() == Kind::Map && root.field(name).is_none()) {
            for text in [name, value] {
                let pushed = self.push_scalar(Kind::Quoted, 0, text.to_owned().into());
                pushed.map_err(|(_, message)| Problem::new("", message))?;
            }
            self.close(0);
        }
        Ok(())
    }

    fn node(&self, index: usize) -> Node<'_> {
        Node { document: self, index }
    }

    fn push(&mut self, kind: Kind, offset: usize, form: Form, link: usize) -> Result<usize, Fault> {
        let index = self.entries.len();
        if index >= MAX_VALUES {
            return Err((offset, format!("the file holds more than {MAX_VALUES} values")));
        }
        self.entries.push(Entry { kind, offset: offset as u32, form, link: link as u32 });
        Ok(index)
    }

    fn push_scalar(&mut self, kind: Kind, offset: usize, text: Cow<str>) -> Result<usize, Fault> {
        let kind = match (kind, &*text) {
            (Kind::Plain, "" | "~" | "null" | "Null" | "NULL") => Kind::Null,
            (Kind::Plain, "<<") => Kind::Merge,
            _ => kind,
        };
        let (form, end) = match self.source.substr_range(&text) {
            Some(place) if place.start == offset => (Form::Bare, place.end),
            Some(place) if place.start == offset + 1 => (Form::InQuotes, place.end),
            _ => {
                self.rewritten.push(text.into_owned());
                return self.push(kind, offset, Form::Rewritten, self.rewritten.len() - 1);
            }
        };
        self.push(kind, offset, form, end)
    }

    fn push_alias(&mut self, offset: usize, original: usize) -> Result<usize, Fault> {
        self.push(self.node(original).kind(), offset, Form::Alias, original)
    }

    /// Starts a list or a mapping that stands inside `depth` others.
    fn open(&mut self, kind: Kind, offset: usize, depth: usize) -> Result<usize, Fault> {
        if depth >= MAX_DEPTH {
            return Err((offset, format!("values are nested more than {MAX_DEPTH} deep")));
        }
        self.push(kind, offset, Form::Collection, 0)
    }

    fn close(&mut self, index: usize) {
        let end = self.entries.len() as u32;
        if let Some(entry) = self.entries.get_mut(index) {
            entry.link = end;
        }
    }
}
