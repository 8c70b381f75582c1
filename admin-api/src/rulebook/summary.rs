use penstock_protocol::rules::Diff;

const NAMES_SHOWN: usize = 3;

/// One line for the history. It holds no values, so anyone may see it.
pub fn of(diff: &Diff) -> String {
    let parts = [
        listed("added", diff.added.iter().map(|rule| &*rule.name)),
        listed("changed", diff.changed.iter().map(|rule| &*rule.name)),
        listed("removed", diff.removed.iter().map(|rule| &*rule.name)),
        (!diff.settings.is_empty()).then(|| "changed the settings".to_owned()),
        diff.reordered.then(|| "reordered the rules".to_owned()),
        diff.is_empty().then(|| "no rules".to_owned()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

fn listed<'a>(verb: &str, names: impl ExactSizeIterator<Item = &'a str>) -> Option<String> {
    let count = names.len();
    let shown = names.take(NAMES_SHOWN).collect::<Vec<_>>().join(", ");
    match count {
        0 => None,
        1..=NAMES_SHOWN => Some(format!("{verb} {shown}")),
        _ => Some(format!("{verb} {shown} and {} more", count - NAMES_SHOWN)),
    }
}
