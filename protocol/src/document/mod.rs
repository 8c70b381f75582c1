//! A YAML or JSON text as a compact tree. Scalars keep their spelling and every node its place, so
//! `007` stays `007` and any problem can name its line.

mod error;
mod json;
mod locate;
mod reader;
mod yaml;

use std::collections::BTreeSet;

use crate::rules::Problem;

/// The largest rule file, with its aliases written out.
pub const MAX_FILE_BYTES: usize = 16 << 20;
/// The most names and values in a file, with its aliases written out.
const MAX_VALUES: usize = 2_000_000;
/// The deepest nesting. The language itself needs 10 levels.
const MAX_DEPTH: usize = 16;

pub struct Document<'source> {
    source: &'source str,
    /// In the order written: a list's entries, or a mapping's names and values, follow it.
    nodes: Vec<Entry>,
    /// Every scalar, unescaped, end to end.
    text: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Null,
    /// Written without quotes.
    Plain,
    Quoted,
    List,
    Map,
    Alias,
}

#[derive(Clone, Copy)]
struct Entry {
    kind: Kind,
    /// The byte in the source at which it starts.
    offset: u32,
    /// A scalar's start in `text`; the index that an alias stands for.
    start: u32,
    /// A scalar's end in `text`; the index after a list or mapping and all that it holds.
    end: u32,
}

/// A value in a document. Never an alias.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    document: &'a Document<'a>,
    index: u32,
    entry: Entry,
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
        let mut document = Self { source, nodes: Vec::new(), text: String::new() };
        // Servers send JSON on every edit, and its own parser is several times faster.
        let filled = match serde_json::from_str(source) {
            Ok(value) => json::fill(&mut document, value, 0),
            Err(_) => yaml::fill(&mut document),
        };
        match filled {
            Ok(()) => Ok(document),
            Err((offset, message)) => Err(document.placed(Problem::new("", message), offset)),
        }
    }

    /// None if the text holds nothing but comments.
    pub fn root(&self) -> Option<Node<'_>> {
        self.node(0).filter(|root| root.kind() != Kind::Null)
    }

    fn node(&self, index: u32) -> Option<Node<'_>> {
        let entry = *self.nodes.get(index as usize)?;
        match entry.kind {
            Kind::Alias => self.node(entry.start),
            _ => Some(Node { document: self, index, entry }),
        }
    }

    fn push(
        &mut self,
        kind: Kind,
        offset: usize,
        start: usize,
        end: usize,
    ) -> Result<usize, Fault> {
        let index = self.nodes.len();
        if index >= MAX_VALUES {
            return Err((offset, format!("the file holds more than {MAX_VALUES} values")));
        }
        let [offset, start, end] = [offset, start, end].map(|number| number as u32);
        self.nodes.push(Entry { kind, offset, start, end });
        Ok(index)
    }

    fn push_scalar(&mut self, kind: Kind, offset: usize, text: &str) -> Result<usize, Fault> {
        let is_null = kind == Kind::Plain && matches!(text, "" | "~" | "null" | "Null" | "NULL");
        let start = self.text.len();
        self.text.push_str(text);
        self.push(if is_null { Kind::Null } else { kind }, offset, start, self.text.len())
    }

    /// Starts a list or a mapping that stands inside `depth` others.
    fn open(&mut self, kind: Kind, offset: usize, depth: usize) -> Result<usize, Fault> {
        if depth >= MAX_DEPTH {
            return Err((offset, format!("values are nested more than {MAX_DEPTH} deep")));
        }
        self.push(kind, offset, 0, 0)
    }

    fn close(&mut self, index: usize) {
        let end = self.nodes.len() as u32;
        if let Some(entry) = self.nodes.get_mut(index) {
            entry.end = end;
        }
    }
}

impl<'a> Node<'a> {
    pub fn kind(self) -> Kind {
        self.entry.kind
    }

    /// A scalar's text.
    pub fn text(self) -> Option<&'a str> {
        let range = self.entry.start as usize..self.entry.end as usize;
        self.document.text.get(range).filter(|_| !self.is_collection())
    }

    pub fn is_collection(self) -> bool {
        matches!(self.kind(), Kind::List | Kind::Map)
    }

    /// A list's entries. Any other value is a list of itself.
    pub fn items(self) -> Children<'a> {
        match self.kind() {
            Kind::List => self.children(),
            _ => Children { document: self.document, next: self.index, end: self.index + 1 },
        }
    }

    /// A mapping's names and values, with those that it merges by `<<` and does not set itself.
    pub fn fields(self) -> Vec<(Self, Self)> {
        let is_merge = |name: Self| name.kind() == Kind::Plain && name.text() == Some("<<");
        let mut fields: Vec<_> = self.pairs().collect();
        if !fields.iter().any(|(name, _)| is_merge(*name)) {
            return fields;
        }
        fields.clear();
        let mut taken = BTreeSet::new();
        let mut pending = vec![self];
        while let Some(mapping) = pending.pop() {
            let (first_field, first_merged) = (fields.len(), pending.len());
            for (name, value) in mapping.pairs() {
                if is_merge(name) && value.items().all(|item| item.kind() == Kind::Map) {
                    pending.extend(value.items());
                } else if !taken.contains(&name.text()) {
                    fields.push((name, value));
                }
            }
            taken.extend(fields.iter().skip(first_field).map(|(name, _)| name.text()));
            pending.get_mut(first_merged..).unwrap_or_default().reverse();
        }
        fields
    }

    pub fn field(self, wanted: &str) -> Option<Self> {
        let is_wanted = |name: Self| name.text().is_some_and(|name| same_word(name, wanted));
        self.fields().into_iter().find(|(name, _)| is_wanted(*name)).map(|(_, value)| value)
    }

    fn pairs(self) -> impl Iterator<Item = (Self, Self)> {
        let mut children = (self.kind() == Kind::Map).then(|| self.children());
        std::iter::from_fn(move || {
            let children = children.as_mut()?;
            children.next().zip(children.next())
        })
    }

    fn children(self) -> Children<'a> {
        Children { document: self.document, next: self.index + 1, end: self.entry.end }
    }
}

#[derive(Clone)]
pub struct Children<'a> {
    document: &'a Document<'a>,
    next: u32,
    end: u32,
}

impl<'a> Iterator for Children<'a> {
    type Item = Node<'a>;

    fn next(&mut self) -> Option<Node<'a>> {
        let index = self.next;
        let entry = self.document.nodes.get(index as usize).filter(|_| index < self.end)?;
        self.next =
            if matches!(entry.kind, Kind::List | Kind::Map) { entry.end } else { index + 1 };
        self.document.node(index)
    }
}

/// Whether two names differ only in case and separators, as `maxDelay` and `max_delay` do.
fn same_word(left: &str, right: &str) -> bool {
    fn letters(word: &str) -> impl Iterator<Item = u8> {
        word.bytes().filter(|byte| !b"-_ ".contains(byte)).map(|byte| byte.to_ascii_lowercase())
    }
    letters(left).eq(letters(right))
}
