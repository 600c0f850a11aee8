-- About how many bytes each session's records take, so that its share of the disk
-- survives a restart without a pass over the records.
CREATE TABLE sizes (
    session TEXT PRIMARY KEY,
    bytes   INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

INSERT INTO sizes
SELECT session, sum(iif(length <= 4088, 4096 / (4088 / length), 4096 * (length / 4088 + 1)) + keys * 3 / 2) FROM (
    SELECT session,
        octet_length(session || kind || method || host || path || outcome || reason || detail || rule || needed_rule || credential || fetched_by || model)
            + 80 + 1100 * open AS length,
        2 * octet_length(session || outcome) + octet_length(host) + 24 AS keys
    FROM records INDEXED BY records_by_outcome -- in the order of sessions, so that nothing is sorted
) GROUP BY session;

-- The request only fetches, so a READ rule could cover it. That is not known of older records.
ALTER TABLE records ADD COLUMN read INTEGER NOT NULL DEFAULT 0;

-- Sessions now inspect by default. The default session that is open keeps its setting
-- until the configuration names one.
ALTER TABLE sessions ADD COLUMN keeps_inspect INTEGER NOT NULL DEFAULT 0;
UPDATE sessions SET keeps_inspect = 1 WHERE configured AND ended IS NULL;

-- What became of a sandbox's latest pushes, as a JSON list.
ALTER TABLE sessions ADD COLUMN pushes TEXT NOT NULL DEFAULT 'null';
