-- Statements that only SQLite needs. One with a name from ../queries.sql replaces that.

-- Here a fork borrows its source's holdings. In PostgreSQL it copies them: during a rolling update,
-- a replica that knows no borrowers would collect their chunks.
-- name: holdings_fork
INSERT INTO borrowers VALUES (?2, coalesce((SELECT lender FROM borrowers WHERE sandbox = ?1), ?1));
-- name: holdings_list
SELECT digest, size, id, ready, blob_key FROM holdings JOIN chunks ON id = chunk
WHERE sandbox = coalesce((SELECT lender FROM borrowers WHERE sandbox = ?1), ?1);
-- name: holdings_pin_for_readers
INSERT INTO pins SELECT id, chunk FROM holds CROSS JOIN holdings WHERE holds.sandbox = ?1
AND holdings.sandbox = coalesce((SELECT lender FROM borrowers WHERE sandbox = ?1), ?1)
ON CONFLICT DO NOTHING;
-- name: holdings_copy
INSERT INTO holdings SELECT ?1, chunk FROM holdings
WHERE sandbox = (SELECT lender FROM borrowers WHERE sandbox = ?1);

-- name: borrower_find
SELECT sandbox FROM borrowers WHERE sandbox = ?1 OR lender = ?1 LIMIT 1;
-- name: borrower_delete
DELETE FROM borrowers WHERE sandbox = ?1;
-- name: borrowers_move
UPDATE borrowers SET lender = ?2 WHERE lender = ?1;
