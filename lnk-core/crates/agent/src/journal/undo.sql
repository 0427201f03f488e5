-- Whether the message is the owner's `/undo`, which Link carries out when its turn comes.
ALTER TABLE turns ADD COLUMN is_undo INTEGER NOT NULL DEFAULT 0;
