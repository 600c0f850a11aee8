-- The URL of the backend that serves the request's host, if any.
ALTER TABLE records ADD COLUMN backend TEXT NOT NULL DEFAULT '';
