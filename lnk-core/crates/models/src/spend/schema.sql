-- One row for each model call. It is written with the most that the call can cost before the call
-- is made, and corrected afterwards, so a kill in between can only overstate it.
CREATE TABLE calls (
    id          INTEGER PRIMARY KEY,
    at_ms       INTEGER NOT NULL,
    day         TEXT    NOT NULL,
    chat        TEXT    NOT NULL,
    model       TEXT    NOT NULL,
    -- Whether it counts against the cap on tokens.
    unpriced    INTEGER NOT NULL,
    latency_ms  INTEGER,
    input       INTEGER NOT NULL DEFAULT 0,
    output      INTEGER NOT NULL DEFAULT 0,
    cache_read  INTEGER NOT NULL DEFAULT 0,
    cache_write INTEGER NOT NULL DEFAULT 0,
    nano_usd    INTEGER NOT NULL DEFAULT 0,
    estimated   INTEGER NOT NULL DEFAULT 1
) STRICT;
CREATE INDEX calls_by_day ON calls (day);

-- What counts against the caps, kept up as calls are charged so that admitting one reads one row.
CREATE TABLE days (
    day             TEXT    PRIMARY KEY,
    nano_usd        INTEGER NOT NULL DEFAULT 0,
    unpriced_tokens INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;
CREATE TRIGGER charge_the_day AFTER UPDATE ON calls BEGIN
    INSERT OR IGNORE INTO days (day) VALUES (new.day);
    UPDATE days SET
        nano_usd = nano_usd - old.nano_usd + new.nano_usd,
        unpriced_tokens = unpriced_tokens
            - old.unpriced * (old.input + old.output + old.cache_read + old.cache_write)
            + new.unpriced * (new.input + new.output + new.cache_read + new.cache_write)
    WHERE day = new.day;
END;

-- What the owner has been told, so that a restart does not say it again.
CREATE TABLE told (subject TEXT PRIMARY KEY) STRICT;
