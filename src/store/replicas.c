/* The records of replicas, homes and duties. */
#include "store/replicas.h"

#include <string.h>

#include "store/db.h"

static void read_replica(sqlite3_stmt *row, void *out)
{
    struct replica_record *replica = out;
    *replica = (struct replica_record){.present = sqlite3_column_int(row, 2)};
    db_copy_text(row, 0, replica->id, sizeof replica->id);
    db_copy_text(row, 1, replica->url, sizeof replica->url);
}

static void append_replica(sqlite3_stmt *row, void *out)
{
    struct replica_record replica;
    read_replica(row, &replica);
    buf_append(out, &replica, sizeof replica);
}

static int announce(struct records *records, const char *id, const char *url, int64_t lifetime_ms,
                    struct error *err)
{
    const struct db_value *values = VALUES(TEXT(id), TEXT(url), INT(lifetime_ms));
    int extended = db_run(records, "replica_extend", values, NULL, NULL, err);
    if (extended)
        return extended;
    return db_run(records, "replica_put", values, NULL, NULL, err) < 0 ? -1 : 0;
}

int records_replica_announce(struct records *records, const char *id, const char *url,
                             int64_t lifetime_ms, struct error *err)
{
    if (strlen(url) >= REPLICA_URL_SIZE)
        return error_set(err, ERROR_INVALID, "SANDBOX_REPLICA_URL is longer than %d bytes",
                         REPLICA_URL_SIZE - 1);
    return DB_TRANSACTION(records, DB_WRITE, err, announce(records, id, url, lifetime_ms, err));
}

static int retire(struct records *records, const char *id, struct error *err)
{
    if (db_run(records, "replica_delete", VALUES(TEXT(id)), NULL, NULL, err) < 0)
        return -1;
    return db_run(records, "homes_release", VALUES(TEXT(id)), NULL, NULL, err) < 0 ? -1 : 0;
}

int records_replica_retire(struct records *records, const char *id, struct error *err)
{
    return DB_TRANSACTION(records, DB_WRITE, err, retire(records, id, err));
}

int records_replica_list(struct records *records, struct buf *out, struct error *err)
{
    if (db_once(records, DB_READ, "replica_list", NULL, append_replica, out, err) < 0)
        return -1;
    return buf_check(out, err);
}

static int sweep(struct records *records, int64_t grace_ms, struct error *err)
{
    if (db_run(records, "homes_sweep", VALUES(INT(grace_ms)), NULL, NULL, err) < 0)
        return -1;
    return db_run(records, "replicas_sweep", VALUES(INT(grace_ms)), NULL, NULL, err) < 0 ? -1 : 0;
}

int records_replicas_sweep(struct records *records, int64_t grace_ms, struct error *err)
{
    return DB_TRANSACTION(records, DB_WRITE, err, sweep(records, grace_ms, err));
}

static int take(struct records *records, const char *subject, const char *replica, const char *from,
                struct replica_record *holder, struct error *err)
{
    if (db_run(records, "home_find", VALUES(TEXT(subject)), read_replica, holder, err) < 0)
        return -1;
    if (strcmp(holder->id, replica) == 0)
        return 1;
    if (holder->present && strcmp(holder->id, from) != 0)
        return 0;
    return db_run(records, "home_put", VALUES(TEXT(subject), TEXT(replica)), NULL, NULL, err);
}

int records_home_take_over(struct records *records, const char *subject, const char *replica,
                           const char *from, struct replica_record *holder, struct error *err)
{
    struct replica_record found = {0}; /* `from` may point into *holder. */
    int taken =
        DB_TRANSACTION(records, DB_WRITE, err, take(records, subject, replica, from, &found, err));
    *holder = found;
    return taken;
}

int records_home_claim(struct records *records, const char *subject, const char *replica,
                       struct replica_record *holder, struct error *err)
{
    return records_home_take_over(records, subject, replica, "", holder, err);
}

int records_home_find(struct records *records, const char *subject, struct replica_record *holder,
                      struct error *err)
{
    *holder = (struct replica_record){0};
    return db_once(records, DB_READ, "home_find", VALUES(TEXT(subject)), read_replica, holder, err);
}

int records_home_release(struct records *records, const char *subject, const char *replica,
                         struct error *err)
{
    return db_once(records, DB_WRITE, "home_release", VALUES(TEXT(subject), TEXT(replica)), NULL,
                   NULL, err);
}

int records_homes_release(struct records *records, const char *replica, struct error *err)
{
    return db_once(records, DB_WRITE, "homes_release", VALUES(TEXT(replica)), NULL, NULL, err);
}

int records_duty_claim(struct records *records, const char *name, int64_t period_ms,
                       struct error *err)
{
    return db_once(records, DB_WRITE, "duty_claim", VALUES(TEXT(name), INT(period_ms)), NULL, NULL,
                   err);
}
