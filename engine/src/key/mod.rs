//! Who is counted. A key is its parts, each with a type and a length, so that no value can pose
//! as another.

mod hash;
mod label;

use std::{borrow::Cow, net::IpAddr};

use ipnet::IpNet;
use penstock_protocol::rules::{KeyPart, OnMissingKey, Settings};
use siphasher::sip128::SipHasher13;
use smallvec::SmallVec;

pub use self::{hash::KeyHash, label::shown_label};
use crate::{
    request::{Path, Request, Values, normal_host},
    varint,
};

/// A request may send this many values for a key, and is charged under each.
pub const MAX_VALUES: usize = 4;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Key(SmallVec<u8, 48>);

/// Why a request has no key under a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoKey {
    /// The position of the part that is missing, under `skip` or `deny`.
    Missing(usize),
    TooManyValues,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeyError {
    #[error("give one value for each part of the rule's key, [{parts}]; {values} given")]
    WrongCount { parts: String, values: usize },
    #[error("{0:?} is not an IP address")]
    NotAnAddress(String),
}

// The type of a part. Those from `HEADER` up may be secret.
const MISSING: u8 = 0;
const ADDRESS: u8 = 1;
const METHOD: u8 = 2;
const HOST: u8 = 3;
const ROUTE: u8 = 4;
const PEER: u8 = 5;
const HEADER: u8 = 16;
const QUERY: u8 = 17;
const COOKIE: u8 = 18;
const CLAIM: u8 = 19;
const PATH: u8 = 20;

/// The hash and the masked label of a key that someone typed, with one value for each part.
pub fn hash_of(
    parts: &[KeyPart],
    settings: &Settings,
    values: &[String],
) -> Result<(KeyHash, String), KeyError> {
    Key::typed(parts, settings, values).map(|key| (key.hash(), key.label(false)))
}

impl Key {
    /// Makes this one of the keys that a request is charged under, and returns how many there are:
    /// one for each combination of its parts' values. `combination` counts from 0.
    pub fn fill(
        &mut self,
        parts: &[KeyPart],
        on_missing: OnMissingKey,
        settings: &Settings,
        request: &Request,
        combination: usize,
    ) -> Result<usize, NoKey> {
        let mut combinations = 1;
        for (position, part) in parts.iter().enumerate() {
            let values = distinct_values(part, request);
            if let Some(value) = (combination / combinations)
                .checked_rem(values.len())
                .and_then(|choice| values.get(choice))
            {
                combinations *= values.len();
                if combinations > MAX_VALUES {
                    return Err(NoKey::TooManyValues);
                }
                self.push(type_of(part), value);
                continue;
            }
            let wants_address = matches!(part, KeyPart::Ip) || on_missing == OnMissingKey::Ip;
            match (wants_address.then(|| request.address()).flatten(), on_missing) {
                (Some(address), _) => self.push_address(address, settings),
                (None, OnMissingKey::Ip | OnMissingKey::Shared) => self.push(MISSING, &[]),
                (None, _) => return Err(NoKey::Missing(position)),
            }
        }
        Ok(combinations)
    }

    pub fn typed(
        parts: &[KeyPart],
        settings: &Settings,
        values: &[String],
    ) -> Result<Self, KeyError> {
        if parts.len() != values.len() {
            let names: Vec<_> = parts.iter().map(KeyPart::to_string).collect();
            return Err(KeyError::WrongCount { parts: names.join(", "), values: values.len() });
        }
        let mut key = Self::default();
        for (part, value) in parts.iter().zip(values) {
            let bytes = value.as_bytes();
            match part {
                KeyPart::Ip => {
                    // An IPv6 client is shown as its prefix, so that form is read too.
                    let prefix = value.parse::<IpNet>().ok().filter(|net| {
                        net.prefix_len()
                            >= if net.addr().is_ipv4() { 32 } else { settings.ipv6_prefix }
                    });
                    let address = prefix.map(|net| net.addr()).or_else(|| value.parse().ok());
                    let address = address.ok_or_else(|| KeyError::NotAnAddress(value.clone()))?;
                    key.push_address(address.to_canonical(), settings);
                }
                KeyPart::Method => key.push(METHOD, &bytes.to_ascii_uppercase()),
                KeyPart::Host => key.push(HOST, &normal_host(bytes.to_vec())),
                KeyPart::Path => key.push(PATH, Path::new(bytes.to_vec()).normal()),
                _ => key.push(type_of(part), &normal_value(part, bytes.into())),
            }
        }
        Ok(key)
    }

