//! Two people's edits of one rule, put together.

use super::Form;

impl Form {
    /// With both its own changes to `base` and theirs. None if they changed one field differently,
    /// or one took away what the other's change rests on.
    pub fn merged(&self, base: &Self, theirs: &Self) -> Option<Self> {
        if self.undermines(base, theirs) || theirs.undermines(base, self) {
            return None;
        }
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

    fn undermines(&self, base: &Self, other: &Self) -> bool {
        let adapts = |form: &Self| !form.get("adaptive.controller").is_empty();
        let is_adaptive = |(path, _): &(&String, &String)| path.starts_with("adaptive.");
        let [tuning, base_tuning] =
            [other, base].map(|form| form.fields.iter().filter(is_adaptive));

        (adapts(base) && !adapts(self) && adapts(other) && tuning.ne(base_tuning))
            || (self.key != base.key && other.key != self.key && other.overrides != base.overrides)
    }
}

fn changed<T: Clone + PartialEq>(mine: &T, base: &T, theirs: &T) -> Option<T> {
    match (mine == base, theirs == base || theirs == mine) {
        (true, _) => Some(theirs.clone()),
        (false, true) => Some(mine.clone()),
        (false, false) => None,
    }
}

/// Rows that were only added, in one place, go to the same end of their list or after the same row.
fn extended<T: Clone + PartialEq>(mine: &[T], base: &[T], theirs: &[T]) -> Option<Vec<T>> {
    let at = mine.iter().zip(base).take_while(|(mine, base)| mine == base).count();
    let added = mine[at..].strip_suffix(&base[at..])?;
    let place = match at {
        0 => 0,
        _ if at == base.len() => theirs.len(),
        _ => theirs.iter().position(|row| *row == base[at - 1])? + 1,
    };
    // The first row that fits applies, so none that the new ones were to beat may come before them.
    let mut moved = theirs[..place].iter().filter(|row| !base[..at].contains(row));
    if at < base.len() && moved.any(|row| base[at..].contains(row)) {
        return None;
    }
    Some([&theirs[..place], added, &theirs[place..]].concat())
}
