-- The budget's day and its end, which is fixed when it begins. It has one row.
CREATE TABLE current_day (
    id          INTEGER PRIMARY KEY CHECK (id = 1),
    day         TEXT    NOT NULL,
    ends_ms     INTEGER NOT NULL,
    boot        TEXT,
    ends_uptime INTEGER
) STRICT;
