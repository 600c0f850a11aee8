-- The URL of the backend that serves the request's host, if any.
ALTER TABLE records ADD COLUMN backend TEXT NOT NULL DEFAULT '';

-- The patterns of the models that the session may use, as a JSON list. null: the configuration's.
ALTER TABLE sessions ADD COLUMN models TEXT NOT NULL DEFAULT 'null';

-- The parts of a session's usage whose model is known, for at most 64 models.
CREATE TABLE model_usage (
    session            TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    model              TEXT NOT NULL,
    input_tokens       INTEGER NOT NULL,
    output_tokens      INTEGER NOT NULL,
    cache_read_tokens  INTEGER NOT NULL,
    cache_write_tokens INTEGER NOT NULL,
    estimated          INTEGER NOT NULL,
    PRIMARY KEY (session, model)
) STRICT, WITHOUT ROWID;

INSERT INTO model_usage
SELECT session, model, input, output, cache_read, cache_write, estimated FROM (
    SELECT session, model, sum(input_tokens) AS input, sum(output_tokens) AS output,
        sum(cache_read_tokens) AS cache_read, sum(cache_write_tokens) AS cache_write, max(estimated) AS estimated,
        row_number() OVER (PARTITION BY session ORDER BY min(id)) AS position
    FROM records NOT INDEXED
    WHERE NOT open AND model != '' AND (input_tokens OR output_tokens OR cache_read_tokens OR cache_write_tokens OR estimated)
    GROUP BY session, model
) WHERE position <= 64 AND session IN (SELECT id FROM sessions);
