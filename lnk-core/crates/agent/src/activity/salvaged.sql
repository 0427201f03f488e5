-- The ids of lost entries may be given out again.
DELETE FROM tool_calls WHERE entry NOT IN (SELECT id FROM entries);
DELETE FROM hosts WHERE entry NOT IN (SELECT id FROM entries);
DELETE FROM secret_uses WHERE entry NOT IN (SELECT id FROM entries);
