/* The connection to SQLite: opening, migrating, transactions and statements. */
#include "store/db.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/embed.h"
#include "base/util.h"

#define FILE_NAME "records.db"
#define NAME_MARK "-- name: "
#define BUSY_PATIENCE_MS 5000
#define SPARE_PAGES_MAX 256

extern const struct embedded_file sql_files[];

struct statement {
    const char *name; /* ended by a newline */
    sqlite3_stmt *prepared;
};

struct records {
    sqlite3 *db;
    sqlite3_vfs vfs;
    char vfs_name[32];
    pthread_mutex_t mutex;
    struct buf statements;
    bool syncing;
};

static int failure(struct records *records, struct error *err)
{
    int code = sqlite3_errcode(records->db) & 0xff;
    int cause =
        code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? sqlite3_system_errno(records->db) : 0;
    return error_set(err, ERROR_INTERNAL, "the records (" FILE_NAME "): %s%s%s",
                     sqlite3_errmsg(records->db), cause ? ": " : "",
                     cause ? strerrordesc_np(cause) : "");
}

static int execute(struct records *records, const char *sql, struct error *err)
{
    return sqlite3_exec(records->db, sql, NULL, NULL, NULL) == SQLITE_OK ? 0
                                                                         : failure(records, err);
}

int db_begin(struct records *records, enum db_mode mode, struct error *err)
{
    pthread_mutex_lock(&records->mutex);
    if (mode != DB_READ && records->syncing != (mode == DB_SYNCED)) {
        if (execute(records,
                    mode == DB_SYNCED ? "PRAGMA synchronous=FULL" : "PRAGMA synchronous=NORMAL",
                    err) < 0)
            return -1;
        records->syncing = mode == DB_SYNCED;
    }
    return execute(records, mode == DB_READ ? "BEGIN" : "BEGIN IMMEDIATE", err);
}

int db_end(struct records *records, int result, struct error *err)
{
    if (result >= 0 && execute(records, "COMMIT", err) < 0)
        result = -1;
    if (!sqlite3_get_autocommit(records->db))
        sqlite3_exec(records->db, "ROLLBACK", NULL, NULL, NULL);
    pthread_mutex_unlock(&records->mutex);
    return result;
}

static sqlite3_stmt *find_statement(const struct records *records, const char *name)
{
    const struct statement *statements = BUF_ITEMS(&records->statements, struct statement);
    size_t length = strlen(name);
    for (size_t i = 0; i < BUF_COUNT(&records->statements, struct statement); i++)
        if (strncmp(statements[i].name, name, length) == 0 && statements[i].name[length] == '\n')
            return statements[i].prepared;
    return NULL;
}

static int bind(sqlite3_stmt *statement, const struct db_value *values)
{
    int code = SQLITE_OK;
    for (int i = 0; values && values[i].type && code == SQLITE_OK; i++) {
        const struct db_value *value = &values[i];
        if (value->type == SQLITE_INTEGER)
            code = sqlite3_bind_int64(statement, i + 1, value->integer);
        else if (value->type == SQLITE_TEXT)
            code = sqlite3_bind_text(statement, i + 1, value->data, -1, SQLITE_STATIC);
        else
            code = sqlite3_bind_blob64(statement, i + 1, value->data, value->size, SQLITE_STATIC);
    }
    return code;
}

int db_run(struct records *records, const char *name, const struct db_value *values,
           db_row_reader *read, void *out, struct error *err)
{
    sqlite3_stmt *statement = find_statement(records, name);
    if (!statement)
        return error_set(err, ERROR_INTERNAL, "there is no statement named %s", name);
    int rows = 0;
    int code = bind(statement, values);
    for (; (code == SQLITE_OK || code == SQLITE_ROW) &&
           (code = sqlite3_step(statement)) == SQLITE_ROW;
         rows++)
        if (read)
            read(statement, out);

    int result = code != SQLITE_DONE               ? failure(records, err)
                 : sqlite3_column_count(statement) ? rows
                                                   : sqlite3_changes(records->db);
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
    return result;
}

int db_once(struct records *records, enum db_mode mode, const char *name,
            const struct db_value *values, db_row_reader *read, void *out, struct error *err)
{
    return DB_TRANSACTION(records, mode, err, db_run(records, name, values, read, out, err));
}

void db_copy_text(sqlite3_stmt *row, int column, char *to, size_t size)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    snprintf(to, size, "%s", text ? text : "");
}

json_t *db_column_json(sqlite3_stmt *row, int column)
{
    return json_loads((const char *)sqlite3_column_text(row, column), 0, NULL);
}

void db_append_column(sqlite3_stmt *row, int column, struct buf *out)
{
    const void *data = sqlite3_column_blob(row, column);
    buf_append(out, data, (size_t)sqlite3_column_bytes(row, column));
}

void db_read_integer(sqlite3_stmt *row, void *out)
{
    *(int64_t *)out = sqlite3_column_int64(row, 0);
}

void db_read_bytes(sqlite3_stmt *row, void *out)
{
    db_append_column(row, 0, out);
}

static const char *sql_named(const char *path)
{
    const struct embedded_file *file = sql_files;
    while (strcmp(file->path, path) != 0)
        file++;
    return file->data;
}

static int read_number(void *out, int columns, char **values, char **names)
{
    (void)columns;
    (void)names;
    *(long *)out = strtol(values[0], NULL, 10);
    return 0;
}

static int read_pragma(struct records *records, const char *pragma, long *value, struct error *err)
{
    return sqlite3_exec(records->db, pragma, read_number, value, NULL) == SQLITE_OK
               ? 0
               : failure(records, err);
}

