PRAGMA journal_mode = WAL;
PRAGMA temp_store = MEMORY;
PRAGMA journal_size_limit = 16777216;

-- Sandboxes whose chunks are being read or uploaded. In memory, so that a crash leaves none behind.
CREATE TEMP TABLE holds (id INTEGER PRIMARY KEY, sandbox TEXT NOT NULL);
