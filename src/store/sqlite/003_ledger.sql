-- What a session remembers for its agents: the latest few entries of each kind.
CREATE TABLE ledger (
    session TEXT NOT NULL,
    kind INTEGER NOT NULL,
    key TEXT NOT NULL,
    position INTEGER NOT NULL, -- rises with each entry
    entry TEXT NOT NULL,       -- a JSON object
    PRIMARY KEY (session, kind, key)
);