/* A migration is a file whose name begins with its number. */
static int migrate(struct records *records, struct error *err)
{
    long version = 0;
    long latest = 0;
    if (read_pragma(records, "PRAGMA user_version", &version, err) < 0)
        return -1;
    for (const struct embedded_file *file = sql_files; file->path; file++) {
        long number = strtol(file->path, NULL, 10);
        latest = MAX(latest, number);
        if (number > version && execute(records, file->data, err) < 0)
            return error_wrap(err, "apply %s", file->path);
    }
    if (version > latest)
        return error_set(err, ERROR_CONFLICT,
                         FILE_NAME " has format %ld, from a newer Berth; this one reads format %ld",
                         version, latest);
    char pragma[48];
    snprintf(pragma, sizeof pragma, "PRAGMA user_version=%ld", latest);
    return version == latest ? 0 : execute(records, pragma, err);
}

static int prepare_all(struct records *records, struct error *err)
{
    for (const char *at = sql_named("queries.sql"); (at = strstr(at, NAME_MARK));) {
        struct statement statement = {.name = at + strlen(NAME_MARK)};
        if (!buf_reserve(&records->statements, sizeof statement))
            return error_no_memory(err);
        if (sqlite3_prepare_v3(records->db, at, -1, SQLITE_PREPARE_PERSISTENT, &statement.prepared,
                               &at) != SQLITE_OK)
            return failure(records, err);
        buf_append(&records->statements, &statement, sizeof statement);
    }
    return 0;
}

/* The service reaches its folder by descriptor, and may have no right to those above it. SQLite
 * would resolve /proc/self/fd/N to the real path, and fail. */
static int keep_path(sqlite3_vfs *vfs, const char *path, int size, char *out)
{
    (void)vfs;
    snprintf(out, (size_t)size, "%s", path);
    return SQLITE_OK;
}

static void now_ms(sqlite3_context *context, int count, sqlite3_value **arguments)
{
    (void)count;
    (void)arguments;
    sqlite3_result_int64(context, clock_wall_ms());
}

static int connect_to(struct records *records, int dir, struct error *err)
{
    snprintf(records->vfs_name, sizeof records->vfs_name, "berth-%p", (void *)records);
    records->vfs = *sqlite3_vfs_find(NULL);
    records->vfs.zName = records->vfs_name;
    records->vfs.xFullPathname = keep_path;
    sqlite3_vfs_register(&records->vfs, 0);

    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d/" FILE_NAME, dir);
    if (sqlite3_open_v2(path, &records->db,
                        SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
                        records->vfs_name) != SQLITE_OK ||
        sqlite3_create_function(records->db, "now_ms", 0, SQLITE_UTF8, NULL, now_ms, NULL, NULL) !=
            SQLITE_OK)
        return failure(records, err);
    sqlite3_busy_timeout(records->db, BUSY_PATIENCE_MS);
    long pages = 0;
    if (read_pragma(records, "PRAGMA page_count", &pages, err) < 0 ||
        (!pages && execute(records, "PRAGMA auto_vacuum=INCREMENTAL", err) < 0) ||
        execute(records, sql_named("connect.sql"), err) < 0 ||
        DB_TRANSACTION(records, DB_SYNCED, err, migrate(records, err)) < 0)
        return -1;
    return prepare_all(records, err);
}

int records_open(const struct settings *settings, int dir, struct records **out, struct error *err)
{
    (void)settings;
    struct records *records = malloc(sizeof *records);
    if (!records)
        return error_no_memory(err);
    *records = (struct records){.mutex = PTHREAD_MUTEX_INITIALIZER};
    if (connect_to(records, dir, err) < 0) {
        records_close(records);
        return -1;
    }
    *out = records;
    return 0;
}

void records_close(struct records *records)
{
    if (!records)
        return;
    for (size_t i = 0; i < BUF_COUNT(&records->statements, struct statement); i++)
        sqlite3_finalize(BUF_ITEMS(&records->statements, struct statement)[i].prepared);
    buf_free(&records->statements);
    sqlite3_close(records->db);
    sqlite3_vfs_unregister(&records->vfs);
    free(records);
}

int records_shrink(struct records *records, struct error *err)
{
    SCOPED_LOCK(&records->mutex);
    long spare = 0;
    if (read_pragma(records, "PRAGMA freelist_count", &spare, err) < 0)
        return -1;
    return spare > SPARE_PAGES_MAX ? execute(records, sql_named("shrink.sql"), err) : 0;
}

int records_document_get(struct records *records, const char *name, struct buf *value,
                         struct error *err)
{
    int found =
        db_once(records, DB_READ, "document_get", VALUES(TEXT(name)), db_read_bytes, value, err);
    return found < 0 || buf_check(value, err) < 0 ? -1 : found;
}

int records_document_put(struct records *records, const char *name, const char *value,
                         struct error *err)
{
    return db_once(records, DB_SYNCED, "document_put", VALUES(TEXT(name), TEXT(value)), NULL, NULL,
                   err);
}

int records_document_swap(struct records *records, const char *name, const char *expected,
                          const char *value, struct error *err)
{
    if (!expected)
        return db_once(records, DB_SYNCED, "document_insert", VALUES(TEXT(name), TEXT(value)), NULL,
                       NULL, err);
    return db_once(records, DB_SYNCED, "document_swap",
                   VALUES(TEXT(name), TEXT(value), TEXT(expected)), NULL, NULL, err);
}
