-- Statements that only PostgreSQL needs. One with a name from ../queries.sql replaces that.

-- Whatever the server's default: a statement must see what was committed while it waited for a lock.
-- name: begin
BEGIN ISOLATION LEVEL READ COMMITTED;
-- name: commit_lazily
SET LOCAL synchronous_commit = off;

-- name: format_get
SELECT coalesce(max(version), 0) FROM berth_format;
-- name: format_put
INSERT INTO berth_format VALUES (?1);

-- name: lock
SELECT pg_advisory_xact_lock(lock_key(?1, ?2));
-- name: lock_owner_of
SELECT pg_advisory_xact_lock(lock_key('owner', owner)) FROM sandboxes WHERE id = ?1;

-- No blob is deleted while a backup holds this lock. docs/backup.md has its key.
-- name: trash_list
SELECT blob_key FROM trash
WHERE (SELECT pg_try_advisory_xact_lock_shared(hashtextextended('berth backup', 0)))
ORDER BY blob_key LIMIT ?1;

-- A claim takes no lock but this row's.
-- name: sandbox_fenced
SELECT 1 FROM sandboxes WHERE id = ?1 AND epoch = ?2 AND generation = ?3 FOR UPDATE;

-- These wait for nobody, and so cannot deadlock with a release.
-- name: hold_renew
UPDATE holds SET expires_at = DEFAULT
WHERE id IN (SELECT id FROM holds WHERE id = ?1 FOR UPDATE SKIP LOCKED);
-- name: holds_expire
DELETE FROM holds
WHERE id IN (SELECT id FROM holds WHERE expires_at < now_ms() FOR UPDATE SKIP LOCKED);
-- name: pins_expire
DELETE FROM pins WHERE (hold, chunk) IN (
    SELECT hold, chunk FROM pins WHERE NOT EXISTS (SELECT 1 FROM holds WHERE id = hold)
    LIMIT 20000 FOR UPDATE SKIP LOCKED);

-- A replica that froze halfway through a pipeline counts as active, so no timeout ends it.
-- name: frozen_end
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE datname = current_database() AND usename = session_user
AND application_name = current_setting('application_name')
AND state = 'active' AND wait_event IN ('ClientRead', 'ClientWrite')
AND query_start < clock_timestamp() - interval '5 s';

-- name: session_search
SELECT id, name, sandbox_id, turn, step, turn_state, created_at, updated_at, retiring_at, owner
FROM sessions WHERE retiring_at IS NULL AND updated_at <= ?1 AND (updated_at < ?1 OR id < ?2)
AND (owner = ?3 OR ?3 = '') AND position(?4 IN name) > 0 ORDER BY updated_at DESC, id DESC LIMIT ?5;
