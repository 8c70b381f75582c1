//! The watched file, on a real folder and virtual time.

use std::{
    fs,
    os::unix::fs::symlink,
    path::PathBuf,
    time::{Duration, Instant},
};

use tempfile::TempDir;

use super::{watch::Watcher, *};

const TWO_RULES: &str = "\
rules:
  - name: login
    limit: 5/min
    key: ip
  - name: search
    limit: 100/min
    match: {paths: /search}
";

struct Watching {
    book: Rulebook,
    watcher: Watcher,
    now: Instant,
    folder: TempDir,
}

impl Watching {
    /// Laid out as Kubernetes mounts a ConfigMap.
    fn start(text: &str) -> anyhow::Result<Self> {
        let folder = TempDir::new()?;
        let path = |name| folder.path().join(name);
        fs::create_dir(path("first"))?;
        fs::write(path("first/rules.yaml"), text)?;
        symlink("first", path("..data"))?;
        symlink("..data/rules.yaml", path("rules.yaml"))?;
        let book = Rulebook::load(Arc::new(Db::open(&path("penstock.db"))?), Changes::default())?;
        let watcher = Watcher::start(&path("rules.yaml"), &book)?;
        Ok(Self { book, watcher, now: Instant::now(), folder })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&mut self, text: &str) -> &mut Self {
        fs::write(self.path("rules.yaml"), text).unwrap();
        self
    }

    /// The revision in force after that long, and the file's error.
    fn after(&mut self, seconds: u64) -> (u64, Option<String>) {
        let until = self.now + Duration::from_secs(seconds);
        while self.now < until {
            self.now += watch::POLL;
            self.watcher.poll(&self.book, self.now);
        }
        (self.book.current().revision.number, self.book.watched().unwrap().error)
    }
}

#[test]
fn a_swap_of_the_folders_link_is_followed() {
    let mut file = Watching::start(TWO_RULES).unwrap();
    fs::create_dir(file.path("second")).unwrap();
    fs::write(file.path("second/rules.yaml"), TWO_RULES.replace("5/min", "6/min")).unwrap();
    symlink("second", file.path("..next")).unwrap();
    fs::rename(file.path("..next"), file.path("..data")).unwrap();
    assert_eq!(file.after(1), (2, None));
    assert_eq!(file.book.current().rule("login").unwrap().limit.to_string(), "6/min");
}

#[test]
fn a_writer_that_stalls_at_any_byte_changes_nothing() {
    let mut file = Watching::start(TWO_RULES).unwrap();
    let edited = TWO_RULES.replace("5/min", "6/min");
    // Without its last line break the text is whole.
    for length in 0..edited.len() - 1 {
        assert_eq!(file.write(&edited[..length]).after(4).0, 1, "{:?}", &edited[..length]);
    }
    assert_eq!(file.write(&edited).after(1), (2, None));
}

#[test]
fn a_file_that_stays_broken_is_reported_until_it_is_mended() {
    let mut file = Watching::start(TWO_RULES).unwrap();
    let cut_off = &TWO_RULES[..TWO_RULES.find("/min").unwrap() + 2];
    for (text, reason) in [
        ("", "empty"),
        ("settings: {headers: none}\n", "rules: []"),
        (cut_off, "cut short"),
        (&TWO_RULES.replace("100/min", "lots"), "line 6: rules[1].limit"),
    ] {
        let (revision, error) = file.write(text).after(60);
        assert_eq!(revision, 1);
        assert!(error.as_ref().is_some_and(|error| error.contains(reason)), "{error:?}");
    }
    fs::remove_file(file.path("first/rules.yaml")).unwrap();
    assert!(file.after(1).1.unwrap().contains("cannot be read"));
    assert_eq!(file.write(TWO_RULES).after(1), (1, None));
}

#[test]
fn rules_are_removed_once_the_file_has_stayed_that_way() {
    let mut file = Watching::start(TWO_RULES).unwrap();
    assert_eq!(file.write("rules: []\n").after(4), (1, None));
    assert_eq!(file.after(2), (2, None));
}

#[test]
fn an_error_does_not_quote_a_secret() {
    let mut file = Watching::start(TWO_RULES).unwrap();
    for line in ["overrides: [{key: sk-secret, limit: 9/s}]", "overrides: [{key: 'sk-secret]"] {
        let text = format!("rules:\n  - name: a\n    limit: 1/s\n    key: ip\n    {line}\n");
        let error = file.write(&text).after(1).1.unwrap();
        assert!(error.contains("line ") && !error.contains("sk-secret"), "{error}");
    }
}

#[test]
fn a_bad_file_stops_a_server_that_has_no_earlier_rules() {
    let error = Watching::start("rules: [{name: a}]").err().unwrap().to_string();
    assert!(error.contains("rules.yaml") && error.contains("limit"), "{error}");
}

#[test]
fn a_restart_does_not_apply_a_file_that_was_cut_off() {
    let mut file = Watching::start(TWO_RULES).unwrap();
    for length in 0..TWO_RULES.len() - 1 {
        file.write(&TWO_RULES[..length]);
        file.watcher = Watcher::start(&file.path("rules.yaml"), &file.book).unwrap();
        assert_eq!(file.book.current().revision.number, 1, "{:?}", &TWO_RULES[..length]);
    }
}

#[test]
fn pruning_keeps_the_newest_revisions_whole() {
    let mut file = Watching::start(TWO_RULES).unwrap();
    for limit in 10..19 {
        let padding = " ".repeat(limit);
        file.write(&TWO_RULES.replace("5/min", &format!("{limit}/min{padding}"))).after(1);
    }
    let db = &file.book.db;
    let ninth = db.read(|db| db::rules::file_at(db, 9)).unwrap();
    for (bytes, kept) in [(800, vec![10, 9, 8]), (0, vec![10]), (800, vec![10])] {
        db.write(|db| db::rules::prune(db, bytes)).unwrap();
        let page = db::Page { before: i64::MAX, limit: 50 };
        let history = db.read(|db| db::rules::history(db, page)).unwrap();
        assert_eq!(history.iter().map(|entry| entry.number).collect::<Vec<_>>(), kept);
        assert_eq!(db.read(|db| db::rules::file_at(db, 9)).unwrap(), ninth);
        assert_eq!(db.read(|db| db::rules::file_at(db, 10)).unwrap(), file.book.current().file);
    }
}
