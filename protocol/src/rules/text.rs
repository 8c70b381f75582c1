//! What the values that are written as text have in common.

use std::{fmt, marker::PhantomData, str::FromStr};

use serde::de::{self, MapAccess, Visitor};

/// Why a value cannot be read, and how to write it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadValue(pub(crate) String);

/// Returns a [`BadValue`] that starts with the offending text.
macro_rules! refuse {
    ($text:expr, $($why:tt)*) => {
        return Err($crate::rules::BadValue(format!(
            "{} {}",
            $crate::rules::quoted($text),
            format_args!($($why)*)
        )))
    };
}

/// Writes a type with `Display`.
macro_rules! write_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
    };
}

/// Reads a type with `FromStr`.
macro_rules! read_as_text {
    ($type:ty, $expecting:literal) => {
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
                reader.deserialize_any($crate::rules::text::Parse::expecting($expecting))
            }
        }
    };
}

pub(super) use {read_as_text, refuse, write_as_text};

/// A user's text for a message: in backticks, on one line, and cut short if it is long.
pub fn quoted(text: &str) -> String {
    const SHOWN: usize = 60;
    let mut shown = String::from("`");
    for (index, character) in text.chars().enumerate() {
        match character {
            _ if index == SHOWN => {
                shown.push('…');
                break;
            }
            _ if is_invisible(character) => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    shown + "`"
}

/// Controls, and the look-alikes of a space or of nothing that come with text pasted from a page.
pub fn is_invisible(character: char) -> bool {
    character.is_control()
        || (character.is_whitespace() && character != ' ')
        || matches!(character, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}')
}

/// The candidate that `typed` is most likely a slip for.
pub fn closest<'a>(typed: &str, candidates: &[&'a str]) -> Option<&'a str> {
    let typed = typed.chars().take(64).collect::<String>().to_ascii_lowercase();
    let allowed = (typed.len() / 3).clamp(1, 3);
    let by_spelling = candidates
        .iter()
        .map(|candidate| (strsim::osa_distance(&typed, candidate), *candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate);
    let overlaps = |candidate: &&str| typed.contains(candidate) || candidate.contains(&typed);
    by_spelling.or_else(|| candidates.iter().copied().find(overlaps).filter(|_| typed.len() > 2))
}

/// Reads a whole number as people type it: `1000`, `1_000`, `1,000`, `1.5k`, `2M`.
pub fn parse_count(text: &str) -> Result<u64, BadValue> {
    let Some((number, suffix)) = Decimal::split(text.trim()) else {
        refuse!(text, "is not a whole number: write digits, such as `100`");
    };
    let scale = match suffix.trim_start() {
        "" if number.may_be_thousands() => {
            refuse!(text, "is ambiguous: write the number without a dot")
        }
        "" => 1,
        "k" | "K" => 1_000,
        "M" => 1_000_000,
        // Istio and Envoy Gateway pass numbers on as doubles, such as `1e+06`.
        other => match other.strip_prefix(['e', 'E']).and_then(|power| power.parse().ok()) {
            Some(power @ 0..20) => 10_u64.pow(power),
            _ => refuse!(text, "is not a whole number: write digits, with `k` or `M` if you like"),
        },
    };
    let Some(count) = number.times(scale) else { refuse!(text, "is not a whole number") };
    let Ok(count) = u64::try_from(count) else { refuse!(text, "is too large") };
    Ok(count)
}

/// A number with a decimal point, kept exact.
#[derive(Clone, Copy)]
pub(super) struct Decimal {
    pub digits: u128,
    /// 10 to the power of the number of decimal places.
    pub divisor: u128,
}

impl Decimal {
    /// Takes the number from the start of `text`, and returns the rest with it.
    pub fn split(text: &str) -> Option<(Self, &str)> {
        let end = text.find(|c| !matches!(c, '0'..='9' | '_' | ',' | '.')).unwrap_or(text.len());
        let (number, rest) = text.split_at_checked(end)?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if let Some((first, groups)) = whole.split_once(',') {
            let in_threes = groups.split(',').all(|group| group.len() == 3);
            if !in_threes || !(1..=3).contains(&first.len()) || first.starts_with('0') {
                return None;
            }
        }
        let mut digits = None;
        for digit in whole.chars().filter(char::is_ascii_digit).chain(fraction.chars()) {
            let shifted = digits.unwrap_or(0_u128).checked_mul(10)?;
            digits = Some(shifted.checked_add(digit.to_digit(10)?.into())?);
        }
        let divisor = 10_u128.checked_pow(fraction.len().try_into().ok()?)?;
        Some((Self { digits: digits?, divisor }, rest))
    }

    /// The product, if it is whole.
    pub fn times(self, scale: u64) -> Option<u128> {
        let Some(product) = self.digits.checked_mul(scale.into()) else { return Some(u128::MAX) };
        product.is_multiple_of(self.divisor).then_some(product / self.divisor)
    }

    /// `1.000` is one in London and a thousand in Berlin.
    pub fn may_be_thousands(self) -> bool {
        self.divisor == 1_000 && self.digits >= 1_000
    }
}

/// Hands any scalar to `FromStr`.
pub(super) struct Parse<T>(&'static str, PhantomData<T>);

impl<T> Parse<T> {
    pub fn expecting(what: &'static str) -> Self {
        Self(what, PhantomData)
    }
}

impl<'de, T: FromStr<Err = BadValue>> Visitor<'de> for Parse<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    /// YAML takes `header: x-api-key`, with its space, for a mapping of one pair.
    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<T, A::Error> {
        let pair = map.next_entry::<String, String>()?;
        match (pair, map.next_key::<String>()?) {
            (Some((kind, name)), None) => self.visit_str(&format!("{kind}:{name}")),
            _ => Err(de::Error::invalid_type(de::Unexpected::Map, &self)),
        }
    }
}
