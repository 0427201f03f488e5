-- What the call would have cost more with no cache. It is negative where a write was never read.
ALTER TABLE calls ADD COLUMN saved_nano_usd INTEGER NOT NULL DEFAULT 0;
