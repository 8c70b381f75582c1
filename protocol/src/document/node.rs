//! Walks a document.

use super::{Document, Entry, Form, Kind};

/// A value in a document. Never an alias.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub(super) document: &'a Document<'a>,
    pub(super) index: usize,
}

impl<'a> Node<'a> {
    pub fn kind(self) -> Kind {
        self.entry().kind
    }

    /// A scalar's text.
    pub fn text(self) -> Option<&'a str> {
        let Entry { offset, form, link, .. } = *self.entry();
        let (start, link) = (offset as usize + usize::from(form == Form::InQuotes), link as usize);
        match form {
            Form::Bare | Form::InQuotes => self.document.source.get(start..link),
            Form::Rewritten => self.document.rewritten.get(link).map(String::as_str),
            Form::Collection | Form::Alias => None,
        }
    }

    /// A list's entries. Any other value is a list of itself.
    pub fn items(self) -> Children<'a> {
        match self.kind() {
            Kind::List => self.children(),
            _ => Children { document: self.document, next: self.index, end: self.index + 1 },
        }
    }

    /// A mapping's names and values, with those that it merges by `<<` and does not set itself.
    pub fn fields(self) -> Fields<'a> {
        let end = if self.kind() == Kind::Map { self.entry().link as usize } else { 0 };
        Fields(Children { end, ..self.children() })
    }

    #[inline(never)]
    pub fn field(self, wanted: &str) -> Option<Self> {
        self.fields().find(|(name, _)| name.is_word(wanted)).map(|(_, value)| value)
    }

    pub(super) fn is_word(self, word: &str) -> bool {
        self.text().is_some_and(|text| same_word(text, word))
    }

    /// Whether this name, with this value, brings in the fields of other mappings.
    pub(super) fn merges(self, value: Self) -> bool {
        self.kind() == Kind::Merge && value.items().all(|item| item.kind() == Kind::Map)
    }

    /// The byte in the source at which it starts.
    pub(super) fn offset(self) -> usize {
        self.entry().offset as usize
    }

    pub(super) fn children(self) -> Children<'a> {
        Children { document: self.document, next: self.index + 1, end: self.entry().link as usize }
    }

    fn entry(self) -> &'a Entry {
        const NOTHING: Entry = Entry { kind: Kind::Null, offset: 0, form: Form::Bare, link: 0 };
        self.document.entries.get(self.index).unwrap_or(&NOTHING)
    }
}

#[derive(Clone)]
pub struct Children<'a> {
    document: &'a Document<'a>,
    next: usize,
    end: usize,
}

impl<'a> Iterator for Children<'a> {
    type Item = Node<'a>;

    fn next(&mut self) -> Option<Node<'a>> {
        if self.next >= self.end {
            return None;
        }
        let (index, entry) = (self.next, self.document.entries.get(self.next)?);
        self.next = if entry.form == Form::Collection { entry.link as usize } else { index + 1 };
        Some(self.document.node(if entry.form == Form::Alias {
            entry.link as usize
        } else {
            index
        }))
    }
}

pub struct Fields<'a>(Children<'a>);

impl<'a> Iterator for Fields<'a> {
    type Item = (Node<'a>, Node<'a>);

    #[inline(never)]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let (name, value) = (self.0.next()?, self.0.next()?);
            // What it brings in stands at the mapping's end.
            if !name.merges(value) {
                return Some((name, value));
            }
        }
    }
}

/// Whether two names differ only in case and separators, as `maxDelay` and `max_delay` do.
pub(super) fn same_word(left: &str, right: &str) -> bool {
    fn letters(word: &str) -> impl Iterator<Item = u8> {
        word.bytes().filter(|byte| !b"-_ ".contains(byte)).map(|byte| byte.to_ascii_lowercase())
    }
    letters(left).eq(letters(right))
}
