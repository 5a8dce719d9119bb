/* The records of rentals and seeds. */
#include "store/rentals.h"

#include "store/deletion.h"

void rental_record_free(struct rental_record *record)
{
    json_decref(record->terms);
    record->terms = NULL;
}

static void read_rental(const struct db_column *row, void *out)
{
    struct rental_record *rental = out;
    rental_record_free(rental);
    *rental = (struct rental_record){.terms = db_column_json(row, 2),
                                     .paused = row[3].integer,
                                     .started_at = row[4].integer,
                                     .end_at = row[5].integer,
                                     .has_snapshot = row[6].integer > 0,
                                     .unsaved = row[7].integer};
    db_copy_text(row, 0, rental->id, sizeof rental->id);
    db_copy_text(row, 1, rental->owner, sizeof rental->owner);
}

static void append_rental(const struct db_column *row, void *out)
{
    struct rental_record rental = {0};
    if (!buf_reserve(out, sizeof rental))
        return;
    read_rental(row, &rental);
    buf_append(out, &rental, sizeof rental);
}

int records_rental_insert(struct records *records, const struct rental_record *rental,
                          const char *request_key, struct error *err)
{
    cleanup_buf struct buf terms = {0};
    json_append(&terms, rental->terms);
    if (buf_check(&terms, err) < 0)
        return -1;
    return db_once(records, DB_WRITE, "rental_insert",
                   VALUES(TEXT(rental->id), TEXT(rental->owner), TEXT(request_key),
                          TEXT(terms.data), INT(rental->started_at), INT(rental->end_at)),
                   NULL, NULL, err);
}

static int get_one(struct records *records, const char *query, const struct db_value *values,
                   struct rental_record *out, struct error *err)
{
    int found = db_once(records, DB_READ, query, values, read_rental, out, err);
    if (found > 0 && !out->terms)
        return error_set(err, ERROR_DAMAGED, "the record of the sandbox %s is unreadable", out->id);
    return found;
}

int records_rental_get(struct records *records, const char *id, struct rental_record *out,
                       struct error *err)
{
    return get_one(records, "rental_get", VALUES(TEXT(id)), out, err);
}

int records_rental_get_by_key(struct records *records, const char *owner, const char *request_key,
                              struct rental_record *out, struct error *err)
{
    return get_one(records, "rental_get_by_key", VALUES(TEXT(owner), TEXT(request_key)), out, err);
}

int records_rental_list(struct records *records, const char *owner, bool ascending,
                        const struct rental_cursor *after, int64_t limit, struct buf *out,
                        struct error *err)
{
    if (db_once(records, DB_READ, ascending ? "rental_list_ascending" : "rental_list_descending",
                VALUES(TEXT(owner), INT(after->started_at), TEXT(after->id), INT(limit)),
                append_rental, out, err) < 0)
        return -1;
    return buf_check(out, err);
}

int records_rental_list_running(struct records *records, int64_t limit, struct buf *out,
                                struct error *err)
{
    if (db_once(records, DB_READ, "rental_list_running", VALUES(INT(limit)), append_rental, out,
                err) < 0)
        return -1;
    return buf_check(out, err);
}

static void append_deadline(const struct db_column *row, void *out)
{
    struct rental_deadline deadline = {.end_at = row[1].integer};
    db_copy_text(row, 0, deadline.id, sizeof deadline.id);
    buf_append(out, &deadline, sizeof deadline);
}

int records_rental_deadlines(struct records *records, int64_t limit, struct buf *out,
                             struct error *err)
{
    if (db_once(records, DB_READ, "rental_list_deadlines", VALUES(INT(limit)), append_deadline, out,
                err) < 0)
        return -1;
    return buf_check(out, err);
}

int records_rental_update(struct records *records, const struct rental_record *rental,
                          struct error *err)
{
    cleanup_buf struct buf terms = {0};
    json_append(&terms, rental->terms);
    if (buf_check(&terms, err) < 0)
        return -1;
    return db_once(
        records, DB_SYNCED, "rental_update",
        VALUES(TEXT(rental->id), TEXT(terms.data), INT(rental->paused), INT(rental->end_at)), NULL,
        NULL, err);
}

int records_rental_accept_loss(struct records *records, const char *id, struct error *err)
{
    return db_once(records, DB_WRITE, "sandbox_clear_unsaved", VALUES(TEXT(id)), NULL, NULL, err);
}

static int delete_rental(struct db *db, const char *id)
{
    return db_run(db, "rental_delete", VALUES(TEXT(id)), NULL, NULL);
}

int records_rental_delete(struct records *records, const char *id, struct error *err)
{
    return DB_DELETION(records, DB_WRITE, err, delete_rental, id);
}

int records_rentals_delete_unstored(struct records *records, struct error *err)
{
    if (db_once(records, DB_WRITE, "sandboxes_delete_unstored_rentals", NULL, NULL, NULL, err) < 0)
        return -1;
    return db_once(records, DB_WRITE, "rentals_delete_unstored", NULL, NULL, NULL, err);
}

static void read_seed(const struct db_column *row, void *out)
{
    *(json_t **)out = json_pack("{s:s, s:s, s:o}", "name", row[0].data, "sandbox_id", row[1].data,
                                "env", db_column_json(row, 2));
}

int records_seed_get(struct records *records, const char *owner, const char *name, json_t **seed,
                     struct error *err)
{
    return db_once(records, DB_READ, "seed_get", VALUES(TEXT(owner), TEXT(name)), read_seed, seed,
                   err);
}

static int put_seed(struct db *db, const char *owner, const json_t *seed, const char *source_id,
                    json_t **replaced, struct error *err)
{
    const char *name = json_get_text(seed, "name");
    cleanup_buf struct buf env = {0};
    db_lock(db, "seeds", owner);
    json_append(&env, json_object_get(seed, "env"));
    if (buf_check(&env, err) < 0 ||
        db_run(db, "seed_get", VALUES(TEXT(owner), TEXT(name)), read_seed, replaced) < 0)
        return -1;
    return db_run(db, "seed_put",
                  VALUES(TEXT(owner), TEXT(name), TEXT(json_get_text(seed, "sandbox_id")),
                         TEXT(source_id), TEXT(env.data)),
                  NULL, NULL);
}

int records_seed_put(struct records *records, const char *owner, const json_t *seed,
                     const char *source_id, json_t **replaced, struct error *err)
{
    return DB_TRANSACTION(records, DB_SYNCED, err, put_seed, owner, seed, source_id, replaced, err);
}

static int delete_seed(struct db *db, const char *owner, const char *name, json_t **deleted)
{
    /* A first run may have read it already. */
    db_lock(db, "seeds", owner);
    return db_run(db, "seed_delete", VALUES(TEXT(owner), TEXT(name)), *deleted ? NULL : read_seed,
                  deleted);
}

int records_seed_delete(struct records *records, const char *owner, const char *name,
                        json_t **deleted, struct error *err)
{
    return DB_DELETION(records, DB_SYNCED, err, delete_seed, owner, name, deleted);
}

static void append_name(const struct db_column *row, void *names)
{
    json_push_text(names, "%s", row[0].data);
}

int records_seed_list(struct records *records, const char *owner, const struct seed_filter *filter,
                      json_t *names, struct error *err)
{
    return db_once(records, DB_READ, "seed_list",
                   VALUES(TEXT(owner), TEXT(filter->after), TEXT(filter->source_id),
                          TEXT(filter->name), INT(filter->limit)),
                   append_name, names, err);
}
