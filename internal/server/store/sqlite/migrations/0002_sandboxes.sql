ALTER TABLE sessions ADD COLUMN ending TEXT NOT NULL DEFAULT ''; -- what ended a sandbox's session
ALTER TABLE sessions ADD COLUMN kept INTEGER NOT NULL DEFAULT 0; -- it can be resumed, and so does not expire
