//! `--rules FILE`. The path is polled, because a change can arrive as a write, a rename, or a swap
//! of a symbolic link further up, and on file systems that send no events.

use std::{
    collections::HashSet,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use penstock_engine::rules;
use penstock_protocol::{
    api::WatchedFile,
    rules::{Problem, Problems, Rule, RuleFile},
};

use super::{Edit, EditError, FILE_AUTHOR, Rulebook, redact::discreet};
use crate::{cli::read_text, db::audit::Actor, server::now_ms};

pub const POLL: Duration = Duration::from_millis(200);

/// How long a file that could be cut short must stay unchanged before it is believed.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Watcher {
    path: PathBuf,
    /// The file as last seen, and since when. None: it was not there.
    stamp: Option<Stamp>,
    since: Instant,
    /// When to look at the contents, if that is still to be done.
    due: Option<Instant>,
    /// Empty until a file has been applied in this run.
    good_text: String,
}

type Stamp = (u64, u64, u64, i64, i64);

enum Suspicion {
    None,
    /// It lacks rules or ends early, as it would halfway through being written.
    Shorter,
    /// It also stops in the middle of a line.
    CutOff,
}

impl Watcher {
    /// Looks at the file at once. Without earlier rules to fall back on, a bad file is an error.
    pub fn start(path: &Path, book: &Rulebook) -> anyhow::Result<Self> {
        let (stamp, since) = (stamp(path), Instant::now());
        let mut watcher =
            Self { path: path.into(), stamp, since, due: None, good_text: String::new() };
        watcher.report(Ok(()), book);
        watcher.look(book, since);
        let error = book.watched().and_then(|file| file.error);
        if let (Some(error), None) = (error, book.current().saved_revision()) {
            anyhow::bail!("cannot use {}: {error}", path.display());
        }
        Ok(watcher)
    }

    /// Call it every [`POLL`]. It blocks.
    pub fn poll(&mut self, book: &Rulebook, now: Instant) {
        let seen = stamp(&self.path);
        if seen != self.stamp {
            (self.stamp, self.since, self.due) = (seen, now, Some(now));
            return;
        }
        if self.due.take_if(|due| *due <= now).is_some() {
            self.look(book, now);
        }
    }

    fn look(&mut self, book: &Rulebook, now: Instant) {
        let read = self.read();
        if stamp(&self.path) != self.stamp {
            return;
        }
        let outcome = match read {
            Ok((text, file)) => {
                match suspicion((&self.good_text, &book.current().file), (&text, &file)) {
                    Suspicion::Shorter if now < self.since + PATIENCE => {
                        self.due = Some(self.since + PATIENCE);
                        return;
                    }
                    Suspicion::CutOff => Err(whole_file(
                        "it seems cut short, as it has lost rules or text and stops in mid-line; if it \
                     is complete, end it with a line break",
                    )),
                    _ => self.apply(text, file, book),
                }
            }
            Err(error) => Err(error),
        };
        self.report(outcome, book);
    }

    fn read(&self) -> Result<(String, RuleFile), EditError> {
        let text = read_text(&self.path);
        let text = text.map_err(|error| whole_file(&format!("it cannot be read: {error:#}")))?;
        let file = rules::parse(&text)?;
        if file.rules.is_empty() && !text.contains("[]") {
            return Err(whole_file("it has no rules; to remove them all, write `rules: []`"));
        }
        Ok((text, file))
    }

    fn apply(&mut self, text: String, file: RuleFile, book: &Rulebook) -> Result<(), EditError> {
        let by = Actor { name: FILE_AUTHOR, now_ms: now_ms() };
        let edit = Edit { by, note: "", dry_run: false, base: None, rule: None, is_checked: true };
        book.edit(&edit, |_| Ok(file))?;
        self.good_text = text;
        Ok(())
    }

    fn report(&mut self, outcome: Result<(), EditError>, book: &Rulebook) {
        let mut status =
            WatchedFile { path: self.path.display().to_string(), ..Default::default() };
        match outcome {
            Ok(()) => {}
            Err(EditError::Invalid(Problems(problems))) => {
                status.error = problems.first().map(|problem| discreet(problem).to_string());
                status.problems = problems;
            }
            Err(other) => {
                status.error = Some(other.to_string());
                self.due = Some(Instant::now() + PATIENCE);
            }
        }
        let is_news = book.watched.lock().replace(status.clone()).as_ref() != Some(&status);
        let has_fallback = book.current().saved_revision().is_some();
        if let Some(error) = status.error.filter(|_| is_news && has_fallback) {
            tracing::error!(
                path = status.path,
                error,
                "refused the rule file; the last good rules stay"
            );
        }
    }
}

fn stamp(path: &Path) -> Option<Stamp> {
    let file = fs::metadata(path).ok()?;
    Some((file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

fn whole_file(message: &str) -> EditError {
    EditError::Invalid(Problem::new("", message).into())
}

/// YAML that is cut off at almost any point is still YAML. JSON is not.
fn suspicion((old_text, old): (&str, &RuleFile), (text, new): (&str, &RuleFile)) -> Suspicion {
    if old == new || text.trim_start().starts_with('{') {
        return Suspicion::None;
    }
    let kept: HashSet<_> = new.rules.iter().map(|rule| &rule.name).collect();
    let lost_rules = old.rules.iter().any(|rule| !kept.contains(&rule.name));
    let lines = |rule: &Rule| rules::to_yaml(rule).lines().count();
    let last_is_shorter = new.rules.last().is_some_and(|last| {
        old.rules.iter().any(|old| old.name == last.name && lines(last) < lines(old))
    });
    // After a restart there is no earlier text to show that only the last value was cut.
    let last_may_be_cut = old_text.is_empty()
        && !text.ends_with('\n')
        && new
            .rules
            .last()
            .is_some_and(|last| old.rules.iter().any(|old| old.name == last.name && old != last));
    let had_line_break = old_text.is_empty() || old_text.ends_with('\n');
    match lost_rules || last_is_shorter || last_may_be_cut || old_text.starts_with(text) {
        false => Suspicion::None,
        true if had_line_break && !text.ends_with('\n') => Suspicion::CutOff,
        true => Suspicion::Shorter,
    }
}
