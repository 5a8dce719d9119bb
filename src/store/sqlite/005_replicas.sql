-- The processes that share these records. Times here are on the database's clock.
CREATE TABLE replicas (
    id TEXT PRIMARY KEY,
    url TEXT NOT NULL,
    traits TEXT NOT NULL,
    expires_at INTEGER NOT NULL
);

-- The replica in whose memory a session or a rental lives while it is in use.
CREATE TABLE homes (subject TEXT PRIMARY KEY, replica TEXT NOT NULL, note TEXT NOT NULL);
CREATE INDEX homes_by_replica ON homes (replica);

-- Periodic work that one replica does for all.
CREATE TABLE duties (name TEXT PRIMARY KEY, due_at INTEGER NOT NULL);

-- The lease that runs it, from a claim until the next commit.
ALTER TABLE sandboxes ADD COLUMN lease INTEGER NOT NULL DEFAULT 0;
