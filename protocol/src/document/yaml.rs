//! Fills a document from the YAML parser's events.

use std::collections::BTreeSet;

use serde_saphyr::granit_parser::{ErrorKind, Event, Options, Parser, ScalarStyle, ScanError};

use super::{Document, Fault, Kind, MAX_FILE_BYTES, MAX_VALUES, Node};
use crate::rules::quoted;

/// How much there would be if every alias were written out.
#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
}

struct Unfinished {
    index: usize,
    anchor: usize,
    size_before: Size,
}

pub fn fill(document: &mut Document) -> Result<(), Fault> {
    let source = document.source;
    let mut options = Options::default();
    options.set_emit_comments(false);
    let mut unfinished: Vec<Unfinished> = Vec::new();
    // The parser numbers anchors in order.
    let mut anchors: Vec<Option<(usize, Size)>> = Vec::new();
    let mut may_merge = false;
    let mut size = Size::default();

    for event in Parser::new_from_str_with_options(source, options) {
        let (event, span) = event.map_err(|error| explain(&error, source))?;
        let offset = span.start.byte_offset().unwrap_or_default();
        if let Some(tag) = event.tag().filter(|tag| !tag.is_yaml_core_schema()) {
            let tag = quoted(&tag.original());
            return Err((offset, format!("{tag} is a YAML tag: put the value in quotes")));
        }
        if event.is_node() && unfinished.is_empty() {
            if matches!(event.scalar(), Some(("" | "~", ScalarStyle::Plain { .. }))) {
                continue;
            }
            if !document.entries.is_empty() {
                let message = "a second YAML document starts here: put all rules in one list";
                return Err((offset, message.to_owned()));
            }
        }
        let size_before = size;
        let finished = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_plain = matches!(style, ScalarStyle::Plain { .. }) && tag.is_none();
                if is_plain && value.starts_with(['“', '‘']) && value.ends_with(['”', '’'])
                {
                    return Err((offset, "these quotes are curly: use straight ones".to_owned()));
                }
                let kind = if is_plain { Kind::Plain } else { Kind::Quoted };
                size = Size { values: size.values + 1, bytes: size.bytes + value.len() };
                may_merge |= value == "<<";
                let index = document.push_scalar(kind, offset, value)?;
                Some(Unfinished { index, anchor: anchor_id, size_before })
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                let is_list = matches!(event, Event::SequenceStart { .. });
                let kind = if is_list { Kind::List } else { Kind::Map };
                let index = document.open(kind, offset, unfinished.len())?;
                unfinished.push(Unfinished { index, anchor: anchor_id, size_before });
                size.values += 1;
                None
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(collection) = unfinished.pop() else { continue };
                document.close(collection.index);
                if may_merge && matches!(event, Event::MappingEnd { .. }) {
                    for original in inherited(document.node(collection.index)) {
                        document.push_alias(offset, original)?;
                    }
                    document.close(collection.index);
                }
                Some(collection)
            }
            Event::Alias { anchor_id, .. } => {
                let Some(Some((index, more))) = anchors.get(anchor_id) else {
                    return Err((offset, "an alias cannot stand inside its own anchor".to_owned()));
                };
                document.push_alias(offset, *index)?;
                size = Size { values: size.values + more.values, bytes: size.bytes + more.bytes };
                if size.values > MAX_VALUES || size.bytes > MAX_FILE_BYTES {
                    let message = format!(
                        "with its aliases written out, the file is over {MAX_VALUES} values or {} MiB",
                        MAX_FILE_BYTES >> 20
                    );
                    return Err((offset, message));
                }
                None
            }
            _ => None,
        };
        if let Some(Unfinished { index, anchor: anchor @ 1.., size_before }) = finished {
            let values = size.values - size_before.values;
            anchors.resize(anchors.len().max(anchor + 1), None);
            if let Some(known) = anchors.get_mut(anchor) {
                *known = Some((index, Size { values, bytes: size.bytes - size_before.bytes }));
            }
        }
    }
    Ok(())
}

/// The names and values that a mapping merges by `<<`. Its own win, and then the first merged.
fn inherited(mapping: Node) -> Vec<usize> {
    let (mut inherited, mut taken) = (Vec::new(), BTreeSet::new());
    let (mut children, mut last) = (mapping.children(), mapping);
    while let Some((name, value)) = children.next().zip(children.next()) {
        if !name.merges(value) {
            continue;
        }
        for other in value.items() {
            taken.extend(last.fields().map(|(name, _)| name.text()));
            for (name, value) in other.fields().filter(|(name, _)| !taken.contains(&name.text())) {
                inherited.extend([name.index, value.index]);
            }
            last = other;
        }
    }
    inherited
}

/// Adds the fix to the slips that rule files invite.
fn explain(error: &ScanError, source: &str) -> Fault {
    let offset = error.marker().byte_offset().unwrap_or_default();
    let is_star = source.as_bytes().get(offset) == Some(&b'*');
    // The parser often notices a slip a line or two after it.
    let (before, after) = source.split_at_checked(offset).unwrap_or((source, ""));
    let is_near = |test: fn(&str) -> bool| {
        before.lines().rev().take(3).chain(after.lines().take(1)).map(str::trim_ascii).any(test)
    };
    let fix = match error.kind() {
        _ if is_near(|line| line.starts_with("```")) => "remove the Markdown fence, ```",
        _ if is_near(|line| line.starts_with("//")) => "start a comment with `#`",
        _ if is_near(|line| line.contains('\u{a0}')) => "replace no-break spaces with plain ones",
        _ if is_star => "put a value that starts with `*` in quotes",
        ErrorKind::MappingValueNotAllowed | ErrorKind::InvalidColonPlacement => {
            "check the indentation, and put a value that holds `: ` in quotes"
        }
        ErrorKind::TabNotAllowed
        | ErrorKind::TabInBlockIndentation
        | ErrorKind::TabInIndentation
        | ErrorKind::TabInPlainScalar => "indent with spaces",
        ErrorKind::UnknownQuotedScalarEscape => "put a value with backslashes in single quotes",
        _ => "check the indentation, commas, brackets and quotes here and just above",
    };
    let language = if source.trim_start().starts_with('{') { "JSON or YAML" } else { "YAML" };
    (offset, format!("this is not valid {language} ({}): {fix}", error.info()))
}
