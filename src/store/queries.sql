-- The statements of both databases. Each follows a line that names it.

-- name: document_get
SELECT value FROM documents WHERE name = ?1;
-- name: document_put
INSERT INTO documents VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET value = ?2;
-- name: document_insert
INSERT INTO documents VALUES (?1, ?2) ON CONFLICT DO NOTHING;
-- name: document_swap
UPDATE documents SET value = ?2 WHERE name = ?1 AND value = ?3;

-- name: key_insert
INSERT INTO keys VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO NOTHING;
-- name: key_find
SELECT name, account, admin, run, tools, created_at FROM keys WHERE digest = ?1;
-- name: key_list
SELECT name, account, admin, run, tools, created_at FROM keys ORDER BY name;
-- name: key_count
SELECT count(*) FROM keys;
-- name: key_delete
DELETE FROM keys WHERE name = ?1;

-- name: session_use
INSERT INTO sessions (id, owner, name, created_at, updated_at) VALUES (?1, ?2, ?3, ?4, ?4)
ON CONFLICT (owner, name) DO UPDATE
SET updated_at = CASE WHEN ?4 > sessions.updated_at THEN ?4 ELSE sessions.updated_at + 1 END
WHERE sessions.retiring_at IS NULL
RETURNING id, name, sandbox_id, turn, step, turn_state, created_at, updated_at, retiring_at, owner;
-- name: session_touch
UPDATE sessions SET updated_at = CASE WHEN ?3 > updated_at THEN ?3 ELSE updated_at + 1 END
WHERE owner = ?1 AND name = ?2 AND retiring_at IS NULL
RETURNING id, name, sandbox_id, turn, step, turn_state, created_at, updated_at, retiring_at, owner;
-- name: session_insert
INSERT INTO sessions (id, owner, name, created_at, updated_at, sandbox_id)
VALUES (?1, ?2, ?3, ?4, ?4, ?5) ON CONFLICT DO NOTHING;
-- name: session_get
SELECT id, name, sandbox_id, turn, step, turn_state, created_at, updated_at, retiring_at, owner
FROM sessions WHERE owner = ?1 AND name = ?2;
-- name: session_list
SELECT id, name, sandbox_id, turn, step, turn_state, created_at, updated_at, retiring_at, owner
FROM sessions WHERE owner = ?1 AND name > ?2 ORDER BY name LIMIT ?3;
-- name: session_list_retiring
SELECT id, name, sandbox_id, turn, step, turn_state, created_at, updated_at, retiring_at, owner
FROM sessions WHERE retiring_at IS NOT NULL ORDER BY retiring_at LIMIT ?1;
-- name: session_list_idle
SELECT id, name, sandbox_id, turn, step, turn_state, created_at, updated_at, retiring_at, owner
FROM sessions WHERE retiring_at IS NULL AND updated_at < ?1 ORDER BY updated_at LIMIT ?2;
-- name: session_search
SELECT id, name, sandbox_id, turn, step, turn_state, created_at, updated_at, retiring_at, owner
FROM sessions WHERE retiring_at IS NULL AND updated_at <= ?1 AND (updated_at < ?1 OR id < ?2)
AND (owner = ?3 OR ?3 = '') AND instr(name, ?4) > 0 ORDER BY updated_at DESC, id DESC LIMIT ?5;
-- name: session_set_sandbox
UPDATE sessions SET sandbox_id = ?2,
    updated_at = CASE WHEN ?3 > updated_at THEN ?3 ELSE updated_at + 1 END
WHERE id = ?1 AND retiring_at IS NULL AND sandbox_id = ?4;
-- name: session_is_live
SELECT 1 FROM sessions WHERE id = ?1 AND retiring_at IS NULL;
-- name: session_set_turn
UPDATE sessions SET turn = ?2, step = ?3, turn_state = ?4,
    updated_at = CASE WHEN ?5 > updated_at THEN ?5 ELSE updated_at + 1 END
WHERE id = ?1 AND retiring_at IS NULL;
-- name: session_claim
UPDATE sessions SET retiring_at = ?3 WHERE id = ?1 AND updated_at = ?2;
-- name: session_delete
DELETE FROM sessions WHERE id = ?1 RETURNING sandbox_id;
-- name: session_owns
SELECT 1 FROM sessions WHERE sandbox_id = ?1 UNION ALL SELECT 1 FROM rentals WHERE id = ?1
UNION ALL SELECT 1 FROM seeds WHERE sandbox_id = ?1 LIMIT 1;

