//! Readers for the fields that have a normal form, or that would change meaning if left empty.

use std::{collections::BTreeMap, fmt, marker::PhantomData, net::IpAddr, str::FromStr};

use ipnet::{IpNet, Ipv4Net};
use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, SeqAccess, Visitor},
};

use super::{
    BadValue, ValuePattern, quoted,
    text::{read_as_text, refuse},
};

const EMPTY: &str = "is empty, which would stand for all: add an entry, or remove the field";

type Patterns = BTreeMap<String, Vec<ValuePattern>>;

/// Reads an address or a range. An address is a range of one, and mapped IPv4 is IPv4.
pub fn parse_network(text: &str) -> Result<IpNet, BadValue> {
    let text = text.trim();
    let network = match text.split_once('/') {
        None => text.parse::<IpAddr>().ok().map(IpNet::from),
        Some((address, prefix)) => (address.trim_end().parse().ok())
            .zip(prefix.trim_start().parse().ok())
            .and_then(|(address, prefix)| IpNet::new(address, prefix).ok()),
    };
    let Some(network) = network else {
        refuse!(text, "is not an address or a range: write it like `192.0.2.1` or `10.0.0.0/8`");
    };
    let mapped = match network {
        IpNet::V6(range) => range.addr().to_ipv4_mapped().zip(range.prefix_len().checked_sub(96)),
        IpNet::V4(_) => None,
    };
    let mapped = mapped.and_then(|(address, prefix)| Ipv4Net::new(address, prefix).ok());
    Ok(mapped.map_or(network, IpNet::V4).trunc())
}

pub(super) fn or_empty<'de, D: Deserializer<'de>>(reader: D) -> Result<String, D::Error> {
    Ok(Option::deserialize(reader)?.unwrap_or_default())
}

/// A list with no room to spare. serde's own doubles as it grows, which at 100,000 overrides
/// touches three times the memory.
pub(super) fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    reader: D,
) -> Result<Vec<T>, D::Error> {
    reader.deserialize_seq(List(PhantomData))
}

pub(super) fn entries<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    reader: D,
) -> Result<Vec<T>, D::Error> {
    let entries = list(reader)?;
    if entries.is_empty() {
        return Err(D::Error::custom(format_args!("the list {EMPTY}")));
    }
    Ok(entries)
}

pub(super) fn hosts<'de, D: Deserializer<'de>>(reader: D) -> Result<Vec<String>, D::Error> {
    let normal = |host: &String| host.trim().trim_end_matches('.').to_ascii_lowercase();
    Ok(entries(reader)?.iter().map(normal).collect())
}

pub(super) fn methods<'de, D: Deserializer<'de>>(reader: D) -> Result<Vec<String>, D::Error> {
    Ok(entries(reader)?.iter().map(|method: &String| method.trim().to_ascii_uppercase()).collect())
}

pub(super) fn networks<'de, D: Deserializer<'de>>(reader: D) -> Result<Vec<IpNet>, D::Error> {
    Ok(entries(reader)?.into_iter().map(|Network(network)| network).collect())
}

pub(super) fn headers<'de, D: Deserializer<'de>>(
    reader: D,
) -> Result<BTreeMap<String, String>, D::Error> {
    reader.deserialize_map(ByName { lower_case: true, values: PhantomData })
}

pub(super) fn header_patterns<'de, D: Deserializer<'de>>(reader: D) -> Result<Patterns, D::Error> {
    some_patterns(reader, true)
}

pub(super) fn patterns<'de, D: Deserializer<'de>>(reader: D) -> Result<Patterns, D::Error> {
    some_patterns(reader, false)
}

fn some_patterns<'de, D: Deserializer<'de>>(
    reader: D,
    lower_case: bool,
) -> Result<Patterns, D::Error> {
    let patterns = reader.deserialize_map(ByName { lower_case, values: PhantomData })?;
    if patterns.is_empty() {
        return Err(D::Error::custom(format_args!("the mapping {EMPTY}")));
    }
    Ok(patterns)
}

struct Network(IpNet);

impl FromStr for Network {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        parse_network(text).map(Self)
    }
}

read_as_text!(Network, "an address or a range, such as `10.0.0.0/8`");

struct List<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for List<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Vec<T>, A::Error> {
        let mut items = Vec::with_capacity(list.size_hint().unwrap_or(1));
        while let Some(item) = list.next_element()? {
            items.push(item);
        }
        items.shrink_to_fit();
        Ok(items)
    }
}

/// A mapping in which no name stands twice.
struct ByName<T> {
    lower_case: bool,
    values: PhantomData<T>,
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for ByName<T> {
    type Value = BTreeMap<String, T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("names with their values, such as `{x-plan: free}`")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut values = BTreeMap::new();
        while let Some(mut name) = map.next_key::<String>()? {
            if self.lower_case {
                name = name.trim().to_ascii_lowercase();
            }
            if values.contains_key(&name) {
                let name = quoted(&name);
                return Err(A::Error::custom(format_args!("{name} stands twice: keep one")));
            }
            values.insert(name, map.next_value()?);
        }
        Ok(values)
    }
}
