-- A replica that freezes in a transaction loses its locks before those who wait for them give up.
SET idle_in_transaction_session_timeout = '5s';
SET statement_timeout = '10s';

-- Every statement has its index. A plan made while a table was empty would go on scanning it, once
-- for each chunk of a large commit.
SET enable_seqscan = off;
SET jit = off;

-- A stricter choice, such as remote_apply, stands.
SELECT set_config('synchronous_commit', 'on', false)
WHERE current_setting('synchronous_commit') = 'off';