-- name: sandbox_insert
INSERT INTO sandboxes (id, owner, deployment, created_at, epoch, unsaved, lease, template_name)
VALUES (?1, ?2, ?3, ?4, 1, 1, ?5, ?6);
-- name: sandbox_get
SELECT id, owner, created_at, epoch, generation, unsaved, bytes, processes, template, parked, lease,
    template_name, CASE WHEN ?2 = 1 THEN manifest END
FROM sandboxes WHERE id = ?1;
-- name: sandbox_list
SELECT id, owner, created_at, epoch, generation, unsaved, bytes, processes, template, parked, lease,
    template_name
FROM sandboxes WHERE deployment = ?1 AND id > ?2 ORDER BY id LIMIT ?3;
-- name: sandbox_claim
UPDATE sandboxes SET epoch = epoch + 1, unsaved = 1, parked = 0, lease = ?4
WHERE id = ?1 AND epoch = ?2 AND generation = ?3;
-- name: sandbox_set_unsaved
UPDATE sandboxes SET unsaved = ?3, lease = 0 WHERE id = ?1 AND epoch = ?2;
-- name: sandbox_fenced
SELECT 1 FROM sandboxes WHERE id = ?1 AND epoch = ?2 AND generation = ?3;
-- name: sandbox_commit
UPDATE sandboxes SET generation = generation + 1, unsaved = ?7, manifest = ?2, bytes = ?3,
    processes = ?4, template = ?5, parked = ?6, lease = ?8
WHERE id = ?1;
-- name: sandbox_fork
INSERT INTO sandboxes (id, owner, deployment, created_at, generation, bytes, template, manifest,
    template_name)
SELECT ?2, owner, ?3, ?4, 1, bytes, template, manifest, template_name FROM sandboxes
WHERE id = ?1 AND generation > 0
RETURNING id, owner, created_at, epoch, generation, unsaved, bytes, processes, template, parked,
    lease, template_name;
-- name: sandbox_delete
DELETE FROM sandboxes WHERE id = ?1 RETURNING CASE WHEN lease <> 0 THEN lease ELSE parked END;
-- name: owner_bytes_of_others
SELECT CAST(coalesce(sum(bytes), 0) AS BIGINT) FROM sandboxes WHERE owner = ?1 AND id <> ?2;

-- name: holdings_list
SELECT digest, size, id, ready, blob_key FROM holdings JOIN chunks ON id = chunk WHERE sandbox = ?1;
-- name: holdings_fork
INSERT INTO holdings SELECT ?2, chunk FROM holdings WHERE sandbox = ?1;
-- name: holdings_loosen
INSERT INTO loose SELECT chunk FROM holdings WHERE sandbox = ?1 ON CONFLICT DO NOTHING;
-- name: holdings_pin_for_readers
INSERT INTO pins SELECT id, chunk FROM holds JOIN holdings USING (sandbox) WHERE sandbox = ?1
ON CONFLICT DO NOTHING;
-- name: holdings_clear
DELETE FROM holdings WHERE sandbox = ?1;
-- name: holding_insert
INSERT INTO holdings VALUES (?1, ?2) ON CONFLICT DO NOTHING;
-- name: holding_delete
DELETE FROM holdings WHERE sandbox = ?1 AND chunk = ?2;

-- name: chunk_insert
INSERT INTO chunks (owner, digest, size, blob_key) VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO NOTHING;
-- name: chunk_find
SELECT digest, size, id, ready, blob_key FROM chunks WHERE owner = ?1 AND digest = ?2 AND size = ?3;
-- name: chunk_read
SELECT digest, size, id, ready, blob_key, data FROM chunks LEFT JOIN chunk_data ON chunk = id
WHERE owner = ?1 AND digest = ?2 AND size = ?3;
-- name: chunk_fill
INSERT INTO chunk_data SELECT id, ?2 FROM chunks WHERE id = ?1
ON CONFLICT (chunk) DO UPDATE SET data = ?2;
-- name: chunk_set_ready
UPDATE chunks SET ready = ?2 WHERE id = ?1;
-- name: chunk_delete
DELETE FROM chunks WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM holdings WHERE chunk = ?1);
-- name: chunk_exists
SELECT 1 FROM chunks WHERE id = ?1 AND digest = ?2;
-- name: chunk_trash
INSERT INTO trash SELECT blob_key FROM chunks WHERE id = ?1 AND blob_key <> ''
AND NOT EXISTS (SELECT 1 FROM holdings WHERE chunk = ?1) ON CONFLICT DO NOTHING;
-- name: chunk_data_delete
DELETE FROM chunk_data WHERE chunk = ?1 AND NOT EXISTS (SELECT 1 FROM holdings WHERE chunk = ?1);

