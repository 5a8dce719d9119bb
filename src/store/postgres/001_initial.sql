-- The tables of ../sqlite/, where their columns are explained.
--
-- Text is BYTEA. It then sorts by its bytes and need not be UTF-8, as on SQLite, whatever the
-- database's locale and encoding.

CREATE FUNCTION now_ms() RETURNS BIGINT LANGUAGE SQL VOLATILE
AS $$ SELECT CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT) $$;

CREATE FUNCTION lock_key(kind BYTEA, name BYTEA) RETURNS BIGINT LANGUAGE SQL IMMUTABLE
AS $$ SELECT hashtextextended(encode(kind || ' ' || name, 'hex'), 0) $$;

CREATE TABLE documents (
    name BYTEA PRIMARY KEY,
    value BYTEA NOT NULL
);

CREATE TABLE keys (
    name BYTEA PRIMARY KEY,
    digest BYTEA NOT NULL UNIQUE,
    account BYTEA NOT NULL,
    admin BIGINT NOT NULL,
    run BIGINT NOT NULL,
    tools BYTEA NOT NULL,
    created_at BIGINT NOT NULL
);

CREATE TABLE sessions (
    id BYTEA PRIMARY KEY,
    owner BYTEA NOT NULL,
    name BYTEA NOT NULL,
    sandbox_id BYTEA NOT NULL DEFAULT '',
    turn BYTEA NOT NULL DEFAULT '',
    step BYTEA NOT NULL DEFAULT '',
    turn_state BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    retiring_at BIGINT,
    UNIQUE (owner, name)
);
CREATE INDEX sessions_by_age ON sessions (updated_at) WHERE retiring_at IS NULL;
CREATE INDEX sessions_retiring ON sessions (retiring_at) WHERE retiring_at IS NOT NULL;
CREATE INDEX sessions_by_sandbox ON sessions (sandbox_id);

CREATE TABLE sandboxes (
    id BYTEA PRIMARY KEY,
    owner BYTEA NOT NULL,
    deployment BYTEA NOT NULL,
    created_at BIGINT NOT NULL,
    epoch BIGINT NOT NULL DEFAULT 0,
    generation BIGINT NOT NULL DEFAULT 0,
    unsaved BIGINT NOT NULL DEFAULT 0,
    bytes BIGINT NOT NULL DEFAULT 0,
    processes BIGINT NOT NULL DEFAULT 0,
    template BIGINT NOT NULL DEFAULT 0,
    parked BIGINT NOT NULL DEFAULT 0,
    manifest BYTEA,
    lease BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX sandboxes_by_owner ON sandboxes (owner);

CREATE TABLE chunks (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    owner BYTEA NOT NULL,
    digest BYTEA NOT NULL,
    size BIGINT NOT NULL,
    blob_key BYTEA NOT NULL,
    ready BIGINT NOT NULL DEFAULT 0,
    UNIQUE (owner, digest, size)
);

CREATE TABLE chunk_data (
    chunk BIGINT PRIMARY KEY REFERENCES chunks ON DELETE CASCADE,
    data BYTEA NOT NULL
);
ALTER TABLE chunk_data ALTER data SET STORAGE EXTERNAL; -- It is compressed already.

CREATE TABLE holdings (
    sandbox BYTEA NOT NULL,
    chunk BIGINT NOT NULL REFERENCES chunks,
    PRIMARY KEY (sandbox, chunk)
);
CREATE INDEX holdings_by_chunk ON holdings (chunk);

CREATE TABLE loose (chunk BIGINT PRIMARY KEY);

CREATE TABLE trash (blob_key BYTEA PRIMARY KEY);

CREATE TABLE rentals (
    id BYTEA PRIMARY KEY,
    owner BYTEA NOT NULL,
    request_key BYTEA,
    terms BYTEA NOT NULL,
    paused BIGINT NOT NULL,
    started_at BIGINT NOT NULL,
    end_at BIGINT NOT NULL,
    UNIQUE (owner, request_key)
);
CREATE INDEX rentals_by_start ON rentals (owner, started_at, id);
CREATE INDEX rentals_by_end ON rentals (end_at) WHERE paused = 0;

CREATE TABLE seeds (
    owner BYTEA NOT NULL,
    name BYTEA NOT NULL,
    sandbox_id BYTEA NOT NULL UNIQUE,
    source_id BYTEA NOT NULL,
    env BYTEA NOT NULL,
    PRIMARY KEY (owner, name)
);

CREATE TABLE ledger (
    session BYTEA NOT NULL,
    kind BIGINT NOT NULL,
    key BYTEA NOT NULL,
    position BIGINT NOT NULL,
    entry BYTEA NOT NULL,
    PRIMARY KEY (session, kind, key)
);

CREATE TABLE plugin_revisions (
    plugin BYTEA NOT NULL,
    revision BIGINT NOT NULL,
    digest BYTEA NOT NULL,
    summary BYTEA NOT NULL,
    PRIMARY KEY (plugin, revision)
);

CREATE TABLE plugin_bundles (digest BYTEA PRIMARY KEY, bundle BYTEA NOT NULL);

CREATE TABLE skills (name BYTEA PRIMARY KEY, plugin BYTEA NOT NULL, instructions BYTEA NOT NULL);

CREATE TABLE replicas (
    id BYTEA PRIMARY KEY,
    url BYTEA NOT NULL,
    traits BYTEA NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE TABLE homes (subject BYTEA PRIMARY KEY, replica BYTEA NOT NULL, note BYTEA NOT NULL);
CREATE INDEX homes_by_replica ON homes (replica);

CREATE TABLE duties (name BYTEA PRIMARY KEY, due_at BIGINT NOT NULL);

-- Downloads and commits under way. A hold lapses unless its replica renews it.
CREATE TABLE holds (
    id BIGINT PRIMARY KEY,
    sandbox BYTEA NOT NULL,
    expires_at BIGINT NOT NULL DEFAULT now_ms() + 60000
);
CREATE INDEX holds_by_sandbox ON holds (sandbox);

CREATE TABLE pins (hold BIGINT NOT NULL, chunk BIGINT NOT NULL, PRIMARY KEY (hold, chunk));
CREATE INDEX pins_by_chunk ON pins (chunk);
