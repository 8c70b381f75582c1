//! Whether a request meets a `match`.

mod index;
mod paths;
mod regexes;

use std::net::IpAddr;

use ipnet::IpNet;
use penstock_protocol::rules::{Match, ValuePattern};

pub use self::index::Index;
use self::{paths::Paths, regexes::Regexes};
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
    /// Each of `wild` starts with a star.
    Hosts {
        names: Texts,
        wild: Texts,
    },
    Value(Box<ValueTest>),
    Addresses(Ranges),
    Routes(Texts),
}

#[derive(Debug)]
pub struct ValueTest {
    pub field: Field,
    any: bool,
    exact: Texts,
    regexes: Option<Regexes>,
}

/// A named value of a request.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Field {
    Header(String),
    Query(String),
    Claim(String),
}

impl Condition {
    pub fn new(spec: &Match) -> Self {
        let mut tests = Vec::new();
        if !spec.methods.is_empty() {
            tests.push(Test::Methods(Texts::of(&spec.methods)));
        }
        if !spec.paths.is_empty() {
            tests.push(Test::Paths(Paths::new(&spec.paths)));
        }
        if !spec.hosts.is_empty() {
            let hosts = spec.hosts.iter().map(|host| normal_host(host.clone().into_bytes()));
            let (wild, names) = hosts.partition(|host| host.starts_with(b"*"));
            tests.push(Test::Hosts { names: Texts::new(names), wild: Texts::new(wild) });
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

    /// Whether it needs more of the headers than one pseudo-header.
    pub fn reads_headers(&self) -> bool {
        let is_pseudo =
            |test: &&Test| matches!(test, Test::Methods(_) | Test::Paths(_) | Test::Hosts { .. });
        let is_header = |test: &Test| matches!(test, Test::Value(test) if matches!(test.field, Field::Header(_)));
        self.0.iter().filter(is_pseudo).count() > 1 || self.0.iter().any(is_header)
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
            Self::Hosts { names, wild } => {
                let host = request.host();
                let mut suffixes = wild.iter().filter_map(|pattern| pattern.get(1..));
                names.contains(host) || suffixes.any(|suffix| host.ends_with(suffix))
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
        let (mut any, mut exact, mut regexes) = (false, Vec::new(), Vec::new());
        for pattern in patterns {
            match pattern {
                ValuePattern::Any => any = true,
                ValuePattern::Exact(value) => exact.push(value.clone().into_bytes()),
                ValuePattern::Regex(source) => regexes.push(source.as_str()),
            }
        }
        let (exact, regexes) = (Texts::new(exact), Regexes::new(&regexes));
        Test::Value(Box::new(Self { field, any, exact, regexes }))
    }

    fn accepts(&self, value: &[u8]) -> bool {
        self.any
            || self.exact.contains(value)
            || self.regexes.as_ref().is_some_and(|regexes| regexes.matches(value))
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

/// A sorted set.
#[derive(Debug)]
pub struct Texts(Box<[Box<[u8]>]>);

impl Texts {
    fn new(texts: Vec<Vec<u8>>) -> Self {
        let mut texts: Box<[Box<[u8]>]> = texts.into_iter().map(Vec::into_boxed_slice).collect();
        texts.sort_unstable();
        Self(texts)
    }

    fn of(texts: &[String]) -> Self {
        Self::new(texts.iter().map(|text| text.clone().into_bytes()).collect())
    }

    fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.0.iter().map(Box::as_ref)
    }

    fn contains(&self, text: &[u8]) -> bool {
        self.0.binary_search_by(|own| own.as_ref().cmp(text)).is_ok()
    }
}

/// Sorted networks, none inside another.
#[derive(Debug)]
pub struct Ranges(Box<[IpNet]>);

impl Ranges {
    fn new(networks: &[IpNet]) -> Self {
        let mut networks: Vec<IpNet> = networks.iter().map(IpNet::trunc).collect();
        networks.sort_unstable();
        networks.dedup_by(|inner, outer| outer.contains(&*inner));
        Self(networks.into())
    }

    fn contains(&self, address: IpAddr) -> bool {
        let after = self.0.partition_point(|network| network.addr() <= address);
        let before = after.checked_sub(1).and_then(|place| self.0.get(place));
        before.is_some_and(|network| network.contains(&address))
    }
}
