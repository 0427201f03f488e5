-- One row for each message, from the moment that it is accepted.
CREATE TABLE turns (
    id          INTEGER PRIMARY KEY,
    tag         INTEGER NOT NULL UNIQUE,
    chat        TEXT    NOT NULL,
    at_ms       INTEGER NOT NULL,
    -- NULL for a notice, which Link sends unasked.
    message     TEXT,
    state       TEXT    NOT NULL,
    harness     TEXT,
    answer      TEXT    NOT NULL DEFAULT '',
    error       TEXT,
    hint        TEXT,
    -- Whether it is in Conversations/ yet.
    transcribed INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX turns_by_chat ON turns (chat, id);
CREATE INDEX turns_open ON turns (chat, id) WHERE state IN ('queued', 'running');
CREATE INDEX turns_to_transcribe ON turns (id) WHERE NOT transcribed;

-- Kept beside the turns, so that listing chats does not count them.
CREATE TABLE chats (
    key        TEXT PRIMARY KEY,
    turns      INTEGER NOT NULL,
    last_at_ms INTEGER NOT NULL
) STRICT;
CREATE TRIGGER count_turn AFTER INSERT ON turns BEGIN
    INSERT INTO chats VALUES (new.chat, 1, new.at_ms)
    ON CONFLICT DO UPDATE SET turns = turns + 1, last_at_ms = new.at_ms;
END;

-- The last turn of each chat that each harness knows, having run it or been given it.
CREATE TABLE seen (
    harness TEXT    NOT NULL,
    chat    TEXT    NOT NULL,
    turn    INTEGER NOT NULL,
    PRIMARY KEY (harness, chat)
) STRICT;
