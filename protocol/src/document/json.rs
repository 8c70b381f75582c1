//! Fills a document from JSON that serde_json has found well formed. Its own visitors give neither a
//! value's place nor a number's spelling.

use std::borrow::Cow;

use super::{Document, Fault, Kind};

pub fn fill(document: &mut Document) -> Result<(), Fault> {
    let source = document.source;
    let mut unfinished = Vec::new();
    let mut offset = 0;
    while let Some(byte) = source.as_bytes().get(offset) {
        let mut end = offset + 1;
        match byte {
            b',' | b':' | b' ' | b'\t' | b'\r' | b'\n' => {}
            b'{' => unfinished.push(document.open(Kind::Map, offset, unfinished.len())?),
            b'[' => unfinished.push(document.open(Kind::List, offset, unfinished.len())?),
            b'}' | b']' => document.close(unfinished.pop().unwrap_or_default()),
            b'"' => {
                let text;
                (text, end) = string(source, offset)?;
                document.push_scalar(Kind::Quoted, offset, text)?;
            }
            _ => {
                let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
                while source.as_bytes().get(end).is_some_and(is_part) {
                    end += 1;
                }
                let text = source.get(offset..end).unwrap_or_default();
                document.push_scalar(Kind::Plain, offset, text.into())?;
            }
        }
        offset = end;
    }
    Ok(())
}

/// The string that opens at `offset`, and the byte after its closing quote.
fn string(source: &str, offset: usize) -> Result<(Cow<'_, str>, usize), Fault> {
    let (mut quote, mut has_escapes) = (offset + 1, false);
    loop {
        match source.as_bytes().get(quote) {
            Some(b'"') | None => break,
            Some(b'\\') => (quote, has_escapes) = (quote + 2, true),
            Some(_) => quote += 1,
        }
    }
    let text = if has_escapes {
        serde_json::from_str(source.get(offset..quote + 1).unwrap_or_default())
            .map(Cow::Owned)
            .map_err(|error| (offset, format!("this is not valid JSON: {error}")))?
    } else {
        source.get(offset + 1..quote).unwrap_or_default().into()
    };
    Ok((text, quote + 1))
}
