//! What an edit changes, and which counts it restarts.

use std::collections::{BTreeMap, BTreeSet};

use penstock_protocol::{
    document::{Document, Kind, Node},
    rules::{Diff, FieldChange, Rule, RuleChange, RuleFile, RuleSentence},
};
use serde::Serialize;

use super::{describe, write::on_one_line};

/// A list with more entries than this shows only those that differ, and no more of them than this.
const SHOWN: usize = 10;

pub fn diff(old: &RuleFile, new: &RuleFile) -> Diff {
    let (old_rules, new_rules) = (by_name(old), by_name(new));
    let only_in = |file: &RuleFile, other: &BTreeMap<&str, &Rule>| {
        let rules = file.rules.iter().filter(|rule| !other.contains_key(rule.name.as_str()));
        rules
            .map(|rule| RuleSentence { name: rule.name.clone(), sentence: describe(rule) })
            .collect()
    };
    let kept =
        || new.rules.iter().filter_map(|new| Some((*old_rules.get(new.name.as_str())?, new)));
    let changed = kept().filter(|(old, new)| old != new).map(|(old, new)| RuleChange {
        name: new.name.clone(),
        fields: changed_fields(old, new),
        restarts: restarts_counts(old, new),
    });
    let old_order = old.rules.iter().filter(|rule| new_rules.contains_key(rule.name.as_str()));
    Diff {
        settings: changed_fields(&old.settings, &new.settings),
        added: only_in(new, &old_rules),
        removed: only_in(old, &new_rules),
        changed: changed.collect(),
        reordered: old_order.zip(kept()).any(|(old, (_, new))| old.name != new.name),
        restarts_ipv6: old.settings.ipv6_prefix != new.settings.ipv6_prefix,
    }
}

/// Whether a rule's counts start afresh when it is edited from `old` to `new`.
pub fn restarts_counts(old: &Rule, new: &Rule) -> bool {
    old.name != new.name
        || old.key != new.key
        || old.effective_algorithm() != new.effective_algorithm()
        || old.effective_scope() != new.effective_scope()
}

fn by_name(file: &RuleFile) -> BTreeMap<&str, &Rule> {
    file.rules.iter().map(|rule| (rule.name.as_str(), rule)).collect()
}

/// Compares the written forms, so that no field can be overlooked.
fn changed_fields<T: Serialize>(old: &T, new: &T) -> Vec<FieldChange> {
    let [old, new] = [old, new].map(|value| serde_json::to_string(value).unwrap_or_default());
    let mut changes = Vec::new();
    if let (Ok(old), Ok(new)) = (Document::of_any_size(&old), Document::of_any_size(&new)) {
        compare("", old.root(), new.root(), &mut changes);
    }
    changes
}

fn compare(path: &str, old: Option<Node>, new: Option<Node>, changes: &mut Vec<FieldChange>) {
    let all_are = |kind| old.iter().chain(&new).all(|node| node.kind() == kind);
    if all_are(Kind::Map) {
        let [old, new] = [old, new].map(|node| node.map(Node::fields).unwrap_or_default());
        let mut sides: BTreeMap<&str, (Option<Node>, Option<Node>)> = BTreeMap::new();
        for (name, value) in &old {
            sides.entry(name.text().unwrap_or_default()).or_default().0 = Some(*value);
        }
        for (name, value) in &new {
            sides.entry(name.text().unwrap_or_default()).or_default().1 = Some(*value);
        }
        for name in new.iter().chain(&old).filter_map(|(name, _)| name.text()) {
            if let Some((old, new)) = sides.remove(name) {
                compare(format!("{path}.{name}").trim_start_matches('.'), old, new, changes);
            }
        }
        return;
    }
    let is_long = old.iter().chain(&new).any(|node| node.items().nth(SHOWN).is_some());
    let [before, after] = if is_long && all_are(Kind::List) {
        let [old, new] = [old, new]
            .map(|node| node.map(|list| list.items().map(on_one_line).collect::<Vec<_>>()));
        if old == new {
            return;
        }
        [
            old.as_deref().map(|old| entries_only_in(old, new.as_deref())),
            new.as_deref().map(|new| entries_only_in(new, old.as_deref())),
        ]
    } else {
        let shown = [old, new].map(|node| node.map(on_one_line));
        if shown.first() == shown.last() {
            return;
        }
        shown
    };
    let is_reordered = before == after;
    let after =
        if is_reordered { Some("the same entries, in another order".to_owned()) } else { after };
    changes.push(FieldChange { field: path.to_owned(), before, after });
}

fn entries_only_in(list: &[String], other: Option<&[String]>) -> String {
    let other: BTreeSet<_> = other.unwrap_or_default().iter().collect();
    let own: Vec<&str> =
        list.iter().filter(|entry| !other.contains(entry)).map(|entry| &**entry).collect();
    let mut shown: Vec<String> = own.iter().take(SHOWN).map(|entry| (*entry).to_owned()).collect();
    if own.len() > SHOWN {
        shown.push(format!("… {} more", own.len() - SHOWN));
    }
    if list.len() > own.len() {
        shown.push(format!("… {} unchanged", list.len() - own.len()));
    }
    format!("[{}]", shown.join(", "))
}
