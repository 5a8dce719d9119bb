-- A rental is a sandbox that an E2B client holds for a time to live.
CREATE TABLE rentals (
    id TEXT PRIMARY KEY, -- its sandbox's
    owner TEXT NOT NULL,
    request_key TEXT,    -- the Idempotency-Key that made it
    terms TEXT NOT NULL, -- a JSON object
    paused INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    end_at INTEGER NOT NULL,
    UNIQUE (owner, request_key)
);
CREATE INDEX rentals_by_start ON rentals (owner, started_at, id);
CREATE INDEX rentals_by_end ON rentals (end_at) WHERE paused = 0;

-- A seed is a named copy of a rental's snapshot, from which others can start.
CREATE TABLE seeds (
    owner TEXT NOT NULL,
    name TEXT NOT NULL,
    sandbox_id TEXT NOT NULL UNIQUE, -- holds the copy, and never runs
    source_id TEXT NOT NULL,
    env TEXT NOT NULL,               -- a JSON object
    PRIMARY KEY (owner, name)
);
