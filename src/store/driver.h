/* What db.h needs of a database. A driver's own structs begin with these two. */
#pragma once

#include "base/embed.h"
#include "store/db.h"

#define DB_MAX_COLUMNS 16

struct db_statement {
    char *name, *sql;
};

struct records {
    const struct db_driver *driver;
    struct buf statements; /* struct db_statement */
};

struct db {
    struct records *records;
    struct error *err;
    bool failed;
};

/* Where the outcome of a statement goes. Any of them may be NULL. */
struct db_outcome {
    db_row_reader *read;
    void *out;
    int *count;
};

struct db_driver {
    bool shared; /* among processes, and so it has the statements that lock */
    /* Sets *out as soon as there is something to close. */
    int (*open)(const struct settings *settings, int dir, struct records **out, struct error *err);
    void (*close)(struct records *records);
    struct db *(*begin)(struct records *records, enum db_mode mode, struct error *err);
    /* `statement` is an index. It has finished with `values` when it returns. */
    int (*queue)(struct db *db, size_t statement, const struct db_value *values,
                 struct db_outcome outcome);
    /* Frees `db`. Without `commit` it gives no outcome any more, and leaves the error alone. */
    int (*end)(struct db *db, bool commit);

    /* These may be NULL. */
    int (*flush)(struct db *db);
    int (*shrink)(struct records *records, struct error *err);
    int (*keep_hold)(struct records *records, int64_t id, struct error *err);
    void (*drop_hold)(struct records *records, int64_t id);
};

extern const struct db_driver sqlite_driver, postgres_driver;

/* Every .sql file, by its path from src/store. */
extern const struct embedded_file sql_files[];
const char *db_sql(const char *path);

/* Adds a file's statements. Of two with one name, the first is used. */
int db_load_statements(struct records *records, const char *path, struct error *err);

/* Applies each of the numbered files in `folder` that is past `version`, and returns the last
 * number. A later version is refused, with `what` for the database's name. */
int db_migrate(struct db *db, const char *folder, const char *what, int64_t version,
               int (*apply)(struct db *db, const char *script));
