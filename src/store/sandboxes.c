/* The records of sandboxes. */
#include <stdio.h>

#include "base/random.h"
#include "base/util.h"
#include "store/deletion.h"

static void read_sandbox(const struct db_column *row, void *out)
{
    struct sandbox_record *sandbox = out;
    *sandbox = (struct sandbox_record){.created_at = row[2].integer,
                                       .epoch = row[3].integer,
                                       .generation = row[4].integer,
                                       .unsaved = row[5].integer,
                                       .bytes = row[6].integer,
                                       .processes = row[7].integer,
                                       .template = row[8].integer,
                                       .parked = row[9].integer,
                                       .lease = row[10].integer};
    db_copy_text(row, 0, sandbox->id, sizeof sandbox->id);
    db_copy_text(row, 1, sandbox->owner, sizeof sandbox->owner);
    db_copy_text(row, 11, sandbox->template_name, sizeof sandbox->template_name);
}

static void append_sandbox(const struct db_column *row, void *out)
{
    struct sandbox_record sandbox;
    read_sandbox(row, &sandbox);
    buf_append(out, &sandbox, sizeof sandbox);
}

int records_sandbox_create(struct records *records, const char *owner, const char *deployment,
                           int64_t now, struct sandbox_record *out, struct error *err)
{
    struct sandbox_record made = {.created_at = now, .epoch = 1, .lease = out->lease};
    snprintf(made.template_name, sizeof made.template_name, "%s", out->template_name);
    *out = made;
    snprintf(out->owner, sizeof out->owner, "%s", owner);
    if (random_hex(out->id, sizeof out->id, err) < 0)
        return -1;
    return db_once(records, DB_WRITE, "sandbox_insert",
                   VALUES(TEXT(out->id), TEXT(owner), TEXT(deployment), INT(now), INT(out->lease),
                          TEXT(out->template_name)),
                   NULL, NULL, err);
}

struct sandbox_with_manifest {
    struct sandbox_record *sandbox;
    struct buf *manifest;
};

static void read_sandbox_with_manifest(const struct db_column *row, void *out)
{
    const struct sandbox_with_manifest *both = out;
    read_sandbox(row, both->sandbox);
    if (both->manifest)
        buf_append(both->manifest, row[12].data, row[12].size);
}

/* One statement, so that the manifest is that generation's. */
int records_sandbox_get(struct records *records, const char *id, struct sandbox_record *out,
                        struct buf *manifest, struct error *err)
{
    int found =
        db_once(records, DB_READ, "sandbox_get", VALUES(TEXT(id), INT(manifest != NULL)),
                read_sandbox_with_manifest, &(struct sandbox_with_manifest){out, manifest}, err);
    if (found <= 0)
        return found ? -1 : error_set(err, ERROR_NOT_FOUND, "there is no sandbox %s", id);
    return manifest ? buf_check(manifest, err) : 0;
}

int records_sandbox_list(struct records *records, const char *deployment, const char *after,
                         int64_t limit, struct buf *out, struct error *err)
{
    if (db_once(records, DB_READ, "sandbox_list", VALUES(TEXT(deployment), TEXT(after), INT(limit)),
                append_sandbox, out, err) < 0)
        return -1;
    return buf_check(out, err);
}

int records_sandbox_claim(struct records *records, struct sandbox_record *sandbox,
                          struct error *err)
{
    int changed = db_once(records, DB_WRITE, "sandbox_claim",
                          VALUES(TEXT(sandbox->id), INT(sandbox->epoch), INT(sandbox->generation),
                                 INT(sandbox->lease)),
                          NULL, NULL, err);
    if (changed <= 0)
        return changed ? -1
                       : error_set(err, ERROR_CONFLICT,
                                   "the sandbox has been deleted, or opened elsewhere");
    sandbox->epoch++;
    return 0;
}

int records_sandbox_unclaim(struct records *records, const struct sandbox_record *sandbox,
                            struct error *err)
{
    return db_once(records, DB_WRITE, "sandbox_set_unsaved",
                   VALUES(TEXT(sandbox->id), INT(sandbox->epoch), INT(sandbox->unsaved)), NULL,
                   NULL, err);
}

