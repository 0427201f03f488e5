-- Makes the rows that survived damage agree with each other.
DELETE FROM turns WHERE state NOT IN ('queued', 'running', 'answered', 'failed', 'cancelled', 'cut_off');
DELETE FROM chats WHERE key NOT IN (SELECT chat FROM turns);
-- The ids of lost turns are given out again.
UPDATE seen SET turn = min(turn, (SELECT coalesce(max(id), 0) FROM turns));
INSERT OR REPLACE INTO marks VALUES ('salvaged', CAST(unixepoch('subsec') * 1000 AS INTEGER));
