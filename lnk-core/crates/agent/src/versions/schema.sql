-- Paths are `HomePath`s, and versions are `Version`s as JSON.

-- Each folder as the last scan found it. It has one digest for each of its parts.
CREATE TABLE folders (
    path    TEXT PRIMARY KEY,
    digests BLOB NOT NULL
) STRICT, WITHOUT ROWID;

-- What those folders held.
CREATE TABLE entries (
    folder     TEXT    NOT NULL,
    -- A hash of the name, by which a large folder is divided.
    bucket     INTEGER NOT NULL,
    name       TEXT    NOT NULL,
    stamp      BLOB    NOT NULL,
    -- Whether an equal stamp proves that the version still holds.
    is_settled INTEGER NOT NULL,
    version    TEXT    NOT NULL,
    PRIMARY KEY (folder, bucket, name)
) STRICT, WITHOUT ROWID;

-- The contents of files, in pieces that are named by their SHA-256.
CREATE TABLE chunks (
    hash        TEXT    NOT NULL UNIQUE,
    is_deflated INTEGER NOT NULL,
    bytes       BLOB    NOT NULL
) STRICT;

-- One row for each scan that found a change.
CREATE TABLE scans (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    at_ms     INTEGER NOT NULL,
    -- Whether something besides one turn may have made its changes.
    is_shared INTEGER NOT NULL,
    -- What an undo or a restore did, in words for the model. NULL for any other scan.
    undo      TEXT
) STRICT;
CREATE INDEX undos ON scans (at_ms) WHERE undo NOT NULL;

-- The turns that had been running since the scan before.
CREATE TABLE causes (
    turn INTEGER NOT NULL,
    scan INTEGER NOT NULL,
    PRIMARY KEY (turn, scan)
) STRICT;
CREATE INDEX causes_by_scan ON causes (scan);

-- NULL stands for a path that had nothing at it.
CREATE TABLE changes (
    scan   INTEGER NOT NULL,
    path   TEXT    NOT NULL,
    before TEXT,
    after  TEXT,
    PRIMARY KEY (scan, path)
) STRICT;
CREATE INDEX changes_by_path ON changes (path, scan);

-- The turns that are running, or were when their supervisor was killed.
CREATE TABLE running (turn INTEGER PRIMARY KEY) STRICT;
