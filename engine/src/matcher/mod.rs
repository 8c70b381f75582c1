//! Whether a request meets a `match`.

mod index;
mod paths;

use std::net::IpAddr;

use ipnet::IpNet;
use penstock_protocol::rules::{Match, ValuePattern};
use regex_lite::Regex;

pub use self::index::Index;
use self::paths::Paths;
use crate::compact;
use crate::request::{Request, Values, normal_host};

/// How well a request fits. A rule takes a loose fit, so that no spelling escapes it. An exemption
/// takes only an exact one, so that no spelling earns it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    None,
    /// Through a path that had to be normalised, or through one of several values.
    Loose,
    Exact,
}

impl From<bool> for Fit {
    fn from(fits: bool) -> Self {
        if fits { Self::Exact } else { Self::None }
    }
}

/// A compiled `match`. Tests that need no further host call come first.
#[derive(Debug)]
pub struct Condition(Box<[Test]>);

#[derive(Debug)]
pub enum Test {
    Methods(Texts),
    Paths(Paths),
    Hosts { names: Texts, suffixes: Box<[Box<[u8]>]> },
    Value(Box<ValueTest>),
    Addresses(Ranges),
    Routes(Texts),
}

#[derive(Debug)]
pub struct ValueTest {
    pub field: Field,
    any: bool,
    exact: Texts,
    patterns: Vec<Regex>,
}

/// A named value of a request.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Field {
    Header(String),
    Query(String),
    Claim(String),
}

impl Condition {
    #[cold]
    pub fn new(spec: &Match) -> Self {
        let mut tests = Vec::new();
        if !spec.methods.is_empty() {
            tests.push(Test::Methods(Texts::of(&spec.methods)));
        }
        if !spec.paths.is_empty() {
            tests.push(Test::Paths(Paths::new(&spec.paths)));
        }
        if !spec.hosts.is_empty() {
            let hosts = || spec.hosts.iter().map(|host| normal_host(host.clone().into_bytes()));
            tests.push(Test::Hosts {
                names: hosts().filter(|host| !host.starts_with(b"*")).collect(),
                suffixes: hosts()
                    .filter_map(|host| Some(host.strip_prefix(b"*")?.into()))
                    .collect(),
            });
        }
        tests.extend(fields(spec).map(|(field, patterns)| ValueTest::compile(field, patterns)));
        if !spec.ips.is_empty() {
            tests.push(Test::Addresses(Ranges::new(&spec.ips)));
        }
        if !spec.routes.is_empty() {
            tests.push(Test::Routes(Texts::of(&spec.routes)));
        }
        Self(tests.into())
    }

    /// Whether the request fits at least loosely.
    pub fn holds(&self, request: &Request) -> bool {
        self.failed_test(request).is_none()
    }

    pub fn failed_test(&self, request: &Request) -> Option<&Test> {
        self.0.iter().find(|test| !test.holds(request))
    }

    pub fn fit(&self, request: &Request) -> Fit {
        if !self.holds(request) {
            Fit::None
        } else if self.0.iter().all(|test| test.is_exact(request)) {
            Fit::Exact
        } else {
            Fit::Loose
        }
    }
}

impl Test {
    fn holds(&self, request: &Request) -> bool {
        match self {
            Self::Methods(methods) => methods.contains(request.method()),
            Self::Paths(paths) => paths.match_loosely(request.path()),
            Self::Hosts { names, suffixes } => {
                let host = request.host();
                names.contains(host) || suffixes.iter().any(|suffix| host.ends_with(suffix))
            }
            Self::Value(test) => test.field.values(request).iter().any(|value| test.accepts(value)),
            Self::Addresses(ranges) => request.address().is_some_and(|ip| ranges.contains(ip)),
            Self::Routes(routes) => routes.contains(request.route()),
        }
    }

    /// For a test that holds.
    fn is_exact(&self, request: &Request) -> bool {
        match self {
            Self::Paths(paths) => paths.match_exactly(request.path()),
            // A claim's list is the issuer's doing, not the client's.
            Self::Value(test) if !matches!(test.field, Field::Claim(_)) => {
                test.field.values(request).iter().all(|value| test.accepts(value))
            }
            _ => true,
        }
    }
}

impl ValueTest {
    fn compile(field: Field, patterns: &[ValuePattern]) -> Test {
        let regex = |pattern: &ValuePattern| match pattern {
            ValuePattern::Regex(source) => crate::rules::whole_value_regex(source).ok(),
            _ => None,
        };
        Test::Value(Box::new(Self {
            field,
            any: patterns.contains(&ValuePattern::Any),
            exact: patterns.iter().filter_map(exact_value).map(<[u8]>::to_vec).collect(),
            patterns: patterns.iter().filter_map(regex).collect(),
        }))
    }

    fn accepts(&self, value: &[u8]) -> bool {
        self.any
            || self.exact.contains(value)
            || self.patterns.iter().any(|regex| regex.is_match(&String::from_utf8_lossy(value)))
    }
}

impl Field {
    pub fn values<'a>(&self, request: &'a Request) -> Values<'a> {
        match self {
            Self::Header(name) => request.header(name),
            Self::Query(name) => request.query(name),
            Self::Claim(name) => request.claim(name),
        }
    }
}

fn fields(spec: &Match) -> impl Iterator<Item = (Field, &[ValuePattern])> {
    let kinds = [
        (Field::Header as fn(String) -> Field, &spec.headers),
        (Field::Query, &spec.query),
        (Field::Claim, &spec.jwt),
    ];
    kinds.into_iter().flat_map(|(field, named)| {
        named.iter().map(move |(name, patterns)| (field(name.clone()), patterns.as_slice()))
    })
}

fn exact_value(pattern: &ValuePattern) -> Option<&[u8]> {
    match pattern {
        ValuePattern::Exact(value) => Some(value.as_bytes()),
        _ => None,
    }
}

/// A sorted set.
#[derive(Debug)]
pub struct Texts(Box<[Box<[u8]>]>);

impl Texts {
    fn of(texts: &[String]) -> Self {
        texts.iter().map(|text| text.clone().into_bytes()).collect()
    }

    fn contains(&self, text: &[u8]) -> bool {
        self.0.binary_search_by(|own| own.as_ref().cmp(text)).is_ok()
    }
}

impl FromIterator<Vec<u8>> for Texts {
    fn from_iter<I: IntoIterator<Item = Vec<u8>>>(texts: I) -> Self {
        let mut texts: Box<[Box<[u8]>]> = texts.into_iter().map(Vec::into_boxed_slice).collect();
        compact::sort_by(&mut texts, Ord::cmp);
        Self(texts)
    }
}

/// Sorted networks, none inside another.
#[derive(Debug)]
pub struct Ranges(Box<[IpNet]>);

impl Ranges {
    fn new(networks: &[IpNet]) -> Self {
        let mut networks: Vec<IpNet> = networks.iter().map(IpNet::trunc).collect();
        compact::sort_by(&mut networks, Ord::cmp);
        networks.dedup_by(|inner, outer| outer.contains(&*inner));
        Self(networks.into())
    }

    fn contains(&self, address: IpAddr) -> bool {
        let after = self.0.partition_point(|network| network.addr() <= address);
        let before = after.checked_sub(1).and_then(|place| self.0.get(place));
        before.is_some_and(|network| network.contains(&address))
    }
}
