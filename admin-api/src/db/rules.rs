use std::ops::Range;

use penstock_protocol::{api::HistoryEntry, rules::RuleFile};
use rusqlite::{Connection, OptionalExtension, Result, Row, params};

use super::{Page, json_column, rows, to_json};

const ENTRY: &str = "SELECT number, at_ms, author, note, summary FROM (SELECT * FROM revisions
    WHERE number > coalesce((SELECT CAST(value AS INTEGER) FROM meta WHERE name = 'pruned'), 0))";
const MAX_MARKS: u32 = 100;
/// What a row takes besides its JSON, with its share of the indexes and of its revision.
const ROW_BYTES: usize = 200;

/// Stores `entry` as the step from `old` to `new`, which differ in the rules named by `touched`.
/// Returns the bytes that it takes, as [`prune`] counts them.
pub fn add_revision(
    db: &Connection,
    entry: &HistoryEntry,
    (old, new): (&RuleFile, &RuleFile),
    touched: &[(&str, Option<&str>)],
) -> Result<usize> {
    let HistoryEntry { number, at_ms, author, note, summary } = entry;
    let values = params![number, at_ms, author, note, summary];
    db.execute("INSERT INTO revisions VALUES (?, ?, ?, ?, ?)", values)?;
    let mut bytes = 0;
    if old.settings != new.settings || names(old) != names(new) {
        let names = to_json(&names(new))?;
        let values = params![number, to_json(&new.settings)?, names];
        db.execute("INSERT INTO outlines VALUES (?, ?, ?)", values)?;
        bytes += ROW_BYTES + names.len();
    }
    let mut insert = db.prepare_cached("INSERT INTO rule_versions VALUES (?, ?, ?)")?;
    for (name, json) in touched {
        insert.execute(params![name, number, json])?;
        bytes += ROW_BYTES + json.map_or(0, str::len);
    }
    Ok(bytes)
}

/// Forgets the oldest revisions, so that the rest take about `bytes`. The newest always stays.
pub fn prune(db: &Connection, bytes: usize) -> Result<()> {
    let sql = "SELECT max(revision) FROM
        (SELECT revision, sum(size) OVER (ORDER BY revision DESC) AS total FROM
            (SELECT revision, ?2 + coalesce(octet_length(rule), 0) AS size FROM rule_versions
             UNION ALL SELECT revision, ?2 + octet_length(names) FROM outlines))
        WHERE total > ?1 AND revision < (SELECT max(number) FROM revisions)";
    let Some(last) = db.query_row(sql, [bytes, ROW_BYTES], |row| row.get::<_, Option<u64>>(0))?
    else {
        return Ok(());
    };
    for sql in [
        "DELETE FROM rule_versions AS old WHERE revision < ?1 AND revision <
            (SELECT max(revision) FROM rule_versions WHERE name = old.name AND revision <= ?1)",
        "DELETE FROM outlines WHERE revision <
            (SELECT max(revision) FROM outlines WHERE revision <= ?1)",
        "DELETE FROM revisions WHERE number <= ?1
            AND number NOT IN (SELECT revision FROM rule_versions WHERE revision <= ?1)
            AND number NOT IN (SELECT revision FROM outlines)",
        "INSERT INTO meta VALUES ('pruned', ?1)
            ON CONFLICT DO UPDATE SET value = max(CAST(value AS INTEGER), ?1)",
    ] {
        db.execute(sql, [last])?;
    }
    Ok(())
}

fn names(file: &RuleFile) -> Vec<&str> {
    file.rules.iter().map(|rule| rule.name.as_str()).collect()
}

/// 0 if rules have never been saved.
pub fn newest(db: &Connection) -> Result<u64> {
    db.query_row("SELECT coalesce(max(number), 0) FROM revisions", [], |row| row.get(0))
}

pub fn file_at(db: &Connection, number: u64) -> Result<RuleFile> {
    let sql = "SELECT settings, names FROM outlines WHERE revision <= ? ORDER BY revision DESC";
    let outline = db
        .query_row(sql, [number], |row| Ok((json_column(row, 0)?, json_column(row, 1)?)))
        .optional()?;
    let (settings, names): (_, Vec<String>) = outline.unwrap_or_default();
    let mut version = db.prepare_cached(
        "SELECT rule FROM rule_versions WHERE name = ? AND revision <= ? ORDER BY revision DESC",
    )?;
    let rule = |name| version.query_row(params![name, number], |row| json_column(row, 0));
    Ok(RuleFile { settings, rules: names.into_iter().map(rule).collect::<Result<_>>()? })
}

/// The revision that last added, changed or removed the rule, or 0.
pub fn last_change(db: &Connection, name: &str) -> Result<u64> {
    let sql = "SELECT coalesce(max(revision), 0) FROM rule_versions WHERE name = ?";
    db.query_row(sql, [name], |row| row.get(0))
}

pub fn entry(db: &Connection, number: u64) -> Result<Option<HistoryEntry>> {
    let number = i64::try_from(number).unwrap_or(i64::MAX);
    db.query_row(&format!("{ENTRY} WHERE number = ?"), [number], read_entry).optional()
}

pub fn history(db: &Connection, page: Page) -> Result<Vec<HistoryEntry>> {
    let sql = format!("{ENTRY} WHERE number < ? ORDER BY number DESC LIMIT ?");
    rows(db, &sql, params![page.before, page.limit], read_entry)
}

/// The newest revisions made within `time`, oldest first.
pub fn marks(db: &Connection, time: Range<u64>, rule: Option<&str>) -> Result<Vec<HistoryEntry>> {
    let sql = format!(
        "{ENTRY} WHERE at_ms >= ?1 AND at_ms < ?2 AND (?3 IS NULL OR EXISTS
             (SELECT 1 FROM rule_versions WHERE name = ?3 AND revision = number))
         ORDER BY at_ms DESC, number DESC LIMIT {MAX_MARKS}"
    );
    let mut marks = rows(db, &sql, params![time.start, time.end, rule], read_entry)?;
    marks.reverse();
    Ok(marks)
}

fn read_entry(row: &Row) -> Result<HistoryEntry> {
    Ok(HistoryEntry {
        number: row.get(0)?,
        at_ms: row.get(1)?,
        author: row.get(2)?,
        note: row.get(3)?,
        summary: row.get(4)?,
    })
}
