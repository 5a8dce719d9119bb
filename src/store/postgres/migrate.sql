-- Of replicas that start together one migrates, and the others wait here and find it done.
SET LOCAL statement_timeout = '300s';
SELECT pg_advisory_xact_lock(hashtextextended('berth migration', 0));
CREATE TABLE IF NOT EXISTS berth_format (version BIGINT PRIMARY KEY);
