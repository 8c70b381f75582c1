use std::fmt;

use serde::{Deserialize, Serialize};

/// What an edit changes. Prints one change to a line.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct Diff {
    pub settings: Vec<FieldChange>,
    pub added: Vec<RuleSentence>,
    pub removed: Vec<RuleSentence>,
    pub changed: Vec<RuleChange>,
    /// The rules stand in another order, which changes no result.
    pub reordered: bool,
    /// `ipv6_prefix` changed, so the counts of IPv6 clients start afresh.
    pub restarts_ipv6: bool,
}

/// A rule that was added or removed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct RuleSentence {
    pub name: String,
    /// Such as "5 per minute per IP on POST /login".
    pub sentence: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct RuleChange {
    pub name: String,
    pub fields: Vec<FieldChange>,
    /// Its key, algorithm or scope changed, so its counts start afresh.
    pub restarts: bool,
}

/// One field's values, each as a line of YAML. A long list shows only the entries that differ.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct FieldChange {
    /// Such as `limit` or `match.paths`.
    pub field: String,
    /// None: left at its default.
    pub before: Option<String>,
    pub after: Option<String>,
}

impl Diff {
    pub fn is_empty(&self) -> bool {
        crate::is_default(self)
    }

    /// The names of the rules whose counts start afresh.
    pub fn restarted(&self) -> impl Iterator<Item = &str> {
        self.changed.iter().filter(|rule| rule.restarts).map(|rule| rule.name.as_str())
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.settings.is_empty() {
            let note = if self.restarts_ipv6 { " (counts of IPv6 clients restart)" } else { "" };
            writeln!(f, "~ settings{note}")?;
            self.settings.iter().try_for_each(|field| writeln!(f, "    {field}"))?;
        }
        for (sign, rules) in [('+', &self.added), ('-', &self.removed)] {
            rules
                .iter()
                .try_for_each(|rule| writeln!(f, "{sign} {}: {}", rule.name, rule.sentence))?;
        }
        for rule in &self.changed {
            writeln!(f, "~ {}{}", rule.name, if rule.restarts { " (counts restart)" } else { "" })?;
            rule.fields.iter().try_for_each(|field| writeln!(f, "    {field}"))?;
        }
        if self.reordered {
            writeln!(f, "~ the order of the rules")?;
        }
        Ok(())
    }
}

impl fmt::Display for FieldChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [before, after] =
            [&self.before, &self.after].map(|v| v.as_deref().unwrap_or("(unset)"));
        write!(f, "{}: {before} -> {after}", self.field)
    }
}
