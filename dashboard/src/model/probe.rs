//! A request as it is typed on the Explain screen.

use std::collections::BTreeMap;

use penstock_protocol::{
    explain::{Header, Probe},
    rules::Problem,
};

/// The text of each input, by the field's name.
pub type Typed = BTreeMap<&'static str, String>;

/// An empty input leaves its field at the default. `url` may be a path alone.
pub fn read(typed: &Typed) -> Result<Probe, Problem> {
    let get =
        |field: &str| typed.get(field).map(|text| text.trim()).filter(|text| !text.is_empty());
    let owned = |field: &str| get(field).map(str::to_owned);
    let mut probe = Probe { peer: owned("peer"), route: owned("route"), ..Probe::default() };
    probe.method = owned("method").unwrap_or(probe.method);
    probe.group = owned("group").unwrap_or(probe.group);

    let url = get("url").unwrap_or_default();
    let url = url.split('#').next().unwrap_or(url);
    let url = url
        .split_once("://")
        .filter(|(scheme, _)| !scheme.contains(['/', '?']))
        .map_or(url, |it| it.1);
    let (host, path) = url.split_at(url.find(['/', '?']).unwrap_or(url.len()));
    if !host.is_empty() {
        probe.host = host.to_owned();
    }
    probe.path = if path.starts_with('/') { path.to_owned() } else { format!("/{path}") };

    if let Some(ip) = get("ip") {
        let problem = |_| Problem::new("ip", "write an address, such as `203.0.113.7`");
        probe.ip = Some(ip.parse().map_err(problem)?);
    }
    for (name, value) in pairs("headers", get("headers"), ':')? {
        probe.headers.push(Header { name, value });
    }
    for (name, value) in pairs("jwt", get("jwt"), '=')? {
        probe.jwt.entry(name).or_default().push(value);
    }
    Ok(probe)
}

fn pairs(field: &str, text: Option<&str>, sign: char) -> Result<Vec<(String, String)>, Problem> {
    let lines = text.unwrap_or_default().lines().filter(|line| !line.trim().is_empty());
    let pair = |line: &str| match line.split_once(sign) {
        Some((name, value)) => Ok((name.trim().to_owned(), value.trim().to_owned())),
        None => Err(Problem::new(field, format!("write each line as `name{sign}value`"))),
    };
    lines.map(pair).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_may_be_whole_or_only_a_path() {
        let cases = [
            ("https://api.example.com:8443/a?b=c#d", "api.example.com:8443", "/a?b=c"),
            ("api.example.com?x=1", "api.example.com", "/?x=1"),
            (" /go?to=http://other/ ", "localhost", "/go?to=http://other/"),
            ("", "localhost", "/"),
        ];
        for (url, host, path) in cases {
            let probe = read(&Typed::from([("url", url.to_owned())])).unwrap();
            assert_eq!((&*probe.host, &*probe.path), (host, path));
        }
    }

    #[test]
    fn a_line_that_is_not_a_header_is_named_as_the_problem() {
        let problem = read(&Typed::from([("headers", "a: 1\r\n\r\nb".to_owned())])).unwrap_err();
        assert_eq!(problem.path, "headers");
    }
}
