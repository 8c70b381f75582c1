//! Addresses, hosts, query parameters and cookies, each reduced to one spelling.

use std::{
    borrow::Cow,
    net::{IpAddr, SocketAddr},
};

use percent_encoding::percent_decode;

use super::Values;

pub fn parse_address(bytes: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(bytes).ok()?;
    let address = text.parse::<SocketAddr>().map(|socket| socket.ip()).or_else(|_| text.parse());
    Some(address.ok()?.to_canonical())
}

/// In lower case, without a port or a final dot.
pub fn normal_host(mut host: Vec<u8>) -> Vec<u8> {
    host.make_ascii_lowercase();
    let name_end = match host.iter().position(|byte| *byte == b']') {
        Some(bracket) => Some(bracket + 1),
        None => host.iter().position(|byte| *byte == b':'),
    };
    host.truncate(name_end.unwrap_or(host.len()));
    while host.pop_if(|byte| *byte == b'.').is_some() {}
    host
}

pub fn query_values<'a>(query: &'a [u8], name: &str) -> Values<'a> {
    pairs(query, b'&')
        .filter(|(own, _)| form_decode(own) == name.as_bytes())
        .map(|(_, value)| form_decode(value))
        .collect()
}

/// Web frameworks take off quotes and decode escapes, so those make no new value.
pub fn cookie_values<'a>(line: &'a [u8], name: &str) -> impl Iterator<Item = Cow<'a, [u8]>> {
    pairs(line, b';').filter(move |(own, _)| own.trim_ascii() == name.as_bytes()).map(
        |(_, value)| {
            let value = value.trim_ascii();
            percent_decode(value.strip_circumfix(b"\"", b"\"").unwrap_or(value)).into()
        },
    )
}

fn pairs(text: &[u8], separator: u8) -> impl Iterator<Item = (&[u8], &[u8])> {
    text.split(move |byte| *byte == separator).map(|pair| {
        let mut halves = pair.splitn(2, |byte| *byte == b'=');
        (halves.next().unwrap_or_default(), halves.next().unwrap_or_default())
    })
}

fn form_decode(text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&b'+') {
        return percent_decode(text).into();
    }
    let spaced: Vec<u8> = text.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
    percent_decode(&spaced).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_lose_port_case_and_final_dot() {
        assert_eq!(normal_host(b"API.Example.com.:8443".into()), b"api.example.com");
        assert_eq!(normal_host(b"[::1]:80".into()), b"[::1]");
    }

    #[test]
    fn addresses_lose_port_and_mapping() {
        for text in ["192.0.2.1", "192.0.2.1:80", "[::ffff:192.0.2.1]:0"] {
            assert_eq!(parse_address(text.as_bytes()), Some([192, 0, 2, 1].into()), "{text}");
        }
        assert_eq!(parse_address(b"/run/envoy.sock"), None);
    }

    #[test]
    fn query_names_and_values_are_decoded() {
        let values = query_values(b"k%65y=a+b&other=1&key=%61%2B&key", "key");
        assert_eq!(values.as_slice(), [&b"a b"[..], b"a+", b""]);
    }

    #[test]
    fn cookies_lose_quotes_spaces_and_escapes() {
        let values: Vec<_> = cookie_values(b"a=1; id = \"x=%79\" ;xid=2;id=z", "id").collect();
        assert_eq!(values, [&b"x=y"[..], b"z"]);
    }
}
