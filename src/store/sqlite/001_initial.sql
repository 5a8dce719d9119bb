-- Times are milliseconds since 1970. An owner is the hash of an account and a member.

CREATE TABLE documents (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

CREATE TABLE keys (
    name TEXT PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE,
    account TEXT NOT NULL,
    admin INTEGER NOT NULL,
    run INTEGER NOT NULL,
    tools TEXT NOT NULL, -- a JSON array of patterns
    created_at INTEGER NOT NULL
);

CREATE TABLE sessions (
    id TEXT PRIMARY KEY, -- never used again, unlike a name
    owner TEXT NOT NULL,
    name TEXT NOT NULL,
    sandbox_id TEXT NOT NULL DEFAULT '',
    turn TEXT NOT NULL DEFAULT '', -- the latest, so that a late call can be told how it ended
    step TEXT NOT NULL DEFAULT '',
    turn_state INTEGER NOT NULL DEFAULT 0,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    retiring_at INTEGER,
    UNIQUE (owner, name)
);
CREATE INDEX sessions_by_age ON sessions (updated_at) WHERE retiring_at IS NULL;
CREATE INDEX sessions_retiring ON sessions (retiring_at) WHERE retiring_at IS NOT NULL;
CREATE INDEX sessions_by_sandbox ON sessions (sandbox_id);

CREATE TABLE sandboxes (
    id TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    deployment TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    epoch INTEGER NOT NULL DEFAULT 0,      -- raised by each new owner
    generation INTEGER NOT NULL DEFAULT 0, -- raised by each commit; 0 has no snapshot
    unsaved INTEGER NOT NULL DEFAULT 0,    -- it has been opened since its last commit
    bytes INTEGER NOT NULL DEFAULT 0,
    processes INTEGER NOT NULL DEFAULT 0,  -- in the background at the last commit
    template INTEGER NOT NULL DEFAULT 0,   -- the revision that the snapshot was made on
    parked INTEGER NOT NULL DEFAULT 0,     -- the lease that parked its worker
    manifest BLOB
);
CREATE INDEX sandboxes_by_owner ON sandboxes (owner);

CREATE TABLE chunks (
    id INTEGER PRIMARY KEY,
    owner TEXT NOT NULL,
    digest BLOB NOT NULL,
    size INTEGER NOT NULL,
    blob_key TEXT NOT NULL, -- random, so a collected chunk's blob is never its successor's; or ''
    ready INTEGER NOT NULL DEFAULT 0,
    UNIQUE (owner, digest, size)
);

-- Chunks with no blob_key. They are small, and become durable with their commit's own sync.
CREATE TABLE chunk_data (
    chunk INTEGER PRIMARY KEY,
    data BLOB NOT NULL
);

-- The chunks of a sandbox's snapshot.
CREATE TABLE holdings (
    sandbox TEXT NOT NULL,
    chunk INTEGER NOT NULL,
    PRIMARY KEY (sandbox, chunk)
) WITHOUT ROWID;
CREATE INDEX holdings_by_chunk ON holdings (chunk);

-- Chunks that may have no holder: one has let go, or a commit has pinned them and not finished.
CREATE TABLE loose (chunk INTEGER PRIMARY KEY);

-- Blobs whose chunks have been collected.
CREATE TABLE trash (blob_key TEXT PRIMARY KEY) WITHOUT ROWID;
