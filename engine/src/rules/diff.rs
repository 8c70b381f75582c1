//! What an edit changes, and which counts it restarts.

use std::collections::{BTreeMap, HashSet};

use foldhash::fast::FixedState;
use penstock_protocol::rules::{Diff, FieldChange, Rule, RuleChange, RuleFile, RuleSentence};
use serde::Serialize;
use serde_json::value::RawValue;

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
        fields: changes_in_rule(old, new),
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

/// An edit seldom touches more than a few of a rule's overrides, so only those are written out.
fn changes_in_rule(old: &Rule, new: &Rule) -> Vec<FieldChange> {
    let (mut before, mut after) = (old.overrides.as_slice(), new.overrides.as_slice());
    if before.len().max(after.len()) <= SHOWN {
        return changed_fields(old, new);
    }
    while let ([first, rest @ ..], [same, others @ ..]) = (before, after)
        && first == same
    {
        (before, after) = (rest, others);
    }
    let first = old.overrides.len() - before.len();
    while let ([rest @ .., last], [others @ .., same]) = (before, after)
        && last == same
    {
        (before, after) = (rest, others);
    }
    let mut changes = changed_fields(&old.without_overrides(), &new.without_overrides());
    if before != after {
        let same = old.overrides.len() - before.len();
        let written = [before, after].map(to_json);
        let [before, after] = written.each_ref().map(|json| items(Some(json)).unwrap_or_default());
        changes.push(change_in_list("overrides", [&before, &after], same, Some(first)));
    }
    changes
}

fn to_json<T: Serialize + ?Sized>(value: &T) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// Compares the written forms, so that no field can be overlooked.
fn changed_fields<T: Serialize>(old: &T, new: &T) -> Vec<FieldChange> {
    let mut changes = Vec::new();
    compare("", Some(&to_json(old)), Some(&to_json(new)), &mut changes);
    changes
}

/// Takes two values as JSON. Only what differs is looked into, and only what is shown becomes YAML.
fn compare(path: &str, old: Option<&str>, new: Option<&str>, changes: &mut Vec<FieldChange>) {
    if old == new {
        return;
    }
    if let Some((old, new)) = fields(old).zip(fields(new)) {
        for name in as_written(&new).chain(as_written(&old).filter(|name| !new.contains_key(*name)))
        {
            let [old, new] = [&old, &new].map(|side| side.get(name).map(|value| value.get()));
            compare(format!("{path}.{name}").trim_start_matches('.'), old, new, changes);
        }
        return;
    }
    changes.push(match items(old).zip(items(new)) {
        Some((old, new)) if old.len().max(new.len()) > SHOWN => {
            change_in_list(path, [&old, &new], 0, None)
        }
        _ => {
            let [before, after] = [old, new].map(|json| json.map(on_one_line));
            FieldChange { field: path.to_owned(), before, after }
        }
    });
}

type Fields<'a> = BTreeMap<String, &'a RawValue>;

/// None unless it is a mapping. A value that is left out counts as an empty one.
fn fields(json: Option<&str>) -> Option<Fields<'_>> {
    serde_json::from_str(json.unwrap_or("{}")).ok()
}

fn as_written<'a>(fields: &'a Fields) -> impl Iterator<Item = &'a String> {
    let by_place = fields.iter().map(|(name, value)| (value.get().as_ptr(), name));
    by_place.collect::<BTreeMap<_, _>>().into_values()
}

/// None unless it is a list. A value that is left out counts as an empty one.
fn items(json: Option<&str>) -> Option<Vec<&str>> {
    let items: Vec<&RawValue> = serde_json::from_str(json.unwrap_or("[]")).ok()?;
    Some(items.into_iter().map(RawValue::get).collect())
}

/// Each list also has `same` entries, not given, that the other has too. Where places matter,
/// `first` is the index of the first entry that is given.
fn change_in_list(
    path: &str,
    [old, new]: [&[&str]; 2],
    same: usize,
    first: Option<usize>,
) -> FieldChange {
    let [(removed, kept), (added, kept_now)] = [(old, new), (new, old)].map(|(list, other)| {
        let other: HashSet<_, FixedState> = other.iter().collect();
        list.iter().copied().enumerate().partition::<Vec<_>, _>(|(_, entry)| !other.contains(entry))
    });
    let is_reordered = kept.iter().zip(&kept_now).any(|((_, was), (_, is))| was != is);
    let before = summary(&removed, same + kept.len(), first);
    let after = match summary(&added, same + kept_now.len(), first) {
        after if !is_reordered => after,
        after if after == before => Some("the same entries, in another order".to_owned()),
        after => after.map(|after| after + ", in another order"),
    };
    FieldChange { field: path.to_owned(), before, after }
}

fn summary(own: &[(usize, &str)], unchanged: usize, first: Option<usize>) -> Option<String> {
    let show = |(index, entry): &(usize, &str)| match first {
        Some(first) => format!("#{} {}", first + index + 1, on_one_line(entry)),
        None => on_one_line(entry),
    };
    let mut shown: Vec<_> = own.iter().take(SHOWN).map(show).collect();
    if own.len() > SHOWN {
        shown.push(format!("… {} more", own.len() - SHOWN));
    }
    if unchanged > 0 {
        shown.push(format!("… {unchanged} unchanged"));
    }
    (!shown.is_empty()).then(|| format!("[{}]", shown.join(", ")))
}
