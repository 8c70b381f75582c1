//! Finds the few conditions, among thousands, that a request may meet.
//!
//! Each condition is filed under the entries of its most telling field. An entry has a shape, such
//! as "the first and third path segments" or "a /24", and a request is looked up once per shape.
//! The cost follows the number of distinct shapes, not the number of conditions.

use std::{
    borrow::Cow,
    collections::HashMap,
    hash::{BuildHasher, Hasher},
    net::IpAddr,
};

use foldhash::fast::FixedState;
use ipnet::IpNet;
use penstock_protocol::rules::Match;

use super::{Field, exact_value, fields, paths};
use crate::compact;
use crate::request::{Path, Request, normal_host};

/// Testing this few conditions is quicker than looking them up.
const FEW: usize = 3;
/// A longer list is left to its condition's own binary search, where that is the only way in.
const LONGEST_FILED_LIST: usize = 64;

#[derive(Debug, Default)]
pub struct Index {
    shapes: Vec<Shape>,
    /// Sorted. A token is a hash, so a collision only adds a candidate.
    filed: Vec<(u64, u32)>,
    /// Where each token's run in `filed` starts.
    starts: HashMap<u64, u32, FixedState>,
    unfiled: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Shape {
    /// The leading segments whose bits are set, and maybe the last one.
    Path {
        leading: u16,
        last: bool,
    },
    /// That many labels from the end of the host.
    Host(usize),
    Network {
        is_v6: bool,
        prefix: u8,
    },
    Value(Field),
    Route,
    Method,
}

type Entries = Vec<(Shape, u64)>;

impl Index {
    /// Each condition comes with the number by which to report it.
    #[cold]
    pub fn new<'a>(conditions: impl Iterator<Item = (u32, &'a Match)> + Clone) -> Self {
        let mut index = Self::default();
        if conditions.clone().nth(FEW).is_none() {
            index.unfiled.extend(conditions.map(|(number, _)| number));
            return index;
        }
        let mut sharing = HashMap::<u64, u32, FixedState>::default();
        for (_, token) in conditions.clone().flat_map(|(_, spec)| ways_in(spec)).flatten() {
            *sharing.entry(token).or_default() += 1;
        }
        let crowd = |entries: &Entries| entries.iter().map(|(_, token)| sharing.get(token)).max();
        let mut shapes = HashMap::<Shape, (), FixedState>::default();
        for (number, spec) in conditions {
            let Some(entries) = ways_in(spec).min_by_key(crowd) else {
                index.unfiled.push(number);
                continue;
            };
            for (shape, token) in entries {
                shapes.insert(shape, ());
                index.filed.push((token, number));
            }
        }
        index.shapes.extend(shapes.into_keys());
        compact::sort_by(&mut index.filed, Ord::cmp);
        for (place, (token, _)) in index.filed.iter().enumerate() {
            index.starts.entry(*token).or_insert(place as u32);
        }
        index
    }

    /// In rising order. It includes every condition that the request meets.
    #[inline]
    pub fn candidates(&self, request: &Request) -> Cow<'_, [u32]> {
        if self.shapes.is_empty() {
            self.unfiled.as_slice().into()
        } else {
            self.look_up(request).into()
        }
    }

    fn look_up(&self, request: &Request) -> Vec<u32> {
        let mut found = Vec::with_capacity(self.unfiled.len() + 8);
        found.extend(&self.unfiled);
        for shape in &self.shapes {
            shape.tokens(request, &mut |token| {
                let start = self.starts.get(&token).map_or(usize::MAX, |start| *start as usize);
                let run = self.filed.get(start..).unwrap_or_default().iter();
                found.extend(run.take_while(|(own, _)| *own == token).map(|(_, number)| *number));
            });
        }
        if found.len() > self.unfiled.len().max(1) {
            found.sort_unstable();
            found.dedup();
        }
        found
    }
}

