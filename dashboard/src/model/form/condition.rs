//! A `match` block as rows: what is looked at, how, and the values.

use penstock_protocol::rules::{Match, ValuePattern};
use serde_json::{Map, Value, json};

use super::list;

/// What a row can look at: the field of `match`, its label, and an example.
pub const SUBJECTS: [(&str, &str, &str); 8] = [
    ("paths", "Path", "/login, /api/**"),
    ("methods", "Method", "GET, POST"),
    ("hosts", "Host", "api.example.com, *.example.org"),
    ("ips", "Client address", "10.0.0.0/8"),
    ("headers", "Header", "free, trial"),
    ("query", "Query parameter", "csv, pdf"),
    ("jwt", "JWT claim", "free, trial"),
    ("routes", "Envoy route", "checkout"),
];

pub const TESTS: [(&str, &str); 3] =
    [("", "is one of"), ("regex", "matches regex"), ("present", "is present")];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Condition {
    /// One of [`SUBJECTS`].
    pub subject: String,
    /// The header, parameter or claim.
    pub name: String,
    /// One of [`TESTS`].
    pub test: String,
    pub values: String,
}

impl Condition {
    pub fn on(subject: &str) -> Self {
        Self { subject: subject.to_owned(), ..Self::default() }
    }

    /// A row on the first subject that `rows` has room for.
    pub fn after(rows: &[Self]) -> Self {
        let mut fresh = SUBJECTS.iter().map(|(subject, ..)| Self::on(subject));
        fresh.find(|new| !rows.iter().any(|row| row.joins(new))).unwrap_or(Self::on("headers"))
    }

    pub fn is_named(&self) -> bool {
        matches!(&*self.subject, "headers" | "query" | "jwt")
    }

    /// Whether the two rows fill one list, so that either is enough.
    pub fn joins(&self, other: &Self) -> bool {
        self.field() == other.field()
    }

    /// The row's place below its `match`, as the engine names it in a problem.
    pub fn field(&self) -> String {
        match (&*self.subject, self.name.trim()) {
            ("headers", name) => format!("headers.{}", name.to_ascii_lowercase()),
            (subject, name) if self.is_named() => format!("{subject}.{name}"),
            (subject, _) => subject.to_owned(),
        }
    }

    fn entries(&self) -> Vec<Value> {
        let entry = |entry: list::Entry| match entry {
            list::Entry { text, quoted: true } if self.is_named() => vec![json!({ "exact": text })],
            // Lines that are pasted into an input arrive with spaces between them.
            list::Entry { text, quoted: false } if self.subject == "paths" => {
                text.replace(" /", ",/").split(',').map(|path| path.trim_end().into()).collect()
            }
            list::Entry { text, .. } => vec![text.into()],
        };
        match &*self.test {
            "present" if self.is_named() => vec!["*".into()],
            "regex" if self.is_named() => vec![json!({ "regex": self.values })],
            _ => list::entries(&self.values).into_iter().flat_map(entry).collect(),
        }
    }
}

pub fn rows(when: &Match) -> Vec<Condition> {
    let ips: Vec<String> = when.ips.iter().map(ToString::to_string).collect();
    let plain = [
        ("paths", &when.paths),
        ("methods", &when.methods),
        ("hosts", &when.hosts),
        ("ips", &ips),
        ("routes", &when.routes),
    ];
    let filled = plain.into_iter().filter(|(_, values)| !values.is_empty());
    let row = |(subject, values): (&str, &Vec<String>)| Condition {
        values: list::join(values),
        ..Condition::on(subject)
    };
    let mut rows: Vec<_> = filled.map(row).collect();
    for (subject, names) in [("headers", &when.headers), ("query", &when.query), ("jwt", &when.jwt)]
    {
        for (name, patterns) in names {
            let exact = |pattern: &ValuePattern| match pattern {
                ValuePattern::Exact(value) => Some(value.clone()),
                _ => None,
            };
            for run in patterns.chunk_by(|a, b| exact(a).and(exact(b)).is_some()) {
                let (test, values) = match run {
                    [ValuePattern::Any] => ("present", String::new()),
                    [ValuePattern::Regex(regex)] => ("regex", regex.clone()),
                    _ => ("", list::join(&run.iter().filter_map(exact).collect::<Vec<_>>())),
                };
                let (name, test) = (name.clone(), test.to_owned());
                rows.push(Condition { name, test, values, ..Condition::on(subject) });
            }
        }
    }
    rows
}

/// A row with nothing typed in it sets no condition.
pub fn document(rows: &[Condition]) -> Value {
    let mut when = Value::Object(Map::new());
    for row in rows {
        let entries = row.entries();
        let field = row.field();
        let slot = match field.split_once('.') {
            None | Some((_, "")) if entries.is_empty() => continue,
            None => &mut when[&field],
            Some((subject, name)) => &mut when[subject][name],
        };
        match slot {
            Value::Array(earlier) => earlier.extend(entries),
            _ => *slot = entries.into(),
        }
    }
    when
}
