/* The records in SQLite: one connection, under a mutex that each transaction holds. */
#include "store/driver.h"

#include <sqlite3.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/util.h"
#include "store/sqlite/file.h"

#define BUSY_PATIENCE_MS 5000
#define SPARE_PAGES_MAX 256

struct sqlite {
    struct records base;
    struct db transaction;
    sqlite3 *db;
    pthread_mutex_t mutex;
    struct buf prepared; /* sqlite3_stmt *, one for each statement */
    bool syncing;
};

static struct sqlite *sqlite_of(struct records *records)
{
    return (struct sqlite *)records;
}

static int failure(struct sqlite *sqlite, struct error *err)
{
    int code = sqlite3_errcode(sqlite->db) & 0xff;
    int cause =
        code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? sqlite3_system_errno(sqlite->db) : 0;
    return error_set(err, ERROR_INTERNAL, "the records (" SQLITE_RECORDS_FILE "): %s%s%s",
                     sqlite3_errmsg(sqlite->db), cause ? ": " : "",
                     cause ? strerrordesc_np(cause) : "");
}

static int execute(struct sqlite *sqlite, const char *sql, struct error *err)
{
    return sqlite3_exec(sqlite->db, sql, NULL, NULL, NULL) == SQLITE_OK ? 0 : failure(sqlite, err);
}

static int start(struct sqlite *sqlite, enum db_mode mode, struct error *err)
{
    if (mode == DB_READ || mode == DB_HOLDS)
        return execute(sqlite, "BEGIN", err);
    if (sqlite->syncing != (mode == DB_SYNCED)) {
        if (execute(sqlite,
                    mode == DB_SYNCED ? "PRAGMA synchronous=FULL" : "PRAGMA synchronous=NORMAL",
                    err) < 0)
            return -1;
        sqlite->syncing = mode == DB_SYNCED;
    }
    return execute(sqlite, "BEGIN IMMEDIATE", err);
}

static int end(struct db *db, bool commit)
{
    struct sqlite *sqlite = sqlite_of(db->records);
    int result = commit ? execute(sqlite, "COMMIT", db->err) : 0;
    if (!sqlite3_get_autocommit(sqlite->db))
        sqlite3_exec(sqlite->db, "ROLLBACK", NULL, NULL, NULL);
    pthread_mutex_unlock(&sqlite->mutex);
    return result;
}

static struct db *begin(struct records *records, enum db_mode mode, struct error *err)
{
    struct sqlite *sqlite = sqlite_of(records);
    pthread_mutex_lock(&sqlite->mutex);
    sqlite->transaction = (struct db){.records = records, .err = err};
    if (start(sqlite, mode, err) == 0)
        return &sqlite->transaction;
    end(&sqlite->transaction, false);
    return NULL;
}

static int bind(sqlite3_stmt *statement, const struct db_value *values)
{
    int code = SQLITE_OK;
    for (int i = 0; values && values[i].type && code == SQLITE_OK; i++) {
        const struct db_value *value = &values[i];
        if (value->type == DB_INTEGER)
            code = sqlite3_bind_int64(statement, i + 1, value->integer);
        else if (value->type == DB_TEXT)
            code = sqlite3_bind_text(statement, i + 1, value->data, -1, SQLITE_STATIC);
        else
            code = sqlite3_bind_blob64(statement, i + 1, value->data, value->size, SQLITE_STATIC);
    }
    return code;
}

static void read_row(sqlite3_stmt *statement, struct db_outcome outcome)
{
    struct db_column row[DB_MAX_COLUMNS] = {0};
    for (int i = 0; i < MIN(sqlite3_column_count(statement), DB_MAX_COLUMNS); i++) {
        int type = sqlite3_column_type(statement, i);
        row[i].null = type == SQLITE_NULL;
        if (type == SQLITE_INTEGER || type == SQLITE_FLOAT) {
            row[i].integer = sqlite3_column_int64(statement, i);
        } else {
            row[i].data = (const char *)sqlite3_column_text(statement, i);
            row[i].size = (size_t)sqlite3_column_bytes(statement, i);
        }
    }
    outcome.read(row, outcome.out);
}

/* There are no round trips to save, so it runs at once. */
static int queue(struct db *db, size_t index, const struct db_value *values,
                 struct db_outcome outcome)
{
    struct sqlite *sqlite = sqlite_of(db->records);
    sqlite3_stmt *statement = BUF_ITEMS(&sqlite->prepared, sqlite3_stmt *)[index];
    int rows = 0;
    int code = bind(statement, values);
    for (; (code == SQLITE_OK || code == SQLITE_ROW) &&
           (code = sqlite3_step(statement)) == SQLITE_ROW;
         rows++)
        if (outcome.read)
            read_row(statement, outcome);

