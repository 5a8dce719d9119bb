/* Real records that start empty: in a temporary folder, or if SANDBOX_DATABASE_URL is set, in a
 * schema of their own there. */
#pragma once

#include <fcntl.h>
#include <libpq-fe.h>
#include <stdio.h>

#include "base/random.h"
#include "base/settings.h"
#include "base/util.h"
#include "base/walk.h"
#include "store/records.h"

struct scratch {
    char *path;
    int dir;
    struct records *records;
    struct settings settings;
    char schema[RECORD_ID_SIZE];
};

/* Runs SQL on PostgreSQL, behind the records' back. */
static inline int scratch_sql(const struct scratch *scratch, const char *sql)
{
    PGconn *connection = PQconnectdb(scratch->settings.database_url);
    PGresult *result = PQexec(connection, sql);
    bool done = PQresultStatus(result) == PGRES_COMMAND_OK;
    PQclear(result);
    PQfinish(connection);
    return done ? 0 : -1;
}

static inline int scratch_make_schema(struct scratch *scratch, struct error *err)
{
    char text[96];
    if (random_hex(scratch->schema, sizeof scratch->schema, err) < 0)
        return -1;
    snprintf(text, sizeof text, "-csearch_path=s%s -cclient_min_messages=error", scratch->schema);
    setenv("PGOPTIONS", text, 1);
    snprintf(text, sizeof text, "CREATE SCHEMA s%s", scratch->schema);
    return scratch_sql(scratch, text);
}

static inline int scratch_open(struct scratch *scratch)
{
    struct error err = {0};
    if (asprintf(&scratch->path, "%s/berth-unit-XXXXXX", getenv("TMPDIR") ?: "/tmp") < 0 ||
        !mkdtemp(scratch->path))
        return -1;
    scratch->dir = open(scratch->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    scratch->settings = (struct settings){.database_url = getenv("SANDBOX_DATABASE_URL") ?: "",
                                          .database_connections = 4};
    if ((!*scratch->settings.database_url || scratch_make_schema(scratch, &err) == 0) &&
        records_open(&scratch->settings, scratch->dir, &scratch->records, &err) == 0)
        return 0;
    fprintf(stderr, "open the records: %s\n", err.message);
    return -1;
}

static inline int scratch_close(struct scratch *scratch)
{
    struct error err;
    cleanup_free char *path = scratch->path;
    if (!path)
        return 0;
    records_close(scratch->records);
    close_fd(&scratch->dir);
    char drop[64];
    snprintf(drop, sizeof drop, "DROP SCHEMA s%s CASCADE", scratch->schema);
    if (*scratch->settings.database_url && scratch_sql(scratch, drop) < 0)
        return -1;
    return walk_remove(AT_FDCWD, path, &err);
}

/* For cmocka: the state is a struct scratch. */
static inline int scratch_set_up(void **state)
{
    *state = calloc(1, sizeof(struct scratch));
    return *state ? scratch_open(*state) : -1;
}

static inline int scratch_tear_down(void **state)
{
    cleanup_free struct scratch *scratch = *state;
    return scratch_close(scratch);
}

#define SCRATCH_TEST(name) cmocka_unit_test_setup_teardown(name, scratch_set_up, scratch_tear_down)

static inline struct records *records_of(void **state)
{
    return ((struct scratch *)*state)->records;
}
