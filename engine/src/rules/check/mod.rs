//! Finds what reads well but makes no sense. Every message gives the cause and the fix.

/// Notes a problem with a field of what is being checked.
macro_rules! note {
    ($report:expr, $field:expr, $($message:tt)*) => {
        $report.note(&$field, format_args!($($message)*))
    };
}

mod adaptive;
mod http;
mod limits;
mod matching;
mod overrides;

use std::{
    collections::BTreeMap,
    fmt::{self, Display},
};

pub use matching::whole_value_regex;
use penstock_protocol::{
    config::FilterConfig,
    rules::{KeyPart, OnMissingKey, Problem, Rule, RuleFile, Scope, Settings, Span, quoted},
};

use super::{MAX_OVERRIDES, MAX_PROBLEMS, MAX_RULES};

const MAX_NAME: usize = 64;
const MAX_DESCRIPTION: usize = 4_096;
const MAX_KEY_PARTS: usize = 8;

/// The problems of a rule file, without lines. None means that a filter will accept it.
pub fn check(file: &RuleFile) -> Vec<Problem> {
    Report::on(|report| whole_file(report, file))
}

/// The problems of one rule, with paths that start inside it.
pub fn check_rule(rule: &Rule) -> Vec<Problem> {
    Report::on(|report| one_rule(report, rule))
}

pub fn check_config(config: &FilterConfig) -> Vec<Problem> {
    Report::on(|report| {
        name(report, &"group", &config.group);
        if !(100..=100_000_000).contains(&config.max_keys) {
            note!(report, "max_keys", "must be from 100 to 100000000");
        }
        if let Some(admin) = &config.admin {
            let texts = [
                ("admin.cluster", Some(&admin.cluster)),
                ("admin.quota_cluster", admin.quota_cluster.as_ref()),
                ("admin.token", admin.token.as_ref()),
            ];
            for (field, text) in texts.iter().filter_map(|(field, text)| Some((field, (*text)?))) {
                if text.trim().is_empty() || text.contains(char::is_control) {
                    note!(report, field, "must be one line of text, and not empty");
                }
            }
            let timeouts = [Span::from_millis(1), Span::from_secs(60)];
            report.span_within("admin.quota_timeout", admin.quota_timeout, timeouts);
        } else {
            report.each(&"rules", &config.file.rules, |report, rule| {
                if rule.effective_scope() == Scope::Fleet {
                    note!(report, "scope", "`fleet` needs a server: add `admin`, or use `proxy`");
                }
            });
        }
        whole_file(report, &config.file);
    })
}

/// Why `text` cannot name a rule or a group, which appear in metrics, headers and URLs.
pub fn check_name(text: &str) -> Result<(), String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    if (1..=MAX_NAME).contains(&text.len()) && text.chars().all(is_allowed) {
        return Ok(());
    }
    Err(format!("{} is not a name: use 1 to {MAX_NAME} letters, digits, `-` or `_`", quoted(text)))
}

#[derive(Default)]
struct Report {
    problems: Vec<Problem>,
    /// None for a rule checked apart from its file.
    settings: Option<Settings>,
    regexes: matching::RegexBudget,
}

impl Report {
    fn on(check: impl FnOnce(&mut Self)) -> Vec<Problem> {
        let mut report = Self::default();
        check(&mut report);
        report.problems
    }

    fn is_full(&self) -> bool {
        self.problems.len() >= MAX_PROBLEMS
    }

    fn note(&mut self, field: &dyn Display, message: fmt::Arguments) {
        if !self.is_full() {
            self.problems.push(Problem::new(field.to_string(), message.to_string()));
        }
    }

    /// Paths are built on the way out, so a sound file pays nothing for them.
    fn within(&mut self, field: &dyn Display, check: impl FnOnce(&mut Self)) {
        let known = self.problems.len();
        check(self);
        self.place_under(field, known);
    }

    fn place_under(&mut self, field: &dyn Display, known: usize) {
        for Problem { path, .. } in self.problems.iter_mut().skip(known) {
            *path = format!("{field}{}{path}", if path.is_empty() { "" } else { "." });
        }
    }

