//! Conditions. One that could never hold is an error, since its rule would silently limit nothing.

use std::{
    fmt::{self, Display},
    net::Ipv6Addr,
};

use penstock_protocol::rules::{Match, ValuePattern, closest, is_invisible, quoted};
use regex_lite::{Regex, RegexBuilder};

use super::{Report, http};

const MAX_PATH: usize = 2_048;
const MAX_DEEP_WILDCARDS: usize = 4;
const MAX_REGEX_TEXT: usize = 1_024;
/// Every worker holds every regex, so most must compile to this many bytes.
const SMALL_REGEX: usize = 4 << 10;
const LARGE_REGEX: usize = 64 << 10;
const MAX_REGEXES: usize = 10_000;
const MAX_LARGE_REGEXES: usize = 500;

#[derive(Default)]
pub(super) struct RegexBudget {
    all: usize,
    large: usize,
}

/// Compiles a rule's regex so that it must match a whole value.
pub fn whole_value_regex(pattern: &str) -> Result<Regex, regex_lite::Error> {
    compile(&format!("^(?:{pattern})$"), LARGE_REGEX)
}

fn compile(pattern: &str, size: usize) -> Result<Regex, regex_lite::Error> {
    RegexBuilder::new(pattern).size_limit(size).build()
}

pub(super) fn check(report: &mut Report, when: &Match) {
    type Fix = fn(&str) -> Option<String>;
    let lists: [(&str, &[String], Fix); 4] = [
        ("hosts", &when.hosts, host_fix),
        ("methods", &when.methods, method_fix),
        ("paths", &when.paths, path_fix),
        ("routes", &when.routes, |route| route.is_empty().then(|| "names no route".to_owned())),
    ];
    for (field, entries, fix) in lists {
        report.each(&field, entries, |report, entry| {
            if entry.contains(", ") {
                note!(report, "", "{} looks like several: write a list, `[a, b]`", quoted(entry));
            } else if let Some(fix) = fix(entry) {
                note!(report, "", "{} {fix}", quoted(entry));
            }
        });
    }
    for (kind, by_name) in [("headers", &when.headers), ("query", &when.query), ("jwt", &when.jwt)]
    {
        for (name, patterns) in by_name {
            let field = fmt::from_fn(|f| write!(f, "{kind}.{}", quoted(name).trim_matches('`')));
            if kind == "headers" {
                http::request_header(report, &field, name);
            } else {
                plain_name(report, &field, name);
            }
            if patterns.is_empty() {
                note!(report, field, "has no values: list some, or write `\"*\"` for any");
            }
            report.each(&field, patterns, |report, pattern| {
                if let ValuePattern::Regex(pattern) = pattern {
                    regex(report, pattern);
                }
            });
        }
    }
}

/// The name of a query parameter or a claim.
pub(super) fn plain_name(report: &mut Report, field: &dyn Display, name: &str) {
    if !(1..=256).contains(&name.len()) || name.contains(is_invisible) {
        note!(report, field, "the name must be 1 to 256 bytes, with no invisible character");
    }
}

fn regex(report: &mut Report, pattern: &str) {
    if pattern.len() > MAX_REGEX_TEXT {
        return note!(
            report,
            "regex",
            "keep it to {MAX_REGEX_TEXT} bytes; a list of values is faster"
        );
    }
    report.regexes.all += 1;
    // Compiled bare as well, since `a)|(b` would be well formed inside the anchors.
    let bare = compile(pattern, SMALL_REGEX).or_else(|_| {
        report.regexes.large += 1;
        compile(pattern, LARGE_REGEX)
    });
    if let Err(error) = bare.and_then(|_| whole_value_regex(pattern)) {
        note!(report, "regex", "{} cannot be used: {error}", quoted(pattern));
    } else if report.regexes.all > MAX_REGEXES || report.regexes.large > MAX_LARGE_REGEXES {
        note!(
            report,
            "regex",
            "keep to {MAX_REGEXES} regexes, {MAX_LARGE_REGEXES} of them large; `+` is smaller \
             than `{{1,200}}`"
        );
    }
}

fn host_fix(host: &str) -> Option<String> {
    let name = host.trim_prefix("*.");
    let literal = host.strip_circumfix('[', ']');
    let is_allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
    let is_label = |label: &str| !label.is_empty() && label.bytes().all(is_allowed);
    let fix = match host {
        _ if literal.is_some_and(|address| address.parse::<Ipv6Addr>().is_ok()) => return None,
        _ if name.len() <= 253 && name.split('.').all(is_label) => return None,
        "*" => "stands for every host: remove `hosts`",
        _ if host.contains('/') => "is a URL: give the host alone, and the path under `paths`",
        _ if host.parse::<Ipv6Addr>().is_ok() => "needs brackets, as in a URL: `\"[::1]\"`",
        _ if host.contains(':') => "has a port, but hosts are matched without one: remove it",
        _ if name.contains('*') => "may have `*` only as its first label: `*.example.org`",
        _ if !name.is_ascii() => "is sent by clients in Punycode: write its `xn--` form",
        _ => "is not a host: write it like `api.example.com` or `*.example.org`",
    };
    Some(fix.to_owned())
}

fn method_fix(method: &str) -> Option<String> {
    const COMMON: &[&str] =
        &["get", "head", "post", "put", "patch", "delete", "options", "connect", "trace"];
    if matches!(method, "*" | "ANY" | "ALL") {
        return Some("stands for every method: remove `methods`".to_owned());
    }
    if method.is_empty() || !method.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'-') {
        return Some("is not a method: write it like `POST`, and several as a list".to_owned());
    }
    if COMMON.iter().any(|common| common.eq_ignore_ascii_case(method)) {
        return None;
    }
    let meant = closest(method, COMMON)?;
    (meant.len().abs_diff(method.len()) <= 1)
        .then(|| format!("is not a method: did you mean `{}`?", meant.to_ascii_uppercase()))
}

fn path_fix(path: &str) -> Option<String> {
    let any_segment = |test: fn(&str) -> bool| path.split('/').any(test);
    let fix = match path {
        _ if !path.starts_with('/') => "must start with `/`; `/**` is every path",
        _ if path.len() > MAX_PATH => return Some(format!("is over {MAX_PATH} bytes: shorten it")),
        _ if path.contains('?') => "has a query: move it to `query`, such as `query: {page: 1}`",
        _ if path.contains(['#', ';']) => {
            "never matches, as paths are read without `#` and `;` parts"
        }
        _ if path.contains(is_invisible) || path.trim_end() != path => {
            "has an invisible character or a stray space: remove it"
        }
        _ if any_segment(|segment| matches!(segment, "." | "..")) => {
            "never matches, as dot segments are resolved first: write the path they lead to"
        }
        _ if any_segment(|segment| segment.contains('*') && !matches!(segment, "*" | "**")) => {
            "has `*` inside a segment: use `/*` for one whole segment, or `/**` for any number"
        }
        _ if any_segment(|segment| segment.starts_with([':', '{', '<'])) => {
            "has a named parameter: write `*` for that segment"
        }
        _ if path.matches("**").count() > MAX_DEEP_WILDCARDS => {
            return Some(format!("has too many `**`: keep to {MAX_DEEP_WILDCARDS}"));
        }
        _ => return None,
    };
    Some(fix.to_owned())
}