impl Shape {
    fn tokens(&self, request: &Request, look_up: &mut dyn FnMut(u64)) {
        match self {
            Self::Path { .. } => {
                request.path().readings().for_each(|path| look_up(self.token(path)))
            }
            Self::Host(_) => look_up(self.token(request.host())),
            Self::Network { .. } => {
                request.address().into_iter().for_each(|ip| look_up(self.address_token(ip)))
            }
            Self::Value(field) => {
                // A value sent a thousand times must not list its conditions a thousand times.
                let mut values = field.values(request);
                if values.len() > 1 {
                    compact::sort_by(&mut values, Ord::cmp);
                }
                values.dedup();
                values.iter().for_each(|value| look_up(self.token(value)));
            }
            Self::Route => look_up(self.token(request.route())),
            Self::Method => look_up(self.token(request.method())),
        }
    }

    fn token(&self, text: &[u8]) -> u64 {
        let mut hasher = FixedState::default().build_hasher();
        std::hash::Hash::hash(self, &mut hasher);
        match *self {
            Self::Path { leading, last } => {
                let depth = (u16::BITS - leading.leading_zeros()) as usize;
                for (place, segment) in Path::segments(text).take(depth).enumerate() {
                    if leading >> place & 1 == 1 {
                        hasher.write(segment);
                    }
                }
                if last {
                    hasher.write(Path::segments(text).next_back().unwrap_or_default());
                }
            }
            Self::Host(labels) => {
                labels_of(text).take(labels).for_each(|label| hasher.write(label))
            }
            _ => hasher.write(text),
        }
        hasher.finish()
    }

    fn address_token(&self, address: IpAddr) -> u64 {
        let Self::Network { prefix, .. } = *self else { return 0 };
        let network = IpNet::new(address, prefix).map(|network| network.network());
        FixedState::default().hash_one((self, network.ok()))
    }

    fn entry(self, text: &[u8]) -> (Self, u64) {
        let token = self.token(text);
        (self, token)
    }
}

/// Each field under which a condition could be filed, the cheapest to look up first.
#[cold]
fn ways_in(spec: &Match) -> impl Iterator<Item = Entries> {
    let texts = |shape: Shape, texts: &[String]| -> Entries {
        texts.iter().map(|text| shape.clone().entry(text.as_bytes())).collect()
    };
    let values = fields(spec).filter_map(|(field, patterns)| {
        let entry = |value| Shape::Value(field.clone()).entry(value);
        patterns.iter().map(|pattern| exact_value(pattern).map(entry)).collect()
    });
    let networks = spec.ips.iter().take(LONGEST_FILED_LIST + 1).map(network_entry).collect();
    [
        spec.paths.iter().map(|path| path_entry(path)).collect(),
        spec.hosts.iter().map(|host| host_entry(host)).collect(),
    ]
    .into_iter()
    .chain(values)
    .chain([networks, texts(Shape::Route, &spec.routes), texts(Shape::Method, &spec.methods)])
    .filter(|entries: &Entries| (1..=LONGEST_FILED_LIST).contains(&entries.len()))
}

fn path_entry(pattern: &str) -> (Shape, u64) {
    let pattern = paths::normal(pattern);
    let fixed = Path::segments(&pattern).take_while(|segment| *segment != b"**");
    let literals =
        fixed.take(u16::BITS as usize).enumerate().filter(|(_, segment)| *segment != b"*");
    let leading = literals.fold(0, |bits, (place, _)| bits | 1 << place);
    let last = Path::segments(&pattern).any(|segment| segment == b"**") && !pattern.ends_with(b"*");
    Shape::Path { leading, last }.entry(&pattern)
}

fn host_entry(pattern: &str) -> (Shape, u64) {
    let host = normal_host(pattern.into());
    Shape::Host(labels_of(&host).take_while(|label| !label.starts_with(b"*")).count()).entry(&host)
}

fn network_entry(network: &IpNet) -> (Shape, u64) {
    let shape = Shape::Network { is_v6: network.addr().is_ipv6(), prefix: network.prefix_len() };
    let token = shape.address_token(network.addr());
    (shape, token)
}

fn labels_of(host: &[u8]) -> impl Iterator<Item = &[u8]> {
    host.rsplit(|byte| *byte == b'.')
}
