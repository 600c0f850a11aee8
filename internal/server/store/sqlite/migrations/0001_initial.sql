-- Times are Unix microseconds, durations are microseconds.

PRAGMA application_id = 0x53414e44; -- SAND

CREATE TABLE sessions (
    id         TEXT PRIMARY KEY,
    name       TEXT NOT NULL,
    kind       TEXT NOT NULL,
    configured INTEGER NOT NULL, -- it follows default_session in the configuration
    hold       INTEGER,          -- NULL: the configuration's
    inspect    INTEGER NOT NULL,
    password   TEXT NOT NULL,    -- empty once it has ended
    keys       TEXT NOT NULL,    -- JSON: each credential's name, hosts, variables and stand-in
    created    INTEGER NOT NULL,
    ended      INTEGER,

    token_budget       INTEGER, -- NULL: the configuration's
    -- The sums over its complete records, which outlast those.
    input_tokens       INTEGER NOT NULL DEFAULT 0,
    output_tokens      INTEGER NOT NULL DEFAULT 0,
    cache_read_tokens  INTEGER NOT NULL DEFAULT 0,
    cache_write_tokens INTEGER NOT NULL DEFAULT 0,
    estimated          INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX sessions_by_name ON sessions (name);
CREATE UNIQUE INDEX open_sessions_by_name ON sessions (name) WHERE ended IS NULL;

-- Rules from the configuration are not stored.
CREATE TABLE rules (
    id      TEXT PRIMARY KEY,
    session TEXT REFERENCES sessions ON DELETE CASCADE, -- NULL: always
    action  TEXT NOT NULL,
    rule    TEXT NOT NULL,
    source  TEXT NOT NULL,
    created INTEGER NOT NULL
) STRICT;
CREATE INDEX rules_by_session ON rules (session);

-- Every request pays for each index here, so two serve all filters: a page of any
-- outcome is merged from a page of each. An index ends in the id by itself.
CREATE TABLE records (
    id             INTEGER PRIMARY KEY AUTOINCREMENT,
    session        TEXT NOT NULL,
    time           INTEGER NOT NULL,
    kind           TEXT NOT NULL,
    method         TEXT NOT NULL,
    host           TEXT NOT NULL,
    port           INTEGER NOT NULL,
    path           TEXT NOT NULL,
    address        TEXT NOT NULL,
    outcome        TEXT NOT NULL,
    reason         TEXT NOT NULL,
    detail         TEXT NOT NULL,
    rule           TEXT NOT NULL,
    needed_rule    TEXT NOT NULL,
    credential     TEXT NOT NULL,
    status         INTEGER NOT NULL,
    open           INTEGER NOT NULL,
    bytes_sent     INTEGER NOT NULL,
    bytes_received INTEGER NOT NULL,
    duration       INTEGER NOT NULL,
    fetched_by     TEXT NOT NULL,
    model          TEXT NOT NULL,

    input_tokens       INTEGER NOT NULL,
    output_tokens      INTEGER NOT NULL,
    cache_read_tokens  INTEGER NOT NULL,
    cache_write_tokens INTEGER NOT NULL,
    estimated          INTEGER NOT NULL
) STRICT;
CREATE INDEX records_by_outcome ON records (session, outcome);
CREATE INDEX records_by_host ON records (session, host, outcome);
CREATE INDEX open_records ON records (open) WHERE open;

-- The latest time in each span of 2,048 ids. It turns a time into an id at which to
-- start looking, even though times need not rise with ids.
CREATE TABLE spans (
    first  INTEGER PRIMARY KEY, -- the lowest id that is in it
    latest INTEGER NOT NULL
) STRICT;

-- How many records a session made in each hour, so that its daily limit
-- survives a restart without a count over the records.
CREATE TABLE tallies (
    session TEXT NOT NULL,
    hour    INTEGER NOT NULL, -- since the Unix epoch
    records INTEGER NOT NULL,
    PRIMARY KEY (session, hour)
) STRICT, WITHOUT ROWID;