-- name: loose_insert
INSERT INTO loose VALUES (?1) ON CONFLICT DO NOTHING;
-- name: loose_list
SELECT chunk, (SELECT owner FROM chunks WHERE id = chunk) FROM loose
WHERE NOT EXISTS (SELECT 1 FROM pins WHERE pins.chunk = loose.chunk) LIMIT ?1;
-- name: loose_check
SELECT chunk, ?2 FROM loose WHERE chunk = ?1 AND NOT EXISTS (SELECT 1 FROM pins WHERE chunk = ?1);
-- name: loose_delete
DELETE FROM loose WHERE chunk = ?1;
-- name: trash_insert
INSERT INTO trash VALUES (?1) ON CONFLICT DO NOTHING;
-- name: trash_list
SELECT blob_key FROM trash ORDER BY blob_key LIMIT ?1;
-- name: trash_delete
DELETE FROM trash WHERE blob_key = ?1;
-- name: trash_if_collected
INSERT INTO trash SELECT ?2 WHERE NOT EXISTS (SELECT 1 FROM chunks WHERE id = ?1 AND blob_key = ?2)
ON CONFLICT DO NOTHING;
-- name: blob_key_list
SELECT blob_key FROM chunks WHERE blob_key <> ''
UNION ALL SELECT id || '000000000000' FROM sessions;

-- name: hold_insert
INSERT INTO holds (id, sandbox) VALUES (?1, ?2);
-- name: hold_delete
DELETE FROM holds WHERE id = ?1;
-- name: pin_insert
INSERT INTO pins SELECT ?4, id FROM chunks WHERE owner = ?1 AND digest = ?2 AND size = ?3
ON CONFLICT DO NOTHING;
-- name: pins_loosen
INSERT INTO loose SELECT chunk FROM pins WHERE hold = ?1 ON CONFLICT DO NOTHING;
-- name: pin_for_readers
INSERT INTO pins SELECT id, ?2 FROM holds WHERE sandbox = ?1 ON CONFLICT DO NOTHING;
-- name: pins_delete
DELETE FROM pins WHERE hold = ?1;

-- name: rental_insert
INSERT INTO rentals VALUES (?1, ?2, nullif(?3, ''), ?4, 0, ?5, ?6) ON CONFLICT DO NOTHING;
-- name: rental_get
SELECT id, r.owner, terms, paused, started_at, end_at, generation, unsaved
FROM rentals r JOIN sandboxes USING (id) WHERE id = ?1;
-- name: rental_get_by_key
SELECT id, r.owner, terms, paused, started_at, end_at, generation, unsaved
FROM rentals r JOIN sandboxes USING (id) WHERE r.owner = ?1 AND request_key = ?2;
-- name: rental_list_ascending
SELECT id, r.owner, terms, paused, started_at, end_at, generation, unsaved
FROM rentals r JOIN sandboxes USING (id) WHERE r.owner = ?1 AND (started_at, r.id) > (?2, ?3)
ORDER BY started_at, r.id LIMIT ?4;
-- name: rental_list_descending
SELECT id, r.owner, terms, paused, started_at, end_at, generation, unsaved
FROM rentals r JOIN sandboxes USING (id) WHERE r.owner = ?1 AND (started_at, r.id) < (?2, ?3)
ORDER BY started_at DESC, r.id DESC LIMIT ?4;
-- name: rental_list_running
SELECT id, r.owner, terms, paused, started_at, end_at, generation, unsaved
FROM rentals r JOIN sandboxes USING (id) WHERE paused = 0 AND lease <> 0 ORDER BY end_at LIMIT ?1;
-- name: rental_list_deadlines
SELECT id, end_at FROM rentals WHERE paused = 0 ORDER BY end_at LIMIT ?1;
-- name: rental_update
UPDATE rentals SET terms = ?2, paused = ?3, end_at = ?4 WHERE id = ?1;
-- name: rental_delete
DELETE FROM rentals WHERE id = ?1;
-- name: rentals_delete_unstored
DELETE FROM rentals WHERE paused = 0
AND NOT EXISTS (SELECT 1 FROM sandboxes s WHERE s.id = rentals.id AND generation > 0);
-- name: sandboxes_delete_unstored_rentals
DELETE FROM sandboxes WHERE generation = 0 AND id IN (SELECT id FROM rentals WHERE paused = 0);
-- name: sandbox_clear_unsaved
UPDATE sandboxes SET unsaved = 0 WHERE id = ?1;

