//! The address after `#`: which screen is open, with its range and filters.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// Time ranges: the name in the address, the name in a sentence, and seconds.
pub const RANGES: [(&str, &str, u64); 8] = [
    ("1m", "minute", 60),
    ("5m", "5 minutes", 300),
    ("15m", "15 minutes", 900),
    ("1h", "hour", 3_600),
    ("6h", "6 hours", 21_600),
    ("24h", "24 hours", 86_400),
    ("7d", "7 days", 604_800),
    ("30d", "30 days", 2_592_000),
];
const DEFAULT_RANGE: usize = 1;

/// The parameters that follow the user from screen to screen.
const KEPT: [&str; 2] = ["range", "group"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Screen {
    #[default]
    Overview,
    Rules,
    Rule(String),
    Edit(String),
    Duplicate(String),
    New,
    File,
    Clients,
    Explain,
    Proxies,
    History,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Route {
    pub screen: Screen,
    params: BTreeMap<String, String>,
}

impl Route {
    /// An address that names no screen opens the overview.
    pub fn parse(hash: &str) -> Self {
        let hash = hash.trim_start_matches('#');
        let (path, query) = hash.split_once('?').unwrap_or((hash, ""));
        let segments: Vec<&str> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        let screen = match segments[..] {
            ["rules"] => Screen::Rules,
            ["rules", name] => Screen::Rule(decode(name)),
            ["rules", name, "edit"] => Screen::Edit(decode(name)),
            ["rules", name, "duplicate"] => Screen::Duplicate(decode(name)),
            ["new"] => Screen::New,
            ["file"] => Screen::File,
            ["clients"] => Screen::Clients,
            ["explain"] => Screen::Explain,
            ["proxies"] => Screen::Proxies,
            ["history"] => Screen::History,
            _ => Screen::Overview,
        };
        let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        pairs.fold(Self { screen, ..Self::default() }, |route, (name, value)| {
            route.with(&decode(name), &decode(value))
        })
    }

    pub fn href(&self) -> String {
        let path = match &self.screen {
            Screen::Overview => String::new(),
            Screen::Rules => "rules".to_owned(),
            Screen::Rule(name) => format!("rules/{}", encode(name)),
            Screen::Edit(name) => format!("rules/{}/edit", encode(name)),
            Screen::Duplicate(name) => format!("rules/{}/duplicate", encode(name)),
            Screen::New => "new".to_owned(),
            Screen::File => "file".to_owned(),
            Screen::Clients => "clients".to_owned(),
            Screen::Explain => "explain".to_owned(),
            Screen::Proxies => "proxies".to_owned(),
            Screen::History => "history".to_owned(),
        };
        let params: Vec<_> = self.params.iter().map(|(name, value)| (&**name, &**value)).collect();
        with_query(&format!("#/{path}"), &params)
    }

    /// Another screen, over the same range and group.
    pub fn to(&self, screen: Screen) -> Self {
        let route = Self { screen, ..Self::default() };
        KEPT.iter().fold(route, |route, name| route.with(name, self.param(name)))
    }

    /// An empty value removes the parameter.
    pub fn with(mut self, name: &str, value: &str) -> Self {
        if value.is_empty() {
            self.params.remove(name);
        } else {
            self.params.insert(name.to_owned(), value.to_owned());
        }
        self
    }

    pub fn param(&self, name: &str) -> &str {
        self.params.get(name).map_or("", String::as_str)
    }

    pub fn range(&self) -> (&'static str, &'static str, u64) {
        let chosen = RANGES.iter().find(|(name, ..)| *name == self.param("range"));
        *chosen.unwrap_or(&RANGES[DEFAULT_RANGE])
    }
}

/// The token in the link that the server prints: `#token=…`.
pub fn sign_in_token(hash: &str) -> Option<String> {
    hash.strip_prefix("#token=").map(decode)
}

/// Parameters with an empty value are left out.
pub fn with_query(path: &str, params: &[(&str, &str)]) -> String {
    let mut url = path.to_owned();
    for (index, (name, value)) in params.iter().filter(|(_, value)| !value.is_empty()).enumerate() {
        url += &format!("{}{}={}", if index == 0 { '?' } else { '&' }, encode(name), encode(value));
    }
    url
}

pub fn encode(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_survives_the_address() {
        let awkward = "a/b?c=d&e #%é";
        let route = Route::default().to(Screen::Edit(awkward.to_owned())).with("q", awkward);
        assert_eq!(Route::parse(&route.href()), route);
    }

    #[test]
    fn only_range_and_group_follow_to_another_screen() {
        let route = Route::parse("#/rules?q=login&range=1h&group=edge");
        assert_eq!(route.to(Screen::Clients).href(), "#/clients?group=edge&range=1h");
    }

    #[test]
    fn an_unknown_address_opens_the_overview_at_the_usual_range() {
        let route = Route::parse("#/nowhere?range=forever");
        assert_eq!((route.range().0, route.screen), ("5m", Screen::Overview));
    }
}
