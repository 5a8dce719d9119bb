/* The records in PostgreSQL: a pool of connections, migrations, and the thread that renews this
 * process's holds and clears away what dead or frozen ones have left. */
#include "store/driver.h"

#include <string.h>

#include "base/clock.h"
#include "base/periodic.h"
#include "base/settings.h"
#include "base/util.h"
#include "store/postgres/connection.h"

#define POOL_PATIENCE_MS 10000
#define MIGRATION_PATIENCE_MS 300000 /* as in migrate.sql */
#define UPKEEP_PERIOD_MS 2000

struct postgres {
    struct records base;
    const char *url;
    struct periodic upkeep;

    pthread_mutex_t mutex; /* for all below */
    pthread_cond_t returned;
    struct buf idle;  /* struct pgconn *, the latest last; it has room for all */
    int64_t unused;   /* how many more transactions may begin */
    struct buf holds; /* int64_t */
};

struct transaction {
    struct db base;
    struct pgconn *connection;
    enum db_mode mode;
};

static struct postgres *postgres_of(struct records *records)
{
    return (struct postgres *)records;
}

static struct pgconn *connection_of(struct db *db)
{
    return ((struct transaction *)db)->connection;
}

/* Takes a place in the pool, and the connection that it may have. */
static int take_place(struct postgres *postgres, struct pgconn **out, struct error *err)
{
    int64_t deadline_ms = clock_now_ms() + POOL_PATIENCE_MS;
    SCOPED_LOCK(&postgres->mutex);
    while (!postgres->unused)
        if (!clock_cond_wait(&postgres->returned, &postgres->mutex, deadline_ms) &&
            !postgres->unused)
            return error_set(err, ERROR_UNAVAILABLE,
                             "the records (PostgreSQL): no connection came free in %d s "
                             "(SANDBOX_DATABASE_CONNECTIONS)",
                             POOL_PATIENCE_MS / 1000);
    postgres->unused--;
    size_t count = BUF_COUNT(&postgres->idle, struct pgconn *);
    if (count) {
        *out = BUF_ITEMS(&postgres->idle, struct pgconn *)[count - 1];
        buf_truncate(&postgres->idle, (count - 1) * sizeof(struct pgconn *));
    }
    return 0;
}

static void give_back(struct postgres *postgres, struct pgconn *connection)
{
    SCOPED_LOCK(&postgres->mutex);
    if (connection)
        buf_append(&postgres->idle, &connection, sizeof(struct pgconn *));
    postgres->unused++;
    pthread_cond_signal(&postgres->returned);
}

static int borrow(struct postgres *postgres, struct pgconn **out, struct error *err)
{
    if (take_place(postgres, out, err) < 0)
        return -1;
    if (*out && pgconn_is_alive(*out))
        return 0;
    pgconn_close(TAKE(*out));
    if (pgconn_open(postgres->url, &postgres->base.statements, out, err) == 0)
        return 0;
    give_back(postgres, NULL);
    return -1;
}

/* DB_WRITE waits for the disk as DB_SYNCED does. Unlike SQLite, this server can crash while its
 * clients live on: they would build on writes that it had lost, such as an epoch or a chunk. */
static struct db *begin(struct records *records, enum db_mode mode, struct error *err)
{
    struct transaction *transaction = malloc(sizeof *transaction);
    if (!transaction) {
        (void)error_no_memory(err);
        return NULL;
    }
    *transaction = (struct transaction){.base = {.records = records, .err = err}, .mode = mode};
    if (borrow(postgres_of(records), &transaction->connection, err) < 0) {
        free(transaction);
        return NULL;
    }
    db_queue(&transaction->base, "begin", NULL, NULL, NULL);
    if (mode == DB_HOLDS)
        db_queue(&transaction->base, "commit_lazily", NULL, NULL, NULL);
    return &transaction->base;
}

static int note_failure(struct db *db, int result)
{
    db->failed = db->failed || result < 0;
    return result;
}

static int queue(struct db *db, size_t statement, const struct db_value *values,
                 struct db_outcome outcome)
{
    return note_failure(db, pgconn_queue(connection_of(db), statement, values, outcome, db->err));
}

static int flush(struct db *db)
{
    return pgconn_flush(connection_of(db), db->err);
}

static int end(struct db *db, bool commit)
{
    cleanup_free struct transaction *transaction = (struct transaction *)db;
    struct error ignored;
    int result = db->failed ? -1
                 : commit   ? pgconn_commit(transaction->connection, db->err)
                            : pgconn_roll_back(transaction->connection, &ignored);
    if (result < 0)
        pgconn_close(TAKE(transaction->connection));
    give_back(postgres_of(db->records), transaction->connection);
    if (result < 0 && commit && records_in_doubt(db->err)) {
        if (transaction->mode == DB_READ)
            db->err->errnum = 0;
        else
            error_prefix(db->err, "the change may or may not have been stored");
    }
    return commit ? result : 0;
}

