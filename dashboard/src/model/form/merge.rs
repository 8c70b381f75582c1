//! Two people's edits of one rule, put together.

use super::Form;

impl Form {
    /// With both its own changes to `base` and theirs. None if they changed one field differently.
    pub fn merged(&self, base: &Self, theirs: &Self) -> Option<Self> {
        let mut merged = Self {
            fields: Default::default(),
            when: changed(&self.when, &base.when, &theirs.when)?,
            unless: changed(&self.unless, &base.unless, &theirs.unless)?,
            key: changed(&self.key, &base.key, &theirs.key)?,
            overrides: changed(&self.overrides, &base.overrides, &theirs.overrides)
                .or_else(|| extended(&self.overrides, &base.overrides, &theirs.overrides))?,
            reply_headers: changed(
                &self.reply_headers,
                &base.reply_headers,
                &theirs.reply_headers,
            )?,
        };
        for path in self.fields.keys().chain(theirs.fields.keys()) {
            let [mine, base, theirs] = [self, base, theirs].map(|form| form.fields.get(path));
            merged
                .fields
                .extend(changed(&mine, &base, &theirs)?.map(|it| (path.clone(), it.clone())));
        }
        Some(merged)
    }
}

fn changed<T: Clone + PartialEq>(mine: &T, base: &T, theirs: &T) -> Option<T> {
    match (mine == base, theirs == base || theirs == mine) {
        (true, _) => Some(theirs.clone()),
        (false, true) => Some(mine.clone()),
        (false, false) => None,
    }
}

/// Rows that were only added, at either end, go to the same end of their list.
fn extended<T: Clone + PartialEq>(mine: &[T], base: &[T], theirs: &[T]) -> Option<Vec<T>> {
    let before = mine.strip_suffix(base).map(|added| [added, theirs]);
    let parts = before.or_else(|| Some([theirs, mine.strip_prefix(base)?]))?;
    Some(parts.concat())
}
