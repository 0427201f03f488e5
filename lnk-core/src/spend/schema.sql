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

-- What the owner has been told, so that a restart does not say it again.
CREATE TABLE told (subject TEXT PRIMARY KEY) STRICT;
