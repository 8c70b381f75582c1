//! Places typed on the command line.

use std::{
    fmt,
    net::{IpAddr, SocketAddr},
    str::FromStr,
};

use anyhow::Context;
use reqwest::Url;

/// The host is an address or a DNS name, so it is safe inside a URL or a cluster's name.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
}

impl Endpoint {
    pub fn is_address(&self) -> bool {
        self.host.parse::<IpAddr>().is_ok()
    }
}

impl From<SocketAddr> for Endpoint {
    fn from(address: SocketAddr) -> Self {
        Self { host: address.ip().to_string(), port: address.port() }
    }
}

impl FromStr for Endpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_name = |host: &str| {
            !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
        };
        let named = || {
            let (host, port) = text.rsplit_once(':').filter(|(host, _)| is_name(host))?;
            Some(Self { host: host.to_ascii_lowercase(), port: port.parse().ok()? })
        };
        let endpoint = text.parse::<SocketAddr>().ok().map(Self::from).or_else(named);
        endpoint.filter(|endpoint| endpoint.port != 0).ok_or_else(|| {
            "expected HOST:PORT with no scheme or path, such as api.internal:8080 or [::1]:8080"
                .to_owned()
        })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.host.parse() {
            Ok(address) => SocketAddr::new(address, self.port).fmt(formatter),
            Err(_) => write!(formatter, "{}:{}", self.host, self.port),
        }
    }
}

/// Where a proxy fetches the module.
pub struct ModuleUrl {
    pub url: String,
    pub endpoint: Endpoint,
    pub is_https: bool,
}

impl FromStr for ModuleUrl {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let read = || {
            let url =
                Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()))?;
            let place = format!("{}:{}", url.host_str()?, url.port_or_known_default()?);
            let is_https = url.scheme() == "https";
            Some(Self { url: url.into(), endpoint: place.parse().ok()?, is_https })
        };
        read().with_context(|| format!("--filter {text:?} is not an http or https URL"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_addresses_read_back_as_written() {
        for text in ["api.internal:8080", "10.0.0.1:80", "[::1]:8080", "my_service:1"] {
            assert_eq!(text.parse::<Endpoint>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["api", ":80", "api:0", "api:65536", "http://api:80", "::1:80", "a\nb: c:80"] {
            assert!(text.parse::<Endpoint>().is_err(), "{text}");
        }
    }
}
