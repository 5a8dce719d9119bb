/* SQLite, for the files that implement records.h: one connection under one mutex, and statements
 * by the names that sql/queries.sql gives them. */
#pragma once

#include <sqlite3.h>

#include "store/records.h"

struct db_value {
    int type; /* SQLITE_INTEGER, SQLITE_TEXT or SQLITE_BLOB; 0 ends a list */
    int64_t integer;
    const void *data;
    size_t size;
};

#define INT(value) ((struct db_value){.type = SQLITE_INTEGER, .integer = (value)})
#define TEXT(value) ((struct db_value){.type = SQLITE_TEXT, .data = (value)})
#define BLOB(bytes, length) \
    ((struct db_value){.type = SQLITE_BLOB, .data = (bytes), .size = (length)})
#define VALUES(...) ((const struct db_value[]){__VA_ARGS__, {0}})

enum db_mode {
    DB_READ,
    DB_WRITE,
    DB_SYNCED
};

/* Takes the mutex and starts a transaction. db_end must follow, also after a failure. */
int db_begin(struct records *records, enum db_mode mode, struct error *err);
/* Commits unless `result` is negative, and returns it, or the commit's own failure. */
int db_end(struct records *records, int result, struct error *err);

#define DB_TRANSACTION(records, mode, err, body) \
    db_end(records, db_begin(records, mode, err) < 0 ? -1 : (body), err)

typedef void db_row_reader(sqlite3_stmt *row, void *out);

/* In a transaction. Returns how many rows it gave, or if it is not a query, how many it changed.
 * `values` and `read` may be NULL. */
int db_run(struct records *records, const char *name, const struct db_value *values,
           db_row_reader *read, void *out, struct error *err);

/* The same in a transaction of its own. */
int db_once(struct records *records, enum db_mode mode, const char *name,
            const struct db_value *values, db_row_reader *read, void *out, struct error *err);

void db_copy_text(sqlite3_stmt *row, int column, char *to, size_t size);
/* The caller owns it. NULL if the text is not JSON. */
json_t *db_column_json(sqlite3_stmt *row, int column);
void db_append_column(sqlite3_stmt *row, int column, struct buf *out);

/* Readers of the first column: into an int64_t, and onto a struct buf. */
db_row_reader db_read_integer;
db_row_reader db_read_bytes;

/* In a transaction. */
int db_check_quota(struct records *records, const struct sandbox_record *sandbox, int64_t bytes,
                   int64_t quota, struct error *err);