static int keep_hold(struct records *records, int64_t id, struct error *err)
{
    struct postgres *postgres = postgres_of(records);
    SCOPED_LOCK(&postgres->mutex);
    buf_append(&postgres->holds, &id, sizeof id);
    return buf_check(&postgres->holds, err);
}

static void drop_hold(struct records *records, int64_t id)
{
    struct postgres *postgres = postgres_of(records);
    SCOPED_LOCK(&postgres->mutex);
    int64_t *ids = BUF_ITEMS(&postgres->holds, int64_t);
    size_t count = BUF_COUNT(&postgres->holds, int64_t);
    for (size_t i = 0; i < count; i++) {
        if (ids[i] == id) {
            ids[i] = ids[count - 1];
            buf_truncate(&postgres->holds, (count - 1) * sizeof id);
            return;
        }
    }
}

static int tend(struct db *db, const struct buf *holds)
{
    db_queue(db, "frozen_end", NULL, NULL, NULL);
    for (size_t i = 0; i < BUF_COUNT(holds, int64_t); i++)
        db_queue(db, "hold_renew", VALUES(INT(BUF_ITEMS(holds, int64_t)[i])), NULL, NULL);
    db_queue(db, "holds_expire", NULL, NULL, NULL);
    db_queue(db, "pins_expire", NULL, NULL, NULL);
    return 0;
}

static void *upkeep_main(void *argument)
{
    struct postgres *postgres = argument;
    while (periodic_wait(&postgres->upkeep, UPKEEP_PERIOD_MS)) {
        cleanup_buf struct buf holds = {0};
        pthread_mutex_lock(&postgres->mutex);
        buf_append(&holds, postgres->holds.data, postgres->holds.length);
        pthread_mutex_unlock(&postgres->mutex);
        struct error ignored; /* Every other call meets the same outage, and reports it. */
        DB_TRANSACTION(&postgres->base, DB_HOLDS, &ignored, tend, &holds);
    }
    return NULL;
}

static int apply(struct db *db, const char *script)
{
    if (db_flush(db) < 0)
        return -1;
    return note_failure(db,
                        pgconn_script(connection_of(db), script, MIGRATION_PATIENCE_MS, db->err));
}

static int migrate(struct db *db, const char *opening)
{
    int64_t version = 0;
    if (apply(db, opening) < 0 || db_run(db, "format_get", NULL, db_read_integer, &version) < 0)
        return -1;
    int latest = db_migrate(db, "postgres/", "the PostgreSQL database", version, apply);
    if (latest > version)
        db_queue(db, "format_put", VALUES(INT(latest)), NULL, NULL);
    return latest;
}

static int load_statements(struct records *records, struct error *err)
{
    if (db_load_statements(records, "postgres/queries.sql", err) < 0 ||
        db_load_statements(records, "queries.sql", err) < 0)
        return -1;
    /* SQLite's ?1 is $1 here. */
    for (size_t i = 0; i < BUF_COUNT(&records->statements, struct db_statement); i++)
        for (char *at = BUF_ITEMS(&records->statements, struct db_statement)[i].sql;
             (at = strchr(at, '?'));)
            *at = '$';
    return 0;
}

static int open_database(const struct settings *settings, int dir, struct records **out,
                         struct error *err)
{
    (void)dir;
    struct postgres *postgres = malloc(sizeof *postgres);
    if (!postgres)
        return error_no_memory(err);
    *postgres = (struct postgres){.base.driver = &postgres_driver,
                                  .url = settings->database_url,
                                  .mutex = PTHREAD_MUTEX_INITIALIZER,
                                  .unused = settings->database_connections};
    clock_cond_init(&postgres->returned);
    *out = &postgres->base;
    if (!buf_reserve(&postgres->idle, (size_t)postgres->unused * sizeof(struct pgconn *)))
        return error_no_memory(err);
    if (pgconn_check_url(postgres->url, err) < 0 || load_statements(*out, err) < 0)
        return -1;
    if (DB_TRANSACTION(*out, DB_SYNCED, err, migrate, db_sql("postgres/migrate.sql")) < 0)
        return error_wrap(err, "open SANDBOX_DATABASE_URL");
    return periodic_start(&postgres->upkeep, upkeep_main, postgres, err);
}

static void close_database(struct records *records)
{
    struct postgres *postgres = postgres_of(records);
    periodic_stop(&postgres->upkeep);
    for (size_t i = 0; i < BUF_COUNT(&postgres->idle, struct pgconn *); i++)
        pgconn_close(BUF_ITEMS(&postgres->idle, struct pgconn *)[i]);
    buf_free(&postgres->idle);
    buf_free(&postgres->holds);
    free(postgres);
}

const struct db_driver postgres_driver = {
    .shared = true,
    .open = open_database,
    .close = close_database,
    .begin = begin,
    .queue = queue,
    .end = end,
    .flush = flush,
    .keep_hold = keep_hold,
    .drop_hold = drop_hold,
};
