//! A rule as the editor holds it: text, exactly as typed. The engine reads and checks it, so the
//! form accepts what a rule file accepts.

pub mod condition;
pub mod list;
pub mod presets;

mod merge;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use condition::Condition;
use penstock_engine::rules::parse_rule;
use penstock_protocol::rules::{Override, Problem, Rule};
use serde_json::{Map, Value};

const LISTS: [&str; 2] = ["groups", "count.status"];
const FLAGS: [&str; 2] = ["show_keys", "exact"];
/// Fields in which spaces at either end are the user's own.
const PROSE: [&str; 2] = ["description", "response.body"];
/// Fields that the form holds as rows.
const ROWS: [&str; 5] = ["match", "unless", "key", "overrides", "response.headers"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Form {
    /// Every field that takes one input, by its path: `limit`, `adaptive.target.cpu`.
    fields: BTreeMap<String, String>,
    pub when: Vec<Condition>,
    pub unless: Vec<Vec<Condition>>,
    /// (kind, name): `("ip", "")`, `("header", "x-api-key")`.
    pub key: Vec<(String, String)>,
    pub overrides: Vec<OverrideRow>,
    pub reply_headers: Vec<(String, String)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OverrideRow {
    /// `key`, `fingerprint` or `match`.
    pub by: String,
    /// The key's values, or the fingerprint.
    pub client: String,
    pub when: Vec<Condition>,
    pub limit: String,
    pub burst: String,
}

impl Form {
    /// Where a new rule starts: a name, a path and a limit complete it.
    pub fn blank() -> Self {
        let key = vec![("ip".to_owned(), String::new())];
        Self { when: vec![Condition::on("paths")], key, ..Self::default() }
    }

    pub fn of(rule: &Rule) -> Self {
        let key_row = |part: String| match part.split_once(':') {
            Some((kind, name)) => (kind.to_owned(), name.to_owned()),
            None => (part, String::new()),
        };
        let headers = rule.response.iter().flat_map(|response| response.headers.clone());
        let mut form = Self {
            fields: BTreeMap::new(),
            when: condition::rows(&rule.when),
            unless: rule.unless.iter().map(condition::rows).collect(),
            key: rule.key.iter().map(|part| key_row(part.to_string())).collect(),
            overrides: rule.overrides.iter().map(OverrideRow::of).collect(),
            reply_headers: headers.collect(),
        };
        form.fill("", &serde_json::to_value(rule).unwrap_or_default());
        if let Some(fixed) = form.fields.remove("cost") {
            form.set("cost.default", fixed);
        }
        if rule.adaptive.is_some() && form.get("adaptive.controller").is_empty() {
            form.set("adaptive.controller", "aimd".to_owned());
        }
        form
    }

    fn fill(&mut self, path: &str, value: &Value) {
        let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let text = match value {
            _ if ROWS.contains(&path) => return,
            Value::Object(fields) => {
                for (name, value) in fields {
                    self.fill(format!("{path}.{name}").trim_start_matches('.'), value);
                }
                return;
            }
            Value::Array(entries) => list::join(&entries.iter().map(plain).collect::<Vec<_>>()),
            value => plain(value),
        };
        self.fields.insert(path.to_owned(), text);
    }

    pub fn get(&self, path: &str) -> &str {
        self.fields.get(path).map_or("", String::as_str)
    }

    pub fn set(&mut self, path: &str, text: String) {
        if text.is_empty() {
            self.fields.remove(path);
        } else {
            self.fields.insert(path.to_owned(), text);
        }
    }

    /// Whether any field whose path starts with one of `prefixes` is filled.
    pub fn has_any(&self, prefixes: &[&str]) -> bool {
        self.fields.keys().any(|path| prefixes.iter().any(|prefix| path.starts_with(prefix)))
    }

    /// The rule as the engine reads it, and the problems found on the way there. A missing name
    /// is stood in for, so that the rest can be checked and described before there is one.
    pub fn check(&self) -> (Option<Rule>, Vec<Problem>) {
        let (mut document, mut problems) = (self.document(), Vec::new());
        if document["name"].is_null() {
            problems.push(Problem::new("name", "give the rule a name, such as `login`"));
            document["name"] = "unnamed".into();
        }
        // A document has room for one of each, so the engine would never see the other.
        let mut names = BTreeSet::new();
        let mut headers = self.reply_headers.iter().map(|(name, _)| name.trim());
        if let Some(name) = headers.find(|name| !name.is_empty() && !names.insert(*name)) {
            problems
                .push(Problem::new("response.headers", format!("`{name}` stands twice: keep one")));
        }
        let unfilled = self.unfilled_limits();
        if !unfilled.is_empty() {
            let advice = "give a count and a period, such as `100/min`";
            problems.extend(unfilled.into_iter().map(|path| Problem::new(path, advice)));
            return (None, problems);
        }
        let unplaced = |problem| Problem { line: None, column: None, ..problem };
        let rule = parse_rule(&document.to_string());
        let rule = rule.map_err(|found| problems.extend(found.0.into_iter().map(unplaced)));
        (rule.ok(), problems)
    }

    /// The paths of the limits, the rule's own and its overrides', that are still empty.
    pub fn unfilled_limits(&self) -> Vec<String> {
        let own = self.get("limit").trim().is_empty().then(|| "limit".to_owned());
        let rows = self.overrides.iter().enumerate().filter(|(_, row)| row.limit.trim().is_empty());
        own.into_iter().chain(rows.map(|(index, _)| format!("overrides[{index}].limit"))).collect()
    }

    /// The rule as a rule file would hold it, not yet checked.
    pub fn document(&self) -> Value {
        let mut rule = Value::Object(Map::new());
        let adapts = !self.get("adaptive.controller").is_empty();
        for (path, text) in &self.fields {
            let value = match &**path {
                path if path.starts_with("adaptive.") && !adapts => continue,
                path if PROSE.contains(&path) => Value::from(&**text),
                _ if text.trim().is_empty() => continue,
                path if LISTS.contains(&path) => list::split(text).into(),
                path if FLAGS.contains(&path) => true.into(),
                _ => text.trim().into(),
            };
            let fixed_cost = path == "cost.default" && self.get("cost.from").trim().is_empty();
            let path = if fixed_cost { "cost" } else { path };
            *path.split('.').fold(&mut rule, |parent, name| &mut parent[name]) = value;
        }
        let key_part = |(kind, name): &(String, String)| {
            Value::from(if takes_name(kind) { format!("{kind}:{name}") } else { kind.clone() })
        };
        let rows = [
            ("match", condition::document(&self.when)),
            ("unless", self.unless.iter().map(|rows| condition::document(rows)).collect()),
            ("key", self.key.iter().map(key_part).collect()),
            ("overrides", self.overrides.iter().map(OverrideRow::document).collect()),
        ];
        for (field, value) in rows {
            if value != Value::Array(Vec::new()) && value != Value::Object(Map::new()) {
                rule[field] = value;
            }
        }
        for (name, value) in &self.reply_headers {
            if !name.trim().is_empty() || !value.is_empty() {
                rule["response"]["headers"][name.trim()] = Value::from(&**value);
            }
        }
        rule
    }
}

pub fn takes_name(key_kind: &str) -> bool {
    matches!(key_kind, "header" | "query" | "cookie" | "jwt")
}

impl OverrideRow {
    pub fn by(by: &str, client: &str) -> Self {
        Self { by: by.to_owned(), client: client.to_owned(), ..Self::default() }
    }

    /// One for each part of the rule's key.
    pub fn values(&self) -> Vec<String> {
        list::split(&self.client)
    }

    fn of(entry: &Override) -> Self {
        let row = match (&entry.when, entry.fingerprint) {
            (Some(when), _) => Self { when: condition::rows(when), ..Self::by("match", "") },
            (None, Some(fingerprint)) => Self::by("fingerprint", &fingerprint.to_string()),
            (None, None) => Self::by("key", &list::join(&entry.key)),
        };
        let burst = entry.burst.map(|burst| burst.to_string()).unwrap_or_default();
        Self { limit: entry.limit.to_string(), burst, ..row }
    }

    fn document(&self) -> Value {
        let mut entry = Value::Object(Map::new());
        entry[&self.by] = match &*self.by {
            "match" => condition::document(&self.when),
            "key" => self.values().into(),
            _ => self.client.trim().into(),
        };
        for (field, text) in [("limit", self.limit.trim()), ("burst", self.burst.trim())] {
            if !text.is_empty() {
                entry[field] = text.into();
            }
        }
        entry
    }
}

/// The first problem at the field `path`, or anywhere inside it.
pub fn problem_at<'a>(problems: &'a [Problem], path: &str) -> Option<&'a str> {
    let inside = |problem: &&Problem| {
        let rest = problem.path.strip_prefix(path);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    };
    problems.iter().find(inside).map(|problem| problem.message.as_str())
}
