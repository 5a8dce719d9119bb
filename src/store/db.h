/* The database, for the files that implement records.h: transactions, and statements by the names
 * that queries.sql gives them.
 *
 * SQLite runs one transaction at a time. PostgreSQL runs many, and each statement sees what was
 * committed when it began. So a transaction that decides by what it has read takes a lock first. */
#pragma once

#include "store/records.h"

/* A transaction. It belongs to one thread, and its first failure sticks. */
struct db;

struct db_value {
    enum {
        DB_END,
        DB_INTEGER,
        DB_TEXT,
        DB_BLOB
    } type;
    int64_t integer;
    const void *data;
    size_t size;
};

#define INT(value) ((struct db_value){.type = DB_INTEGER, .integer = (value)})
#define TEXT(value) ((struct db_value){.type = DB_TEXT, .data = (value)})
#define BLOB(bytes, length) ((struct db_value){.type = DB_BLOB, .data = (bytes), .size = (length)})
#define VALUES(...) ((const struct db_value[]){__VA_ARGS__, {0}})

/* Either an integer, or bytes that a NUL follows and that last until the reader returns. */
struct db_column {
    bool null;
    int64_t integer;
    const char *data;
    size_t size;
};

typedef void db_row_reader(const struct db_column *row, void *out);

enum db_mode {
    DB_READ,
    DB_HOLDS, /* writes nothing but holds and pins */
    DB_WRITE,
    DB_SYNCED
};

/* NULL on failure. Every later failure of the transaction goes to this `err`. */
struct db *db_begin(struct records *records, enum db_mode mode, struct error *err);
/* Commits unless `result` is negative, and returns it, or -1 if anything has failed. */
int db_end(struct db *db, int result);

/* Runs body(db, ...) as a transaction. */
#define DB_TRANSACTION(records, mode, err, body, ...)                           \
    ({                                                                          \
        struct db *transaction = db_begin(records, mode, err);                  \
        transaction ? db_end(transaction, body(transaction, __VA_ARGS__)) : -1; \
    })

/* Returns how many rows it gave, or if it is not a query, how many it changed. `values` and `read`
 * may be NULL. */
int db_run(struct db *db, const char *name, const struct db_value *values, db_row_reader *read,
           void *out);
/* The same with no round trip of its own: its rows are read, and its failure is reported, by the
 * next db_run, db_flush or db_end at the latest. `out` must last until then. */
void db_queue(struct db *db, const char *name, const struct db_value *values, db_row_reader *read,
              void *out);
int db_flush(struct db *db);

/* One statement as a transaction, in one round trip. */
int db_once(struct records *records, enum db_mode mode, const char *name,
            const struct db_value *values, db_row_reader *read, void *out, struct error *err);

/* Queues a wait for the other transactions that have locked the same thing. Only collection takes
 * more than one, in order, so none can deadlock. */
void db_lock(struct db *db, const char *kind, const char *name);
/* An owner's lock covers its chunks, their pins and holdings, and its quota. */
void db_lock_owner(struct db *db, const char *owner);
void db_lock_owner_of(struct db *db, const char *sandbox_id);

/* A hold that is not kept lapses, if the records are shared. */
int db_keep_hold(struct records *records, int64_t id, struct error *err);
void db_drop_hold(struct records *records, int64_t id);

void db_copy_text(const struct db_column *row, int column, char *to, size_t size);
/* The caller owns it. NULL if the text is not JSON. */
json_t *db_column_json(const struct db_column *row, int column);

/* Readers of the first column: into an int64_t, and onto a struct buf. */
db_row_reader db_read_integer;
db_row_reader db_read_bytes;

/* records_ledger_add, within a transaction. */
int db_add_notes(struct db *db, const char *session_id, const json_t *notes, struct error *err);

/* Whether a fork shares its source's holdings at first, as sqlite/queries.sql has it. */
bool db_forks_borrow(const struct db *db);
/* Precedes any change to a sandbox's holdings, so that no fork shares them any more. */
int db_unshare_holdings(struct db *db, const char *sandbox_id);

/* The answer lasts only under the owner's lock. */
int db_check_quota(struct db *db, const struct sandbox_record *sandbox, int64_t bytes,
                   int64_t quota, struct error *err);
