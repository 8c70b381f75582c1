//! From YAML or JSON to checked rules.

use penstock_protocol::{
    config::FilterConfig,
    document::{Document, Kind, Node},
    rules::{Problem, Problems, Rule, RuleFile},
};
use serde::de::DeserializeOwned;

use super::{
    MAX_OVERRIDES, MAX_PROBLEMS, MAX_RULES,
    check::{check, check_config, check_rule},
};

/// Reads and checks a rule file.
pub fn parse(text: &str) -> Result<RuleFile, Problems> {
    read_checked(&Document::new(text)?, |root| root.read_file(), check)
}

/// Reads and checks the filter's configuration.
pub fn parse_config(text: &str) -> Result<FilterConfig, Problems> {
    read_checked(&Document::new(text)?, |root| root.read_config(), check_config)
}

/// Reads and checks a filter configuration, or a rule file as one with its other fields at their
/// defaults.
pub fn parse_either(text: &str) -> Result<FilterConfig, Problems> {
    let document = Document::new(text)?;
    let has = |name: &&str| document.root().and_then(|root| root.field(name)).is_some();
    if ["admin", "group", "max_keys"].iter().any(has) {
        return read_checked(&document, |root| root.read_config(), check_config);
    }
    let file = read_checked(&document, |root| root.read_file(), check)?;
    Ok(FilterConfig { file, ..FilterConfig::default() })
}

/// Reads and checks one rule. Paths start inside it: `match.paths[0]`.
pub fn parse_rule(text: &str) -> Result<Rule, Problems> {
    read_checked(&Document::new(text)?, |root| root.read_rule(""), check_rule)
}

/// As [`parse_rule`], with a name for a rule that states none.
pub fn parse_rule_or_name(text: &str, name: &str) -> Result<Rule, Problems> {
    let mut document = Document::new(text)?;
    document.supply("name", name)?;
    read_checked(&document, |root| root.read_rule(""), check_rule)
}

/// Reads any type as leniently as a rule file, and checks nothing further. The type must not ask
/// what a scalar is, as `flatten`, `untagged` and `serde_json::Value` do: every scalar is text.
pub fn read<T: DeserializeOwned>(text: &str) -> Result<T, Problems> {
    read_checked(&Document::new(text)?, |root| root.read(""), |_| Vec::new())
}

fn read_checked<T>(
    document: &Document,
    read: fn(Node) -> Result<T, Problem>,
    check: fn(&T) -> Vec<Problem>,
) -> Result<T, Problems> {
    let root = root(document)?;
    let value = read(root).map_err(|first| with_other_rules(first, root))?;
    match check(&value) {
        problems if problems.is_empty() => Ok(value),
        problems => Err(Problems(problems.into_iter().map(|one| document.locate(one)).collect())),
    }
}

/// Refuses an empty file, and one with too much in it before any memory goes to its rules.
fn root<'a>(document: &'a Document) -> Result<Node<'a>, Problem> {
    let Some(root) = document.root() else {
        let message = "the file is empty: for no rules at all, write `rules: []`";
        return Err(Problem { line: Some(1), column: Some(1), ..Problem::new("", message) });
    };
    let mut overrides = count(root, "overrides");
    for rule in root.field("rules").into_iter().flat_map(Node::items) {
        overrides += count(rule, "overrides");
    }
    let message = if count(root, "rules") > MAX_RULES {
        format!("there are more than {MAX_RULES} rules: overrides can tell clients apart")
    } else if overrides > MAX_OVERRIDES {
        format!("there are more than {MAX_OVERRIDES} overrides: match on a plan's header or claim")
    } else {
        return Ok(root);
    };
    Err(document.locate(Problem::new("rules", message)))
}

fn count(mapping: Node, list: &str) -> usize {
    mapping.field(list).map_or(0, |list| list.items().count())
}

/// Reading stops at the first problem. Each rule is tried alone, so that one run reports them all.
fn with_other_rules(mut first: Problem, root: Node) -> Problems {
    if root.kind() == Kind::List && root.items().any(|item| item.field("limit").is_some()) {
        first.message = "the list of rules needs a line `rules:` above it".to_owned();
    }
    let mut problems = vec![first];
    let rules = root.field("rules").filter(|rules| rules.kind() == Kind::List);
    for (index, rule) in rules.into_iter().flat_map(Node::items).enumerate() {
        if problems.len() == MAX_PROBLEMS {
            break;
        }
        let problem = rule.read_rule(&format!("rules[{index}]")).err();
        problems.extend(problem.filter(|problem| problems.first() != Some(problem)));
    }
    Problems(problems)
}
