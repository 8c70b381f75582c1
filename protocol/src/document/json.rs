//! Fills a document from JSON. Raw values give each scalar's spelling and place.

use std::fmt;

use serde::{
    Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{Document, Fault, Kind};

pub fn fill(document: &mut Document, value: &RawValue, depth: usize) -> Result<(), Fault> {
    let raw = value.get();
    let offset = raw.as_ptr().addr().saturating_sub(document.source.as_ptr().addr());
    let fault = |error: serde_json::Error| (offset, format!("this is not valid JSON: {error}"));
    match raw.as_bytes().first() {
        Some(bracket @ (b'{' | b'[')) => {
            let kind = if *bracket == b'{' { Kind::Map } else { Kind::List };
            let index = document.open(kind, offset, depth)?;
            value.deserialize_any(Contents { document, depth: depth + 1 }).map_err(fault)??;
            document.close(index);
        }
        Some(b'"') if raw.contains('\\') => {
            let text: String = serde_json::from_str(raw).map_err(fault)?;
            document.push_scalar(Kind::Quoted, offset, &text)?;
        }
        Some(b'"') => _ = document.push_scalar(Kind::Quoted, offset, raw.trim_matches('"'))?,
        _ => _ = document.push_scalar(Kind::Plain, offset, raw)?,
    }
    Ok(())
}

struct Contents<'a, 'source> {
    document: &'a mut Document<'source>,
    depth: usize,
}

// After a fault both methods read on without keeping anything, since serde_json would otherwise
// report the unread rest in its place.
impl<'de> Visitor<'de> for Contents<'_, '_> {
    type Value = Result<(), Fault>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list or a mapping")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut filled = Ok(());
        while let Some(item) = list.next_element()? {
            filled = filled.and_then(|()| fill(self.document, item, self.depth));
        }
        Ok(filled)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut filled = Ok(());
        while let Some((name, value)) = map.next_entry()? {
            filled = filled
                .and_then(|()| fill(self.document, name, self.depth))
                .and_then(|()| fill(self.document, value, self.depth));
        }
        Ok(filled)
    }
}
