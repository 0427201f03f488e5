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
    -- What makes a message that is handed over twice known for the same.
    source      TEXT    UNIQUE,
    -- The chat that the answer is delivered to, and the answer that is not delivered.
    reply_to    TEXT,
    quiet       TEXT,
    -- JSON.
    attachments TEXT    NOT NULL DEFAULT '[]',
    -- Whether the chat starts afresh here.
    new_thread  INTEGER NOT NULL DEFAULT 0,
    -- Whether it is in Conversations/ yet.
    transcribed INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX turns_by_chat ON turns (chat, id);
CREATE INDEX turns_open ON turns (chat, id) WHERE state IN ('queued', 'running');
CREATE INDEX thread_starts ON turns (chat, id) WHERE new_thread;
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

-- What is still to be sent to a phone.
CREATE TABLE outbox (
    -- Never used again, so that an item is not taken for one that has gone.
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    chat       TEXT    NOT NULL,
    is_file    INTEGER NOT NULL,
    content    TEXT    NOT NULL,
    nonce      TEXT    NOT NULL,
    parts_sent INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX outbox_by_chat ON outbox (chat, id);

-- How far each channel of a chat service has been read.
CREATE TABLE marks (
    channel  TEXT PRIMARY KEY,
    position INTEGER NOT NULL
) STRICT;
