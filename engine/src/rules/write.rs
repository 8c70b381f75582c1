//! Writes rules as a person would: short lists and overrides on one line.

use penstock_protocol::document::{Document, Kind, Node};
use serde::{Serialize, Serializer};
use serde_saphyr::{FlowMap, FlowSeq};

/// The most text, in bytes, that is gathered on one line.
const LINE: usize = 60;

/// A rule file, a filter configuration or any part of one, as YAML that reads back the same.
pub fn to_yaml<T: Serialize + ?Sized>(value: &T) -> String {
    let json = serde_json::to_string(value).unwrap_or_default();
    // JSON is YAML too, only less pleasant.
    write(&json, false).unwrap_or(json)
}

pub(super) fn on_one_line(json: &str) -> String {
    write(json, true).as_deref().unwrap_or(json).trim_end().to_owned()
}

fn write(json: &str, is_inline: bool) -> Option<String> {
    let document = Document::of_any_size(json).ok()?;
    let node = document.root()?;
    let options = serde_saphyr::ser_options! {
        compact_list_indent: false,
        prefer_block_scalars: false,
    };
    serde_saphyr::to_string_with_options(&Styled { node, is_inline }, options).ok()
}

struct Styled<'a> {
    node: Node<'a>,
    is_inline: bool,
}

impl Serialize for Styled<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.node.kind() {
            Kind::List if self.is_inline => FlowSeq(Contents(self.node)).serialize(serializer),
            Kind::Map if self.is_inline => FlowMap(Contents(self.node)).serialize(serializer),
            _ => Contents(self.node).serialize(serializer),
        }
    }
}

struct Contents<'a>(Node<'a>);

impl Serialize for Contents<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let styled = |node| Styled { node, is_inline: fits_on_a_line(node) };
        let text = self.0.text().unwrap_or_default();
        match self.0.kind() {
            Kind::List => serializer.collect_seq(self.0.items().map(styled)),
            Kind::Map => serializer.collect_map(
                (self.0.fields())
                    .map(|(name, value)| (name.text().unwrap_or_default(), styled(value))),
            ),
            Kind::Plain => match (text.parse(), text.parse(), text.parse()) {
                (Ok(truth), _, _) => serializer.serialize_bool(truth),
                (_, Ok(whole), _) => serializer.serialize_u64(whole),
                (_, _, Ok(number)) => serializer.serialize_f64(number),
                _ => serializer.serialize_str(text),
            },
            Kind::Null => serializer.serialize_none(),
            Kind::Quoted | Kind::Merge => serializer.serialize_str(text),
        }
    }
}

fn fits_on_a_line(node: Node) -> bool {
    fn room_after(node: Node, room: usize) -> Option<usize> {
        match node.kind() {
            Kind::List => node.items().try_fold(room, |room, item| room_after(item, room)),
            Kind::Map => node.fields().try_fold(room, |room, (name, value)| {
                // A rule always gets a block of its own.
                let name = name.text().filter(|name| *name != "name")?;
                room_after(value, room.checked_sub(name.len() + 2)?)
            }),
            _ => room.checked_sub(node.text()?.len() + 2),
        }
    }
    room_after(node, LINE).is_some()
}