int db_check_quota(struct db *db, const struct sandbox_record *sandbox, int64_t bytes,
                   int64_t quota, struct error *err)
{
    /* A member who is over the quota must be able to get back under it. */
    int64_t others = 0;
    if (!quota || bytes <= sandbox->bytes)
        return 0;
    if (db_run(db, "owner_bytes_of_others", VALUES(TEXT(sandbox->owner), TEXT(sandbox->id)),
               db_read_integer, &others) < 0)
        return -1;
    if (others + bytes <= quota)
        return 0;
    return error_set(err, ERROR_TOO_LARGE,
                     "this member's sessions would hold %.1f MiB, over the quota of %g MiB "
                     "(SANDBOX_MEMBER_STORAGE_BYTES); delete files or sessions",
                     in_mib(others + bytes), in_mib(quota));
}

int records_check_quota(struct records *records, const struct sandbox_record *sandbox,
                        int64_t bytes, int64_t quota, struct error *err)
{
    return quota && bytes > sandbox->bytes
               ? DB_TRANSACTION(records, DB_READ, err, db_check_quota, sandbox, bytes, quota, err)
               : 0;
}

static int fork_record(struct db *db, const char *id, const char *deployment, int64_t quota,
                       int64_t now, const char *new_id, struct error *err)
{
    struct sandbox_record copy = {0};
    db_lock_owner_of(db, id);
    int added =
        db_run(db, "sandbox_fork", VALUES(TEXT(id), TEXT(new_id), TEXT(deployment), INT(now)),
               read_sandbox, &copy);
    if (added <= 0)
        return added ? -1 : error_set(err, ERROR_NOT_FOUND, "the sandbox has no snapshot");
    int64_t bytes = copy.bytes;
    copy.bytes = 0;
    if (db_check_quota(db, &copy, bytes, quota, err) < 0)
        return -1;
    return db_run(db, "holdings_fork", VALUES(TEXT(id), TEXT(new_id)), NULL, NULL);
}

int records_sandbox_fork(struct records *records, const char *id, const char *deployment,
                         int64_t quota, int64_t now, char new_id[RECORD_ID_SIZE], struct error *err)
{
    if (random_hex(new_id, RECORD_ID_SIZE, err) < 0)
        return -1;
    return DB_TRANSACTION(records, DB_SYNCED, err, fork_record, id, deployment, quota, now, new_id,
                          err);
}

static void read_id(const struct db_column *row, void *id)
{
    db_copy_text(row, 0, id, RECORD_ID_SIZE);
}

/* A borrower gets a copy. Of a lender's borrowers one gets a copy, and lends it to the others. */
int db_unshare_holdings(struct db *db, const char *sandbox_id)
{
    char heir[RECORD_ID_SIZE];
    int found = db_forks_borrow(db)
                    ? db_run(db, "borrower_find", VALUES(TEXT(sandbox_id)), read_id, heir)
                    : 0;
    if (found <= 0)
        return found;
    db_queue(db, "holdings_copy", VALUES(TEXT(heir)), NULL, NULL);
    db_queue(db, "borrower_delete", VALUES(TEXT(heir)), NULL, NULL);
    db_queue(db, "borrowers_move", VALUES(TEXT(sandbox_id), TEXT(heir)), NULL, NULL);
    return 0;
}

static int delete_record(struct db *db, const char *id, int64_t *lease)
{
    db_lock_owner_of(db, id);
    db_queue(db, "holdings_pin_for_readers", VALUES(TEXT(id)), NULL, NULL);
    if (db_forks_borrow(db))
        db_queue(db, "borrower_delete", VALUES(TEXT(id)), NULL, NULL);
    if (db_unshare_holdings(db, id) < 0)
        return -1;
    db_queue(db, "holdings_loosen", VALUES(TEXT(id)), NULL, NULL);
    db_queue(db, "holdings_clear", VALUES(TEXT(id)), NULL, NULL);
    return db_run(db, "sandbox_delete", VALUES(TEXT(id)), db_read_integer, lease);
}

int records_sandbox_delete(struct records *records, const char *id, int64_t *lease,
                           struct error *err)
{
    *lease = 0;
    return DB_DELETION(records, DB_SYNCED, err, delete_record, id, lease);
}
