-- The blobs that go with these records, and whether each must exist. A session may have no editing
-- state, a folder no mark, and a commit that is under way may not have stored a chunk yet.
SELECT blob_key, EXISTS (SELECT 1 FROM holdings WHERE chunk = id) FROM chunks WHERE blob_key <> ''
UNION ALL SELECT id || '000000000000', 0 FROM sessions
UNION ALL SELECT '00000000000000000000000000000000', 0;

-- A row if they are not files.
SELECT NULL, 0 FROM documents WHERE name = 'blobs_backend' AND value <> 'file';
