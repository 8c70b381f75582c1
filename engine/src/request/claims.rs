//! JWT claims, as Envoy's jwt_authn filter leaves them in dynamic metadata once it has verified a
//! token. The token itself is never decoded here.
//!
//! Envoy's property for a single claim has no type, so eight letters and a number look alike. The
//! metadata as a whole comes as protobuf, which has types, and is walked here without copying.

use std::borrow::Cow;

use super::Values;
use crate::varint;

const JWT_AUTHN: &[u8] = b"envoy.filters.http.jwt_authn";

/// The field that holds the entries of a `Metadata`, a `Struct` or a `ListValue`.
const ENTRIES: u64 = 1;
// The fields of a `google.protobuf.Value`.
const NUMBER: u64 = 2;
const STRING: u64 = 3;
const BOOL: u64 = 4;
const STRUCT: u64 = 5;
const LIST: u64 = 6;

/// A claim's values, from a serialized `envoy.config.core.v3.Metadata`. Every provider's payload is
/// searched, because Istio and Envoy Gateway each name theirs in their own way.
pub fn verified_claim<'a>(metadata: &'a [u8], name: &str) -> Values<'a> {
    let mut values = Values::new();
    for (_, providers) in entries(metadata).filter(|(filter, _)| *filter == JWT_AUTHN) {
        for (_, payload) in entries(providers) {
            find(payload, name.as_bytes(), &mut values);
        }
    }
    values
}

/// A dot may be part of a name, as in `https://example.com/plan`, or lead into an object.
fn find<'a>(object: &'a [u8], name: &[u8], values: &mut Values<'a>) {
    for (own, value) in field(object, STRUCT).into_iter().flat_map(entries) {
        match name.strip_prefix(own) {
            Some([]) => match field(value, LIST) {
                Some(list) => values.extend(fields(list).filter_map(|(_, item)| scalar(item))),
                None => values.extend(scalar(value)),
            },
            Some([b'.', inner @ ..]) => find(value, inner, values),
            _ => {}
        }
    }
}

fn scalar(value: &[u8]) -> Option<Cow<'_, [u8]>> {
    match fields(value).next()? {
        (STRING, text) => Some(text.into()),
        (NUMBER, bits) => {
            Some(f64::from_le_bytes(bits.try_into().ok()?).to_string().into_bytes().into())
        }
        (BOOL, [0]) => Some(b"false".into()),
        (BOOL, _) => Some(b"true".into()),
        _ => None,
    }
}

fn entries(map: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    fields(map)
        .filter(|(number, _)| *number == ENTRIES)
        .filter_map(|(_, entry)| Some((field(entry, 1)?, field(entry, 2)?)))
}

fn field(message: &[u8], number: u64) -> Option<&[u8]> {
    fields(message).find(|(own, _)| *own == number).map(|(_, bytes)| bytes)
}

fn fields(mut message: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    std::iter::from_fn(move || {
        let head = varint::take(&mut message)?;
        let length = match head & 7 {
            0 => message.iter().position(|byte| *byte < 0x80)? + 1,
            1 => 8,
            2 => varint::take(&mut message)?.try_into().ok()?,
            5 => 4,
            _ => return None,
        };
        let bytes;
        (bytes, message) = message.split_at_checked(length)?;
        Some((head >> 3, bytes))
    })
}
