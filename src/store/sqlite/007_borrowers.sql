-- A fork has no holdings of its own until it or its lender changes. A lender never borrows.
CREATE TABLE borrowers (
    sandbox TEXT PRIMARY KEY,
    lender TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX borrowers_by_lender ON borrowers (lender);
