//! What may be shown of a key.

use std::net::IpAddr;

use super::{ADDRESS, HEADER, Key, MISSING};
use crate::varint;

/// A shorter secret shows nothing: its last four characters would give away too much of it.
const SHORTEST_HINTED: usize = 12;
const LONGEST_LABEL: usize = 128;

const EVERYONE: &str = "(all requests)";
const NONE: &str = "(none)";
const SEPARATOR: &str = " · ";

/// Goes before and after a secret. No value holds it, since it is a control character.
const SECRET: char = '\u{1f}';

impl Key {
    /// Unless `in_full`, a value that may be secret shows only its last four characters.
    pub fn label(&self, in_full: bool) -> String {
        shown_label(&self.reported_label(in_full), in_full)
    }

    /// The same with secrets marked, so that they can be hidden if the rule stops showing them.
    pub fn reported_label(&self, in_full: bool) -> String {
        if self.0.is_empty() {
            return EVERYONE.to_owned();
        }
        let labels = self.parts().map(|(kind, value)| {
            let text = String::from_utf8_lossy(value);
            match kind {
                MISSING => NONE.to_owned(),
                ADDRESS => address_label(value).unwrap_or_default(),
                HEADER.. if in_full => format!("{SECRET}{}{SECRET}", printable(text.chars())),
                HEADER.. => hint(&text),
                _ => printable(text.chars()),
            }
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

/// A reported label as people see it.
pub fn shown_label(reported: &str, in_full: bool) -> String {
    let pieces = reported.split(SECRET).zip([false, !in_full].into_iter().cycle());
    pieces.map(|(text, is_hidden)| if is_hidden { hint(text) } else { text.to_owned() }).collect()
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
    fn a_label_reported_in_full_can_be_shown_either_way() {
        let parts = ["ip", "method", "header:k", "path"].map(|part| part.parse().unwrap());
        let values = ["2001:db8::1", "GET", "sk\u{1f} · 01234abcd", "/a"].map(str::to_owned);
        let key = Key::typed(&parts, &Settings::default(), &values).unwrap();
        let hidden = "2001:db8::/64 · GET · …abcd · …";
        let whole = "2001:db8::/64 · GET · sk\u{fffd} · 01234abcd · /a";
        let reported = key.reported_label(true);
        assert_eq!([false, true].map(|full| shown_label(&reported, full)), [hidden, whole]);
        assert_eq!([false, true].map(|full| key.label(full)), [hidden, whole]);
        assert_eq!(key.reported_label(false), hidden);

        let cut_short = reported.split_once("cd").unwrap().0;
        assert_eq!(shown_label(cut_short, false), "2001:db8::/64 · GET · …34ab");
    }
}
