-- Times are milliseconds since 1970. Fingerprints are 32 hexadecimal digits.

-- `database`: the id that revisions carry. A backup has none, and gets a new one when opened.
-- `secret`: the key of fingerprints.
-- `pruned`: of revisions up to this one, only what later ones build on is left.
CREATE TABLE meta (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- A revision stores only what it changed, so an autoscaler's edits cost a few hundred bytes each.
CREATE TABLE revisions (
    number INTEGER PRIMARY KEY,
    at_ms INTEGER NOT NULL,
    author TEXT NOT NULL,
    note TEXT NOT NULL,
    summary TEXT NOT NULL
) STRICT;
CREATE INDEX revisions_by_time ON revisions (at_ms);

-- The settings and the rules' names in order, as JSON, from this revision on.
CREATE TABLE outlines (
    revision INTEGER PRIMARY KEY REFERENCES revisions,
    settings TEXT NOT NULL,
    names TEXT NOT NULL
) STRICT;

-- One rule, as JSON, from this revision on. NULL: removed.
CREATE TABLE rule_versions (
    name TEXT NOT NULL,
    revision INTEGER NOT NULL REFERENCES revisions,
    rule TEXT,
    PRIMARY KEY (name, revision)
) STRICT;
CREATE INDEX rule_versions_by_revision ON rule_versions (revision);

-- Hashes are SHA-256.
CREATE TABLE tokens (
    name TEXT PRIMARY KEY,
    hash BLOB NOT NULL UNIQUE,
    role TEXT NOT NULL,
    proxy_group TEXT,
    created_ms INTEGER NOT NULL,
    created_by TEXT NOT NULL
) STRICT;

-- `token` is the token's hash, so a session ends when its token is revoked or replaced.
CREATE TABLE sessions (
    hash BLOB PRIMARY KEY,
    token BLOB NOT NULL,
    until_ms INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE audit (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at_ms INTEGER NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    detail TEXT NOT NULL
) STRICT;

CREATE TABLE bans (
    rule TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    label TEXT NOT NULL,
    created_ms INTEGER NOT NULL,
    until_ms INTEGER NOT NULL,
    author TEXT NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (rule, fingerprint)
) STRICT;

-- An id is the reset's time, raised where needed to stay unique. Ids therefore keep their order
-- across a restore.
CREATE TABLE resets (
    id INTEGER PRIMARY KEY,
    rule TEXT NOT NULL,
    fingerprint TEXT NOT NULL
) STRICT;

-- The last three tables are written together, so that totals and baselines always agree.

-- JSON. `status` is the proxy as the API shows it. With `decisions`, it holds the cumulative
-- counters that the totals already include.
CREATE TABLE proxies (
    proxy_group TEXT NOT NULL,
    boot TEXT NOT NULL,
    sequence INTEGER NOT NULL,
    status TEXT NOT NULL,
    decisions TEXT NOT NULL,
    PRIMARY KEY (proxy_group, boot)
) STRICT;

-- JSON counters of one rule, or of the whole group where `rule` is empty.
CREATE TABLE totals (
    proxy_group TEXT NOT NULL,
    rule TEXT NOT NULL,
    last_ms INTEGER NOT NULL,
    counters TEXT NOT NULL,
    PRIMARY KEY (proxy_group, rule)
) STRICT, WITHOUT ROWID;

-- Sixty steps of one series. `kind` is `counts` or `adaptive`. `points` is LEB128 numbers: a mask
-- of the steps present, how many numbers follow, and then each present step's numbers.
CREATE TABLE chunks (
    step_ms INTEGER NOT NULL,
    start_ms INTEGER NOT NULL,
    proxy_group TEXT NOT NULL,
    rule TEXT NOT NULL,
    kind TEXT NOT NULL,
    points BLOB NOT NULL,
    PRIMARY KEY (step_ms, start_ms, proxy_group, rule, kind)
) STRICT;
