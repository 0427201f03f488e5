-- One row for each turn, and for each stretch of work outside any turn.
CREATE TABLE entries (
    -- Never used again, so that a gap before the first shows that entries were dropped.
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    -- The turn's tag, or one that no turn has.
    tag        INTEGER NOT NULL UNIQUE,
    chat       TEXT,
    at_ms      INTEGER NOT NULL,
    until_ms   INTEGER NOT NULL,
    -- These four are NULL outside any turn.
    turn       INTEGER,
    asked_by   TEXT,
    message    TEXT,
    harness    TEXT,
    calls      INTEGER NOT NULL DEFAULT 0,
    tokens     INTEGER NOT NULL DEFAULT 0,
    nano_usd   INTEGER NOT NULL DEFAULT 0,
    estimated  INTEGER NOT NULL DEFAULT 0,
    incomplete INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX entries_by_chat ON entries (chat, id);

CREATE TABLE tool_calls (
    entry     INTEGER NOT NULL,
    -- Its place in the entry.
    number    INTEGER NOT NULL,
    at_ms     INTEGER NOT NULL,
    name      TEXT    NOT NULL,
    outcome   TEXT    NOT NULL DEFAULT 'unknown',
    arguments TEXT    NOT NULL,
    result    TEXT,
    UNIQUE (entry, number)
) STRICT;

CREATE TABLE hosts (
    entry     INTEGER NOT NULL,
    host      TEXT    NOT NULL,
    outcome   TEXT    NOT NULL,
    ambiguous INTEGER NOT NULL
) STRICT;
CREATE INDEX hosts_by_entry ON hosts (entry);

CREATE TABLE secret_uses (
    entry     INTEGER NOT NULL,
    name      TEXT    NOT NULL,
    host      TEXT    NOT NULL,
    ambiguous INTEGER NOT NULL
) STRICT;
CREATE INDEX secret_uses_by_entry ON secret_uses (entry);

CREATE TRIGGER drop_entry AFTER DELETE ON entries BEGIN
    DELETE FROM tool_calls WHERE entry = old.id;
    DELETE FROM hosts WHERE entry = old.id;
    DELETE FROM secret_uses WHERE entry = old.id;
END;
