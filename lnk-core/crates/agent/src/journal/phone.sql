-- Each recent message from a phone. Several, such as an album's, can make one turn.
CREATE TABLE parts (
    id     INTEGER PRIMARY KEY,
    source TEXT    NOT NULL UNIQUE,
    -- What an edit or a deletion names it by.
    key    TEXT    NOT NULL,
    chat   TEXT    NOT NULL,
    album  TEXT,
    -- The source of its turn. NULL while its album has yet to mention the bot.
    turn   TEXT,
    at_ms  INTEGER NOT NULL,
    -- JSON.
    part   TEXT    NOT NULL
) STRICT;
CREATE INDEX parts_by_key ON parts (key);
CREATE INDEX parts_by_turn ON parts (turn);
CREATE INDEX parts_by_time ON parts (at_ms);

-- The messages that show a running turn's progress, until they have been deleted again.
CREATE TABLE drafts (
    message TEXT NOT NULL PRIMARY KEY,
    chat    TEXT NOT NULL
) STRICT;

-- JSON, for a question.
ALTER TABLE outbox ADD COLUMN buttons TEXT;
