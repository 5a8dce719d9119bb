/* What is the same for each database: finding statements and migrations, and reading rows. */
#include <stdio.h>
#include <string.h>

#include "base/settings.h"
#include "base/util.h"
#include "store/driver.h"

#define NAME_MARK "-- name: "

int records_open(const struct settings *settings, int dir, struct records **out, struct error *err)
{
    const struct db_driver *driver = *settings->database_url ? &postgres_driver : &sqlite_driver;
    struct records *records = NULL;
    if (driver->open(settings, dir, &records, err) < 0) {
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
    cleanup_buf struct buf statements = records->statements;
    records->driver->close(records);
    for (size_t i = 0; i < BUF_COUNT(&statements, struct db_statement); i++) {
        free(BUF_ITEMS(&statements, struct db_statement)[i].name);
        free(BUF_ITEMS(&statements, struct db_statement)[i].sql);
    }
}

bool records_are_shared(const struct records *records)
{
    return records->driver->shared;
}

bool db_forks_borrow(const struct db *db)
{
    return db->records->driver == &sqlite_driver;
}

bool records_in_doubt(const struct error *err)
{
    return err->kind == ERROR_UNAVAILABLE && err->errnum == EINPROGRESS;
}

int records_shrink(struct records *records, struct error *err)
{
    return records->driver->shrink ? records->driver->shrink(records, err) : 0;
}

const char *db_sql(const char *path)
{
    const struct embedded_file *file = sql_files;
    while (strcmp(file->path, path) != 0)
        file++;
    return file->data;
}

int db_load_statements(struct records *records, const char *path, struct error *err)
{
    for (const char *at = db_sql(path); (at = strstr(at, NAME_MARK));) {
        const char *name = at + strlen(NAME_MARK);
        const char *sql = strchrnul(name, '\n');
        at = strstr(sql, ";\n") ?: strchr(sql, '\0');
        if (!buf_reserve(&records->statements, sizeof(struct db_statement)))
            return error_no_memory(err);
        struct db_statement statement = {strndup(name, (size_t)(sql - name)),
                                         strndup(sql, (size_t)(at - sql))};
        buf_append(&records->statements, &statement, sizeof statement);
        if (!statement.name || !statement.sql)
            return error_no_memory(err);
    }
    return 0;
}

int db_migrate(struct db *db, const char *folder, const char *what, int64_t version,
               int (*apply)(struct db *db, const char *script))
{
    long latest = 0;
    for (const struct embedded_file *file = sql_files; file->path; file++) {
        if (strncmp(file->path, folder, strlen(folder)) != 0)
            continue;
        long number = strtol(file->path + strlen(folder), NULL, 10);
        latest = MAX(latest, number);
        if (number > version && apply(db, file->data) < 0)
            return error_wrap(db->err, "apply %s", file->path);
    }
    if (version > latest)
        return error_set(db->err, ERROR_CONFLICT,
                         "%s has format %ld, from a newer Berth; this one reads format %ld", what,
                         (long)version, latest);
    return (int)latest;
}

struct db *db_begin(struct records *records, enum db_mode mode, struct error *err)
{
    return records->driver->begin(records, mode, err);
}

int db_end(struct db *db, int result)
{
    bool commit = result >= 0 && !db->failed;
    return db->records->driver->end(db, commit) < 0 || !commit ? -1 : result;
}

static int submit(struct db *db, const char *name, const struct db_value *values,
                  struct db_outcome outcome)
{
    const struct buf *all = &db->records->statements;
    for (size_t i = 0; i < BUF_COUNT(all, struct db_statement); i++)
        if (strcmp(BUF_ITEMS(all, struct db_statement)[i].name, name) == 0)
            return db->records->driver->queue(db, i, values, outcome);
    return error_set(db->err, ERROR_INTERNAL, "there is no statement named %s", name);
}

void db_queue(struct db *db, const char *name, const struct db_value *values, db_row_reader *read,
              void *out)
{
    db->failed = db->failed || submit(db, name, values, (struct db_outcome){read, out, NULL}) < 0;
}

int db_flush(struct db *db)
{
    const struct db_driver *driver = db->records->driver;
    db->failed = db->failed || (driver->flush && driver->flush(db) < 0);
    return db->failed ? -1 : 0;
}

int db_run(struct db *db, const char *name, const struct db_value *values, db_row_reader *read,
           void *out)
{
    int count = 0;
    db->failed = db->failed || submit(db, name, values, (struct db_outcome){read, out, &count}) < 0;
    return db_flush(db) < 0 ? -1 : count;
}

int db_once(struct records *records, enum db_mode mode, const char *name,
            const struct db_value *values, db_row_reader *read, void *out, struct error *err)
{
    int count = 0;
    struct db *db = db_begin(records, mode, err);
    if (!db || db_end(db, submit(db, name, values, (struct db_outcome){read, out, &count})) < 0)
        return -1;
    return count;
}

void db_lock(struct db *db, const char *kind, const char *name)
{
    if (records_are_shared(db->records))
        db_queue(db, "lock", VALUES(TEXT(kind), TEXT(name)), NULL, NULL);
}

void db_lock_owner(struct db *db, const char *owner)
{
    db_lock(db, "owner", owner);
}

void db_lock_owner_of(struct db *db, const char *sandbox_id)
{
    if (records_are_shared(db->records))
        db_queue(db, "lock_owner_of", VALUES(TEXT(sandbox_id)), NULL, NULL);
}

int db_keep_hold(struct records *records, int64_t id, struct error *err)
{
    return records->driver->keep_hold ? records->driver->keep_hold(records, id, err) : 0;
}

void db_drop_hold(struct records *records, int64_t id)
{
    if (records->driver->drop_hold)
        records->driver->drop_hold(records, id);
}

void db_copy_text(const struct db_column *row, int column, char *to, size_t size)
{
    snprintf(to, size, "%s", row[column].data ?: "");
}

json_t *db_column_json(const struct db_column *row, int column)
{
    return json_loads(row[column].data, 0, NULL);
}

void db_read_integer(const struct db_column *row, void *out)
{
    *(int64_t *)out = row[0].integer;
}

void db_read_bytes(const struct db_column *row, void *out)
{
    buf_append(out, row[0].data, row[0].size);
}