    pub fn hash(&self) -> KeyHash {
        KeyHash(SipHasher13::new().hash(&self.0).as_u128())
    }

    fn push(&mut self, kind: u8, value: &[u8]) {
        self.0.push(kind);
        varint::write(value.len() as u64, |byte| self.0.push(byte));
        self.0.extend_from_slice_copy(value);
    }

    fn push_address(&mut self, address: IpAddr, settings: &Settings) {
        match address {
            IpAddr::V4(address) => self.push(ADDRESS, &address.octets()),
            IpAddr::V6(address) => {
                let prefix = settings.ipv6_prefix.min(128);
                let mask = !u128::MAX.checked_shr(prefix.into()).unwrap_or(0);
                let mut bytes = [prefix; 17];
                bytes[..16].copy_from_slice(&(address.to_bits() & mask).to_be_bytes());
                self.push(ADDRESS, &bytes);
            }
        }
    }
}

fn type_of(part: &KeyPart) -> u8 {
    match part {
        KeyPart::Ip => ADDRESS,
        KeyPart::Header(_) => HEADER,
        KeyPart::Query(_) => QUERY,
        KeyPart::Cookie(_) => COOKIE,
        KeyPart::Jwt(_) => CLAIM,
        KeyPart::Peer => PEER,
        KeyPart::Path => PATH,
        KeyPart::Method => METHOD,
        KeyPart::Host => HOST,
        KeyPart::Route => ROUTE,
    }
}

/// An empty value counts as none. An address is not text, so it has none here either.
#[inline]
fn distinct_values<'a>(part: &KeyPart, request: &'a Request) -> Values<'a> {
    let one = |value: &'a [u8]| Values::inline([value.into()]);
    let sent = match part {
        KeyPart::Ip => return Values::new(),
        KeyPart::Header(name) => request.header(name),
        KeyPart::Query(name) => request.query(name),
        KeyPart::Cookie(name) => request.cookie(name),
        KeyPart::Jwt(name) => request.claim(name),
        KeyPart::Peer => one(request.peer()),
        KeyPart::Path => request.path().readings().map(Cow::from).collect(),
        KeyPart::Method => one(request.method()),
        KeyPart::Host => one(request.host()),
        KeyPart::Route => one(request.route()),
    };
    if matches!(sent.as_slice(), [only] if !only.is_empty()) && !is_credentials(part) {
        return sent;
    }
    let mut distinct = Values::new();
    for value in sent.into_iter().map(|value| normal_value(part, value)) {
        // One too many is enough to refuse the request.
        if distinct.len() <= MAX_VALUES && !value.is_empty() && !distinct.contains(&value) {
            distinct.push(value);
        }
    }
    distinct
}

fn is_credentials(part: &KeyPart) -> bool {
    matches!(part, KeyPart::Header(name) if name == "authorization")
}

/// Servers read `Bearer x` and `BEARER   x` as the same credentials.
fn normal_value<'a>(part: &KeyPart, value: Cow<'a, [u8]>) -> Cow<'a, [u8]> {
    if !is_credentials(part) {
        return value;
    }
    let space = value.iter().position(u8::is_ascii_whitespace);
    match space.and_then(|space| value.split_at_checked(space)) {
        Some((scheme, rest)) => {
            [&scheme.to_ascii_lowercase(), rest.trim_ascii()].join(&b' ').into()
        }
        None => value,
    }
}