    int result = code == SQLITE_DONE ? 0 : failure(sqlite, db->err);
    if (outcome.count)
        *outcome.count = sqlite3_column_count(statement) ? rows : sqlite3_changes(sqlite->db);
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
    return result;
}

static int read_number(void *out, int columns, char **values, char **names)
{
    (void)columns;
    (void)names;
    *(long *)out = strtol(values[0], NULL, 10);
    return 0;
}

static int read_pragma(struct sqlite *sqlite, const char *pragma, long *value, struct error *err)
{
    return sqlite3_exec(sqlite->db, pragma, read_number, value, NULL) == SQLITE_OK
               ? 0
               : failure(sqlite, err);
}

static int apply(struct db *db, const char *script)
{
    return execute(sqlite_of(db->records), script, db->err);
}

static int migrate(struct db *db, struct error *err)
{
    long version = 0;
    if (read_pragma(sqlite_of(db->records), "PRAGMA user_version", &version, err) < 0)
        return -1;
    int latest = db_migrate(db, "sqlite/", SQLITE_RECORDS_FILE, version, apply);
    if (latest < 0 || latest == version)
        return latest;
    char pragma[48];
    snprintf(pragma, sizeof pragma, "PRAGMA user_version=%d", latest);
    return apply(db, pragma);
}

static int prepare_all(struct sqlite *sqlite, struct error *err)
{
    const struct buf *all = &sqlite->base.statements;
    if (db_load_statements(&sqlite->base, "sqlite/queries.sql", err) < 0 ||
        db_load_statements(&sqlite->base, "queries.sql", err) < 0)
        return -1;
    for (size_t i = 0; i < BUF_COUNT(all, struct db_statement); i++) {
        sqlite3_stmt *statement;
        if (!buf_reserve(&sqlite->prepared, sizeof(sqlite3_stmt *)))
            return error_no_memory(err);
        if (sqlite3_prepare_v3(sqlite->db, BUF_ITEMS(all, struct db_statement)[i].sql, -1,
                               SQLITE_PREPARE_PERSISTENT, &statement, NULL) != SQLITE_OK)
            return failure(sqlite, err);
        buf_append(&sqlite->prepared, &statement, sizeof(sqlite3_stmt *));
    }
    return 0;
}

static void now_ms(sqlite3_context *context, int count, sqlite3_value **arguments)
{
    (void)count;
    (void)arguments;
    sqlite3_result_int64(context, clock_wall_ms());
}

static int connect_to(struct sqlite *sqlite, int dir, struct error *err)
{
    if (sqlite_open_in(dir, SQLITE_RECORDS_FILE, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE,
                       &sqlite->db) != SQLITE_OK ||
        sqlite3_create_function(sqlite->db, "now_ms", 0, SQLITE_UTF8, NULL, now_ms, NULL, NULL) !=
            SQLITE_OK)
        return failure(sqlite, err);
    sqlite3_busy_timeout(sqlite->db, BUSY_PATIENCE_MS);
    long pages = 0;
    if (read_pragma(sqlite, "PRAGMA page_count", &pages, err) < 0 ||
        (!pages && execute(sqlite, "PRAGMA auto_vacuum=INCREMENTAL", err) < 0))
        return -1;
    return execute(sqlite, db_sql("sqlite/connect.sql"), err);
}

static int open_file(const struct settings *settings, int dir, struct records **out,
                     struct error *err)
{
    (void)settings;
    struct sqlite *sqlite = malloc(sizeof *sqlite);
    if (!sqlite)
        return error_no_memory(err);
    *sqlite = (struct sqlite){.base.driver = &sqlite_driver, .mutex = PTHREAD_MUTEX_INITIALIZER};
    *out = &sqlite->base;
    if (connect_to(sqlite, dir, err) < 0 || DB_TRANSACTION(*out, DB_SYNCED, err, migrate, err) < 0)
        return -1;
    return prepare_all(sqlite, err);
}

static void close_file(struct records *records)
{
    struct sqlite *sqlite = sqlite_of(records);
    for (size_t i = 0; i < BUF_COUNT(&sqlite->prepared, sqlite3_stmt *); i++)
        sqlite3_finalize(BUF_ITEMS(&sqlite->prepared, sqlite3_stmt *)[i]);
    buf_free(&sqlite->prepared);
    sqlite3_close(sqlite->db);
    free(sqlite);
}

static int shrink(struct records *records, struct error *err)
{
    struct sqlite *sqlite = sqlite_of(records);
    SCOPED_LOCK(&sqlite->mutex);
    long spare = 0;
    if (read_pragma(sqlite, "PRAGMA freelist_count", &spare, err) < 0)
        return -1;
    return spare > SPARE_PAGES_MAX ? execute(sqlite, db_sql("sqlite/shrink.sql"), err) : 0;
}

const struct db_driver sqlite_driver = {
    .open = open_file,
    .close = close_file,
    .begin = begin,
    .queue = queue,
    .end = end,
    .shrink = shrink,
};
