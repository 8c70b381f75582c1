//! The rules in force, and every change to them.

mod edition;
mod redact;
mod summary;
#[cfg(test)]
mod tests;
pub mod watch;

use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use penstock_engine::rules::{self, MAX_FILE_BYTES};
use penstock_protocol::{
    api::{HistoryEntry, Saved, WatchedFile},
    rules::{Diff, Problem, Problems, RuleFile},
    sync::Revision,
};

pub use self::{
    edition::Edition,
    redact::{hide_secrets, may_quote_secret},
};
use crate::{
    db::{self, Db, DbError, audit::Actor},
    server::Changes,
};

/// The author of revisions that come from the watched file.
pub const FILE_AUTHOR: &str = "file";

/// About a million edits of an ordinary rule.
const HISTORY_BYTES: usize = 256 << 20;

pub struct Rulebook {
    current: RwLock<Arc<Edition>>,
    /// Held from reading the rules to publishing their successor, so no edit is lost to another.
    /// The value is how many more bytes the history may gain before it is pruned.
    editing: Mutex<usize>,
    watched: Mutex<Option<WatchedFile>>,
    db: Arc<Db>,
    changes: Changes,
}

pub struct Edit<'a> {
    pub by: Actor<'a>,
    pub note: &'a str,
    pub dry_run: bool,
    /// The revision that the editor started from.
    pub base: Option<&'a Revision>,
    /// The one rule that must be unchanged since `base`. None: the whole file.
    pub rule: Option<&'a str>,
    /// Whether the whole new file comes from [`rules::parse`], and so needs no second check.
    pub is_checked: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum EditError {
    #[error(transparent)]
    Invalid(#[from] Problems),
    #[error(
        "someone else has changed this, and revision {0} is now in force; read it and try again"
    )]
    Conflict(u64),
    #[error(
        "this would replace what is there; send If-Match with the ETag that you read, or \
         `If-Match: *` to overwrite"
    )]
    Unconditional,
    #[error("there is no rule with this name")]
    NoSuchRule,
    #[error("the rules come from the file {0}; edit that instead")]
    Watched(String),
    #[error("nothing was saved: {0}")]
    Storage(#[from] DbError),
}

impl Rulebook {
    pub fn load(db: Arc<Db>, changes: Changes) -> anyhow::Result<Self> {
        let number = db.read(db::rules::newest)?;
        let file = db.read(|db| db::rules::file_at(db, number))?;
        let edition = Edition::new(Revision { database: db.id.clone(), number }, file, None)?;
        let current = RwLock::new(Arc::new(edition));
        Ok(Self { current, editing: Mutex::default(), watched: Mutex::default(), db, changes })
    }

    pub fn current(&self) -> Arc<Edition> {
        self.current.read().clone()
    }

    pub fn watched(&self) -> Option<WatchedFile> {
        self.watched.lock().clone()
    }

    /// Saves what `change` makes of the rules in force. Blocks until that is on disk.
    pub fn edit(
        &self,
        edit: &Edit,
        change: impl FnOnce(&Edition) -> Result<RuleFile, EditError>,
    ) -> Result<Saved, EditError> {
        if let Some(file) = self.watched().filter(|_| edit.by.name != FILE_AUTHOR && !edit.dry_run)
        {
            return Err(EditError::Watched(file.path));
        }
        let mut until_pruning = self.editing.lock();
        let old = self.current();
        self.check_base(edit, &old.revision)?;
        let new = successor(&old, change(&old)?, edit)?;

        let diff = rules::diff(&old.file, &new.file);
        // Even an empty first revision matters: it replaces the proxies' inline rules.
        let changed = old.file != new.file || old.saved_revision().is_none();
        if edit.dry_run || !changed {
            return Ok(Saved { revision: old.revision.clone(), changed, diff });
        }
        let bytes = self.store(edit, &old, &new, &diff)?;
        let revision = new.revision.clone();
        *self.current.write() = Arc::new(new);
        self.changes.announce();
        *until_pruning = until_pruning.checked_sub(bytes).unwrap_or_else(|| {
            let _reported = self.db.write(|db| db::rules::prune(db, HISTORY_BYTES));
            HISTORY_BYTES / 4
        });
        Ok(Saved { revision, changed, diff })
    }

    fn check_base(&self, edit: &Edit, newest: &Revision) -> Result<(), EditError> {
        let Some(base) = edit.base.filter(|base| *base != newest) else { return Ok(()) };
        let changed_in = match edit.rule {
            Some(rule) => self.db.read(|db| db::rules::last_change(db, rule))?,
            None => newest.number,
        };
        if base.database == newest.database && (changed_in..=newest.number).contains(&base.number) {
            return Ok(());
        }
        Err(EditError::Conflict(newest.number))
    }

    /// Returns how many bytes the history has gained.
    fn store(
        &self,
        edit: &Edit,
        old: &Edition,
        new: &Edition,
        diff: &Diff,
    ) -> Result<usize, DbError> {
        let entry = HistoryEntry {
            number: new.revision.number,
            at_ms: edit.by.now_ms,
            author: edit.by.name.to_owned(),
            note: edit.note.to_owned(),
            summary: summary::of(diff),
        };
        let (files, touched) = ((&old.file, &new.file), new.changes_since(old));
        let bytes = self.db.write(|db| db::rules::add_revision(db, &entry, files, &touched))?;
        let HistoryEntry { number, author, summary, .. } = entry;
        tracing::info!(by = author, revision = number, summary, "saved rules");
        Ok(bytes)
    }
}

/// Rules that are each sound can still be too many, or too large, together.
fn successor(old: &Edition, file: RuleFile, edit: &Edit) -> Result<Edition, Problems> {
    let mut problems = if edit.is_checked { Vec::new() } else { rules::check(&file) };
    problems.extend(redact::find_hidden(&file));
    if !problems.is_empty() {
        // Whoever edits one rule expects paths that start inside it.
        let position = edit.rule.map(|name| old.position(name).unwrap_or(old.file.rules.len()));
        if let Some(prefix) = position.map(|position| format!("rules[{position}].")) {
            for Problem { path, .. } in &mut problems {
                *path = path.trim_start_matches(&prefix).to_owned();
            }
        }
        return Err(Problems(problems));
    }
    let revision = Revision { number: old.revision.number + 1, ..old.revision.clone() };
    let edition = Edition::new(revision, file, Some(old))
        .map_err(|error| Problem::new("", error.to_string()))?;
    if edition.json_bytes() > MAX_FILE_BYTES {
        let message = format!("written out as JSON, the rules exceed {} MiB", MAX_FILE_BYTES >> 20);
        return Err(Problem::new("", message).into());
    }
    Ok(edition)
}
