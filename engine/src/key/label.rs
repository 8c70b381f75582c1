//! What may be shown of a key.

use std::net::IpAddr;

use penstock_protocol::rules::{KeyPart, parse_network};

use super::{ADDRESS, HEADER, Key, MISSING, type_of};
use crate::varint;

/// A shorter secret shows nothing: its last four characters would give away too much of it.
const SHORTEST_HINTED: usize = 12;
const LONGEST_LABEL: usize = 128;

const EVERYONE: &str = "(all requests)";
const NONE: &str = "(none)";
const SEPARATOR: &str = " · ";

impl Key {
    /// Unless `in_full`, a value that may be secret shows only its last four characters.
    pub fn label(&self, in_full: bool) -> String {
        if self.0.is_empty() {
            return EVERYONE.to_owned();
        }
        let labels = self.parts().map(|(kind, value)| match kind {
            MISSING => NONE.to_owned(),
            ADDRESS => address_label(value).unwrap_or_default(),
            HEADER.. if !in_full => hint(&String::from_utf8_lossy(value)),
            _ => printable(String::from_utf8_lossy(value).chars()),
        });
        labels.collect::<Vec<_>>().join(SEPARATOR)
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

/// Hides what may be secret in a label that was made in full. Any other label stays as it is.
pub fn masked(label: &str, parts: &[KeyPart]) -> String {
    // Otherwise it is of an earlier key, or a value holds the separator.
    let fits = label.split(SEPARATOR).count() == parts.len();
    let texts = label.split(SEPARATOR).enumerate().map(|(position, text)| {
        let is_public = match parts.get(position).filter(|_| fits).map(type_of) {
            Some(ADDRESS | HEADER..) | None => parse_network(text).is_ok(),
            Some(_) => true,
        };
        let is_hint = text.starts_with('…') && text.chars().count() <= 5;
        if is_public || is_hint || matches!(text, "" | EVERYONE | NONE) {
            text.to_owned()
        } else {
            hint(text)
        }
    });
    texts.collect::<Vec<_>>().join(SEPARATOR)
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

#[cfg(test)]
mod tests {
    use penstock_protocol::rules::Settings;

    use super::*;

    #[test]
    fn masking_a_full_label_gives_the_masked_one() {
        let parts = ["ip", "method", "header:k", "path"].map(|part| part.parse().unwrap());
        let values = ["2001:db8::1", "GET", "sk-0123456789abcd", "/a"].map(str::to_owned);
        let key = Key::typed(&parts, &Settings::default(), &values).unwrap();
        let expected = "2001:db8::/64 · GET · …abcd · …";
        assert_eq!(key.label(false), expected);
        assert_eq!([true, false].map(|full| masked(&key.label(full), &parts)), [expected; 2]);
        assert_eq!(masked(&key.label(true), &[]), "2001:db8::/64 · … · …abcd · …");
    }
}
