/* The records of replicas, homes and duties. */
#include "store/replicas.h"

#include <string.h>

#include "store/db.h"

static int check_size(const char *what, const char *text, size_t size, struct error *err)
{
    return strlen(text) < size
               ? 0
               : error_set(err, ERROR_INVALID, "%s is longer than %zu bytes", what, size - 1);
}

static int announce(struct db *db, const struct db_value *values, int64_t *was_present)
{
    db_queue(db, "replica_extend", values, db_read_integer, was_present);
    db_queue(db, "replica_put", values, NULL, NULL);
    return 0;
}

int records_replica_announce(struct records *records, const char *id, const char *url,
                             const char *traits, int64_t lifetime_ms, struct error *err)
{
    int64_t was_present = 0;
    if (check_size("SANDBOX_REPLICA_URL", url, REPLICA_URL_SIZE, err) < 0 ||
        check_size("the replica's description", traits, REPLICA_TRAITS_SIZE, err) < 0 ||
        DB_TRANSACTION(records, DB_WRITE, err, announce,
                       VALUES(TEXT(id), TEXT(url), TEXT(traits), INT(lifetime_ms)),
                       &was_present) < 0)
        return -1;
    return (int)was_present;
}

int records_replica_delete(struct records *records, const char *id, struct error *err)
{
    return db_once(records, DB_WRITE, "replica_delete", VALUES(TEXT(id)), NULL, NULL, err);
}

static void append_replica(const struct db_column *row, void *out)
{
    struct replica_record replica = {.left_ms = row[3].integer};
    db_copy_text(row, 0, replica.id, sizeof replica.id);
    db_copy_text(row, 1, replica.url, sizeof replica.url);
    db_copy_text(row, 2, replica.traits, sizeof replica.traits);
    buf_append(out, &replica, sizeof replica);
}

int records_replica_list(struct records *records, struct buf *out, struct error *err)
{
    if (db_once(records, DB_READ, "replica_list", NULL, append_replica, out, err) < 0)
        return -1;
    return buf_check(out, err);
}

int records_home_claim(struct records *records, const char *subject, const char *replica,
                       const char *from, struct error *err)
{
    return db_once(records, DB_WRITE, "home_claim",
                   VALUES(TEXT(subject), TEXT(replica), TEXT(from)), NULL, NULL, err);
}

struct home {
    char *replica;
    struct buf *note;
};

static void read_home(const struct db_column *row, void *out)
{
    const struct home *home = out;
    db_copy_text(row, 0, home->replica, RECORD_ID_SIZE);
    if (home->note)
        buf_append(home->note, row[1].data, row[1].size);
}

int records_home_find(struct records *records, const char *subject, char replica[RECORD_ID_SIZE],
                      struct buf *note, struct error *err)
{
    *replica = '\0';
    int found = db_once(records, DB_READ, "home_find", VALUES(TEXT(subject)), read_home,
                        &(struct home){replica, note}, err);
    return found > 0 && note && buf_check(note, err) < 0 ? -1 : found;
}

int records_home_set_note(struct records *records, const char *subject, const char *replica,
                          const char *note, struct error *err)
{
    return db_once(records, DB_WRITE, "home_set_note",
                   VALUES(TEXT(subject), TEXT(replica), TEXT(note)), NULL, NULL, err);
}

int records_home_release(struct records *records, const char *subject, const char *replica,
                         struct error *err)
{
    return db_once(records, DB_WRITE, "home_release", VALUES(TEXT(subject), TEXT(replica)), NULL,
                   NULL, err);
}

static void append_subject(const struct db_column *row, void *subjects)
{
    json_push_text(subjects, "%s", row[0].data);
}

int records_home_list(struct records *records, const char *replica, json_t *subjects,
                      struct error *err)
{
    return db_once(records, DB_READ, "home_list", VALUES(TEXT(replica)), append_subject, subjects,
                   err);
}

int records_home_list_orphans(struct records *records, int64_t limit, json_t *subjects,
                              struct error *err)
{
    return db_once(records, DB_READ, "home_list_orphans", VALUES(INT(limit)), append_subject,
                   subjects, err);
}

int records_duty_claim(struct records *records, const char *name, int64_t period_ms,
                       struct error *err)
{
    return db_once(records, DB_WRITE, "duty_claim", VALUES(TEXT(name), INT(period_ms)), NULL, NULL,
                   err);
}
