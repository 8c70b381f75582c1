//! Finds the few conditions, among thousands, that a request may meet.
//!
//! Each condition is filed under the entries of its least crowded field. An entry has a shape, such
//! as "the first and third path segments" or "a /24", and a request is looked up once per shape.
//! The cost follows the number of distinct shapes, not the number of conditions.

use std::{
    borrow::Cow,
    collections::HashSet,
    hash::{BuildHasher, Hasher},
    net::IpAddr,
};

use foldhash::fast::FixedState;
use ipnet::IpNet;

use super::{Condition, Field, Test};
use crate::{
    Map,
    request::{Path, Request},
};

/// Testing this few conditions is quicker than looking them up.
const FEW: usize = 3;
/// A longer list is left to its condition's own binary search, where that is the only way in.
const LONGEST_FILED_LIST: usize = 64;

#[derive(Debug, Default)]
pub struct Index {
    /// The first conditions, up to one more than [`FEW`].
    first: Vec<u32>,
    shapes: HashSet<Shape, FixedState>,
    /// A token is a hash, so a collision only adds a candidate.
    chains: Map<u64, Chain>,
    /// A condition's number, and the place here of the one filed before it under the same token.
    links: Vec<(u32, u32)>,
    unfiled: Vec<u32>,
}

/// The conditions filed under one token.
#[derive(Clone, Copy, Debug, Default)]
struct Chain {
    length: u32,
    newest: u32,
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
    /// `number` is what to report the condition by. It must be higher than those before.
    pub fn add(&mut self, number: u32, condition: &Condition) {
        if self.first.len() <= FEW {
            self.first.push(number);
        }
        let crowd = |(test, entries): &(&Test, Entries)| {
            let longest = entries.iter().map(|(_, token)| self.chain(*token).length).max();
            // Most requests share their method, however few conditions do.
            (matches!(test, Test::Methods(_)), longest)
        };
        let ways_in = condition.0.iter().map(|test| (test, entries(test)));
        let short =
            ways_in.filter(|(_, entries)| (1..=LONGEST_FILED_LIST).contains(&entries.len()));
        let Some((_, entries)) = short.min_by_key(crowd) else { return self.unfiled.push(number) };
        for (shape, token) in entries {
            self.shapes.insert(shape);
            let chain = self.chains.entry(token).or_default();
            self.links.push((number, chain.newest));
            *chain = Chain { length: chain.length + 1, newest: self.links.len() as u32 - 1 };
        }
    }

    pub fn is_empty(&self) -> bool {
        self.first.is_empty()
    }

    /// In rising order. It includes every condition that the request meets.
    #[inline]
    pub fn candidates(&self, request: &Request) -> Cow<'_, [u32]> {
        if self.first.len() <= FEW {
            self.first.as_slice().into()
        } else {
            self.look_up(request).into()
        }
    }

    fn chain(&self, token: u64) -> Chain {
        self.chains.get(&token).copied().unwrap_or_default()
    }

    fn look_up(&self, request: &Request) -> Vec<u32> {
        let mut found = Vec::with_capacity(self.unfiled.len() + 8);
        found.extend(&self.unfiled);
        for shape in &self.shapes {
            shape.tokens(request, &mut |token| {
                let Chain { length, newest } = self.chain(token);
                let link = |place: u32| self.links.get(place as usize);
                let links = std::iter::successors(link(newest), |(_, before)| link(*before));
                found.extend(links.take(length as usize).map(|(number, _)| *number));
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
                    values.sort_unstable();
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
                let depth = leading.bit_width() as usize;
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

/// What a test would be filed under. Empty: it cannot be.
fn entries(test: &Test) -> Entries {
    let all = |texts: &mut dyn Iterator<Item = &[u8]>, shape: &dyn Fn(&[u8]) -> Shape| {
        texts.take(LONGEST_FILED_LIST + 1).map(|text| shape(text).entry(text)).collect()
    };
    match test {
        Test::Methods(methods) => all(&mut methods.iter(), &|_| Shape::Method),
        Test::Paths(paths) => all(&mut paths.patterns(), &path_shape),
        Test::Hosts { names, wild } => all(&mut names.iter().chain(wild.iter()), &host_shape),
        Test::Value(test) if test.any || test.regexes.is_some() => Vec::new(),
        Test::Value(test) => all(&mut test.exact.iter(), &|_| Shape::Value(test.field.clone())),
        Test::Addresses(ranges) => {
            ranges.0.iter().take(LONGEST_FILED_LIST + 1).map(network_entry).collect()
        }
        Test::Routes(routes) => all(&mut routes.iter(), &|_| Shape::Route),
    }
}

fn path_shape(pattern: &[u8]) -> Shape {
    let fixed = Path::segments(pattern).take_while(|segment| *segment != b"**");
    let literals =
        fixed.take(u16::BITS as usize).enumerate().filter(|(_, segment)| *segment != b"*");
    let leading = literals.fold(0, |bits, (place, _)| bits | 1 << place);
    let last = Path::segments(pattern).any(|segment| segment == b"**") && !pattern.ends_with(b"*");
    Shape::Path { leading, last }
}

fn host_shape(pattern: &[u8]) -> Shape {
    Shape::Host(labels_of(pattern).take_while(|label| !label.starts_with(b"*")).count())
}

fn network_entry(network: &IpNet) -> (Shape, u64) {
    let shape = Shape::Network { is_v6: network.addr().is_ipv6(), prefix: network.prefix_len() };
    let token = shape.address_token(network.addr());
    (shape, token)
}

fn labels_of(host: &[u8]) -> impl Iterator<Item = &[u8]> {
    host.rsplit(|byte| *byte == b'.')
}