    fn each<'a, T>(
        &mut self,
        field: &dyn Display,
        items: &'a [T],
        mut check: impl FnMut(&mut Self, &'a T),
    ) {
        for (index, item) in items.iter().enumerate() {
            if self.is_full() {
                return;
            }
            self.within(&format_args!("{field}[{index}]"), |report| check(report, item));
        }
    }

    fn span_within(&mut self, field: &str, span: Option<Span>, [least, most]: [Span; 2]) {
        if span.is_some_and(|span| !(least..=most).contains(&span)) {
            note!(self, field, "must be from {least} to {most}");
        }
    }
}

fn whole_file(report: &mut Report, file: &RuleFile) {
    if !(1..=128).contains(&file.settings.ipv6_prefix) {
        note!(report, "settings.ipv6_prefix", "must be from 1 to 128; 64 is one subscriber");
    }
    report.settings = Some(file.settings.clone());
    let overrides: usize = file.rules.iter().map(|rule| rule.overrides.len()).sum();
    if file.rules.len() > MAX_RULES || overrides > MAX_OVERRIDES {
        return note!(report, "rules", "keep to {MAX_RULES} rules and {MAX_OVERRIDES} overrides");
    }
    let mut names = BTreeMap::new();
    report.each(&"rules", &file.rules, |report, rule| {
        if let Some(first) = names.insert(rule.name.to_ascii_lowercase(), &rule.name) {
            note!(report, "name", "an earlier rule is named {}: rename one", quoted(first));
        }
        one_rule(report, rule);
    });
}

fn one_rule(report: &mut Report, rule: &Rule) {
    name(report, &"name", &rule.name);
    if rule.description.len() > MAX_DESCRIPTION {
        note!(report, "description", "keep it to {MAX_DESCRIPTION} bytes");
    }
    report.each(&"groups", &rule.groups, |report, group| name(report, &"", group));
    report.within(&"match", |report| matching::check(report, &rule.when));
    report.each(&"unless", &rule.unless, |report, unless| {
        if unless.is_empty() {
            note!(report, "", "has no condition, so it would exempt all: add one, or remove it");
        }
        matching::check(report, unless);
    });
    key(report, rule);
    limits::check(report, rule);
    if rule.effective_scope() != Scope::Fleet {
        for (field, is_set) in [("on_outage", rule.on_outage.is_some()), ("exact", rule.exact)] {
            if is_set {
                note!(report, field, "is for fleet rules: add `scope: fleet`, or remove it");
            }
        }
    }
    overrides::check(report, rule);
    if let Some(response) = &rule.response {
        report.within(&"response", |report| http::response(report, response));
    }
    if let Some(adaptive) = &rule.adaptive {
        report.within(&"adaptive", |report| adaptive::check(report, rule, adaptive));
    }
}

fn name(report: &mut Report, field: &dyn Display, text: &str) {
    if let Err(message) = check_name(text) {
        note!(report, field, "{message}");
    }
}

fn key(report: &mut Report, rule: &Rule) {
    if rule.key.len() > MAX_KEY_PARTS {
        return note!(report, "key", "keep to {MAX_KEY_PARTS} parts");
    }
    let mut seen = Vec::new();
    report.each(&"key", &rule.key, |report, part| {
        if seen.contains(&part) {
            note!(report, "", "{} stands twice: keep one", quoted(&part.to_string()));
        }
        seen.push(part);
        match part {
            KeyPart::Header(name) => http::request_header(report, &"", name),
            KeyPart::Cookie(name) if !http::is_token(name) => {
                note!(report, "", "{} is not a cookie's name: give the name alone", quoted(name));
            }
            KeyPart::Query(name) | KeyPart::Jwt(name) => matching::plain_name(report, &"", name),
            _ => {}
        }
    });
    let needs_key = [
        ("on_missing_key", rule.on_missing_key != OnMissingKey::default()),
        ("show_keys", rule.show_keys),
    ];
    for (field, is_set) in needs_key {
        if is_set && rule.key.is_empty() {
            note!(report, field, "the rule has no key: add `key`, or remove this");
        }
    }
}