-- name: seed_put
INSERT INTO seeds VALUES (?1, ?2, ?3, ?4, ?5)
ON CONFLICT (owner, name) DO UPDATE SET sandbox_id = ?3, source_id = ?4, env = ?5;
-- name: seed_get
SELECT name, sandbox_id, env FROM seeds WHERE owner = ?1 AND name = ?2;
-- name: seed_list
SELECT name FROM seeds WHERE owner = ?1 AND name > ?2 AND ?3 IN ('', source_id) AND ?4 IN ('', name)
ORDER BY name LIMIT ?5;
-- name: seed_delete
DELETE FROM seeds WHERE owner = ?1 AND name = ?2 RETURNING name, sandbox_id, env;

-- name: ledger_put
INSERT INTO ledger
SELECT id, ?2, ?3, (SELECT coalesce(max(position), 0) + 1 FROM ledger WHERE session = ?1), ?4
FROM sessions WHERE id = ?1
ON CONFLICT (session, kind, key) DO UPDATE SET position = excluded.position, entry = ?4;
-- name: ledger_trim
DELETE FROM ledger WHERE session = ?1 AND kind = ?2 AND key NOT IN
(SELECT key FROM ledger WHERE session = ?1 AND kind = ?2 ORDER BY position DESC LIMIT ?3);
-- name: ledger_list
SELECT key, entry FROM ledger WHERE session = ?1 AND kind = ?2 ORDER BY position DESC;
-- name: ledger_delete
DELETE FROM ledger WHERE session = ?1;

-- name: plugin_list
SELECT summary FROM plugin_revisions r WHERE ?1 IN ('', plugin)
AND revision = (SELECT max(revision) FROM plugin_revisions WHERE plugin = r.plugin) ORDER BY plugin;
-- name: plugin_count
SELECT count(DISTINCT plugin) FROM plugin_revisions;
-- name: plugin_put
INSERT INTO plugin_revisions VALUES (?1, ?2, ?3, ?4);
-- name: plugin_trim
DELETE FROM plugin_revisions WHERE plugin = ?1 AND revision <= ?2;
-- name: plugin_bundle_put
INSERT INTO plugin_bundles VALUES (?1, ?2) ON CONFLICT DO NOTHING;
-- name: plugin_bundle_find
SELECT 1 FROM plugin_bundles WHERE digest = ?1;
-- name: plugin_bundle_get
SELECT bundle FROM plugin_bundles WHERE digest = ?1;
-- name: plugin_bundles_collect
DELETE FROM plugin_bundles WHERE digest NOT IN (SELECT digest FROM plugin_revisions);
-- name: skill_put
INSERT INTO skills VALUES (?1, ?2, ?3);
-- name: skill_plugin
SELECT plugin FROM skills WHERE name = ?1;
-- name: skill_get
SELECT summary, instructions FROM skills JOIN plugin_revisions USING (plugin) WHERE name = ?1
ORDER BY revision DESC LIMIT 1;
-- name: skills_delete
DELETE FROM skills WHERE plugin = ?1;

-- name: replica_extend
UPDATE replicas SET url = ?2, traits = ?3, expires_at = now_ms() + ?4
WHERE id = ?1 AND expires_at > now_ms() RETURNING 1;
-- name: replica_put
INSERT INTO replicas VALUES (?1, ?2, ?3, now_ms() + ?4)
ON CONFLICT (id) DO UPDATE SET url = ?2, traits = ?3, expires_at = excluded.expires_at;
-- name: replica_list
SELECT id, url, traits, expires_at - now_ms() FROM replicas ORDER BY id;
-- name: replica_delete
DELETE FROM replicas WHERE id = ?1;
-- name: home_claim
INSERT INTO homes VALUES (?1, ?2, '')
ON CONFLICT (subject) DO UPDATE SET replica = ?2 WHERE homes.replica IN (?2, ?3);
-- name: home_find
SELECT replica, note FROM homes WHERE subject = ?1;
-- name: home_set_note
UPDATE homes SET note = ?3 WHERE subject = ?1 AND replica = ?2;
-- name: home_release
DELETE FROM homes WHERE subject = ?1 AND replica = ?2;
-- name: home_list
SELECT subject FROM homes WHERE replica = ?1 ORDER BY subject;
-- name: home_list_orphans
SELECT subject FROM homes
WHERE replica NOT IN (SELECT id FROM replicas WHERE expires_at > now_ms()) ORDER BY subject LIMIT ?1;
-- name: duty_claim
INSERT INTO duties VALUES (?1, now_ms() + ?2)
ON CONFLICT (name) DO UPDATE SET due_at = excluded.due_at
WHERE duties.due_at <= now_ms() OR duties.due_at > now_ms() + ?2;
