//! A request as rules see it. Each fact is fetched from Envoy on first use and at most once, so a
//! request pays only for the host calls that its rules need.

mod claims;
mod headers;
mod path;
mod probe;
mod values;

use std::{borrow::Cow, cell::OnceCell, net::IpAddr};

use smallvec::SmallVec;

pub use self::{claims::verified_claim, headers::Headers, path::Path, values::normal_host};

/// The values of one header, query parameter, cookie or claim. There is nearly always one.
pub type Values<'a> = SmallVec<Cow<'a, [u8]>, 1>;

/// Where the facts come from: Envoy, or a description.
pub trait Source {
    fn headers(&self) -> Headers;
    /// The first value only, which is enough for a pseudo-header.
    fn header(&self, name: &str) -> Option<Vec<u8>>;
    /// The client's address as Envoy works it out, with or without a port.
    fn address(&self) -> Option<Vec<u8>>;
    fn route(&self) -> Option<Vec<u8>>;
    fn peer(&self) -> Option<Vec<u8>>;
    fn claim(&self, name: &str) -> Values<'_>;
}

pub struct Request<'a> {
    source: &'a dyn Source,
    /// Whether one read of all headers is likely to be needed anyway.
    reads_all_headers: bool,
    headers: OnceCell<Headers>,
    method: OnceCell<Vec<u8>>,
    host: OnceCell<Vec<u8>>,
    path: OnceCell<Path>,
    address: OnceCell<Option<IpAddr>>,
    route: OnceCell<Vec<u8>>,
    peer: OnceCell<Vec<u8>>,
}

impl<'a> Request<'a> {
    pub fn new(source: &'a dyn Source, reads_all_headers: bool) -> Self {
        Self {
            source,
            reads_all_headers,
            headers: OnceCell::new(),
            method: OnceCell::new(),
            host: OnceCell::new(),
            path: OnceCell::new(),
            address: OnceCell::new(),
            route: OnceCell::new(),
            peer: OnceCell::new(),
        }
    }

    /// In upper case.
    pub fn method(&self) -> &[u8] {
        self.method.get_or_init(|| {
            let mut method = self.pseudo_header(":method");
            method.make_ascii_uppercase();
            method
        })
    }

    pub fn host(&self) -> &[u8] {
        self.host.get_or_init(|| normal_host(self.pseudo_header(":authority")))
    }

    pub fn path(&self) -> &Path {
        self.path.get_or_init(|| Path::new(self.pseudo_header(":path")))
    }

    /// None for a client on a Unix socket.
    pub fn address(&self) -> Option<IpAddr> {
        *self.address.get_or_init(|| values::parse_address(&self.source.address()?))
    }

    pub fn route(&self) -> &[u8] {
        self.route.get_or_init(|| self.source.route().unwrap_or_default())
    }

    pub fn peer(&self) -> &[u8] {
        self.peer.get_or_init(|| self.source.peer().unwrap_or_default())
    }

    /// `name` is in lower case. Envoy's read of one header gives only the first of duplicates,
    /// which would let a client hide a value behind another, so this reads them all.
    pub fn header(&self, name: &str) -> Values<'_> {
        let mut values = Values::new();
        self.headers().values(name).for_each(|value| values.push(value.into()));
        values
    }

    pub fn query(&self, name: &str) -> Values<'_> {
        values::query_values(self.path().query(), name)
    }

    pub fn cookie(&self, name: &str) -> Values<'_> {
        self.headers().values("cookie").flat_map(|line| values::cookie_values(line, name)).collect()
    }

    pub fn claim(&self, name: &str) -> Values<'_> {
        self.source.claim(name)
    }

    fn headers(&self) -> &Headers {
        self.headers.get_or_init(|| self.source.headers())
    }

    fn pseudo_header(&self, name: &str) -> Vec<u8> {
        if self.reads_all_headers {
            self.headers().values(name).next().unwrap_or_default().to_vec()
        } else {
            self.source.header(name).unwrap_or_default()
        }
    }
}
