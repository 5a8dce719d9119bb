PRAGMA journal_mode = WAL;
PRAGMA temp_store = MEMORY;
PRAGMA journal_size_limit = 16777216;

-- Downloads and commits under way, and the chunks that each keeps from collection. In memory, so
-- that a crash leaves none behind, and letting go needs no room on the disk.
CREATE TEMP TABLE holds (id INTEGER PRIMARY KEY, sandbox TEXT NOT NULL);
CREATE TEMP TABLE pins (
    hold INTEGER NOT NULL,
    chunk INTEGER NOT NULL,
    PRIMARY KEY (hold, chunk)
) WITHOUT ROWID;
CREATE INDEX temp.pins_by_chunk ON pins (chunk);
