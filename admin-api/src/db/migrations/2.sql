-- In `meta`, `keys_since` is when this database began to keep heavy keys.

-- One rule's heavy keys in one group, over one slot of time. `keys` is a LEB128 count, and then for
-- each key its 16-byte fingerprint, its label after a LEB128 length, and five LEB128 numbers:
-- requests, refusals, and the peaks of a second on one proxy, of a second, and of a minute.
CREATE TABLE sketches (
    step_ms INTEGER NOT NULL,
    start_ms INTEGER NOT NULL,
    rule TEXT NOT NULL,
    proxy_group TEXT NOT NULL,
    keys BLOB NOT NULL,
    PRIMARY KEY (step_ms, start_ms, rule, proxy_group)
) STRICT;

-- Only in a backup: the embedded quota store's file, in pieces. The first start on it unpacks them.
CREATE TABLE enclosed_quota (
    position INTEGER PRIMARY KEY,
    bytes BLOB NOT NULL
) STRICT;
