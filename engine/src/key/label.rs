//! What may be shown of a key.

use std::net::IpAddr;

use super::{ADDRESS, HEADER, Key, MISSING};
use crate::varint;

/// A shorter secret shows nothing: its last four characters would give away too much of it.
const SHORTEST_HINTED: usize = 12;
const LONGEST_LABEL: usize = 128;

impl Key {
    /// Unless `in_full`, a value that may be secret shows only its last four characters.
    pub fn label(&self, in_full: bool) -> String {
        if self.0.is_empty() {
            return "(all requests)".to_owned();
        }
        let labels = self.parts().map(|(kind, value)| match kind {
            MISSING => "(none)".to_owned(),
            ADDRESS => address_label(value).unwrap_or_default(),
            HEADER.. if !in_full => hint(&String::from_utf8_lossy(value)),
            _ => printable(String::from_utf8_lossy(value).chars()),
        });
        labels.collect::<Vec<_>>().join(" · ")
    }

    fn parts(&self) -> impl Iterator<Item = (u8, &[u8])> {
        let mut rest = self.0.as_slice();
        std::iter::from_fn(move || {
            let kind = *rest.split_off_first()?;
            let length = usize::try_from(varint::take(&mut rest)?).ok()?;
            Some((kind, rest.split_off(..length)?))
        })
    }
}

fn address_label(bytes: &[u8]) -> Option<String> {
    Some(match bytes.split_first_chunk::<16>() {
        Some((octets, [128])) => IpAddr::from(*octets).to_string(),
        Some((octets, prefix)) => format!("{}/{}", IpAddr::from(*octets), prefix.first()?),
        None => IpAddr::from(*bytes.first_chunk::<4>()?).to_string(),
    })
}

fn hint(secret: &str) -> String {
    let length = secret.chars().count();
    let shown = if length < SHORTEST_HINTED { 0 } else { 4 };
    printable(std::iter::once('…').chain(secret.chars().skip(length - shown)))
}

fn printable(mut text: impl Iterator<Item = char>) -> String {
    let shown = text.by_ref().take(LONGEST_LABEL);
    let mut label: String = shown.map(|c| if c.is_control() { '\u{fffd}' } else { c }).collect();
    label.extend(text.next().map(|_| '…'));
    label
}
