/* The records of sandboxes. */
#include <stdio.h>

#include "base/random.h"
#include "base/util.h"
#include "store/db.h"

static void read_sandbox(sqlite3_stmt *row, void *out)
{
    struct sandbox_record *sandbox = out;
    *sandbox = (struct sandbox_record){.created_at = sqlite3_column_int64(row, 2),
                                       .epoch = sqlite3_column_int64(row, 3),
                                       .generation = sqlite3_column_int64(row, 4),
                                       .unsaved = sqlite3_column_int(row, 5),
                                       .bytes = sqlite3_column_int64(row, 6),
                                       .processes = sqlite3_column_int64(row, 7),
                                       .template = sqlite3_column_int64(row, 8),
                                       .parked = sqlite3_column_int64(row, 9),
                                       .lease = sqlite3_column_int64(row, 10)};
    db_copy_text(row, 0, sandbox->id, sizeof sandbox->id);
    db_copy_text(row, 1, sandbox->owner, sizeof sandbox->owner);
}

static void append_sandbox(sqlite3_stmt *row, void *out)
{
    struct sandbox_record sandbox;
    read_sandbox(row, &sandbox);
    buf_append(out, &sandbox, sizeof sandbox);
}

int records_sandbox_create(struct records *records, const char *owner, const char *deployment,
                           int64_t now, struct sandbox_record *out, struct error *err)
{
    *out = (struct sandbox_record){.created_at = now, .epoch = 1, .lease = out->lease};
    snprintf(out->owner, sizeof out->owner, "%s", owner);
    if (random_hex(out->id, sizeof out->id, err) < 0)
        return -1;
    return db_once(records, DB_WRITE, "sandbox_insert",
                   VALUES(TEXT(out->id), TEXT(owner), TEXT(deployment), INT(now), INT(out->lease)),
                   NULL, NULL, err);
}

static int get(struct records *records, const char *id, struct sandbox_record *out,
               struct buf *manifest, struct error *err)
{
    int found = db_run(records, "sandbox_get", VALUES(TEXT(id)), read_sandbox, out, err);
    if (found <= 0)
        return found ? -1 : error_set(err, ERROR_NOT_FOUND, "there is no sandbox %s", id);
    if (manifest &&
        db_run(records, "sandbox_manifest", VALUES(TEXT(id)), db_read_bytes, manifest, err) < 0)
        return -1;
    return manifest ? buf_check(manifest, err) : 0;
}

int records_sandbox_get(struct records *records, const char *id, struct sandbox_record *out,
                        struct buf *manifest, struct error *err)
{
    return DB_TRANSACTION(records, DB_READ, err, get(records, id, out, manifest, err));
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

int db_check_quota(struct records *records, const struct sandbox_record *sandbox, int64_t bytes,
                   int64_t quota, struct error *err)
{
    /* A member who is over the quota must be able to get back under it. */
    int64_t others = 0;
    if (!quota || bytes <= sandbox->bytes)
        return 0;
    if (db_run(records, "owner_bytes_of_others", VALUES(TEXT(sandbox->owner), TEXT(sandbox->id)),
               db_read_integer, &others, err) < 0)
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
    return quota ? DB_TRANSACTION(records, DB_READ, err,
                                  db_check_quota(records, sandbox, bytes, quota, err))
                 : 0;
}

static int fork_record(struct records *records, const char *id, const char *deployment,
                       int64_t quota, int64_t now, const char *new_id, struct error *err)
{
    struct sandbox_record copy;
    int added = db_run(records, "sandbox_fork",
                       VALUES(TEXT(id), TEXT(new_id), TEXT(deployment), INT(now)), NULL, NULL, err);
    if (added <= 0)
        return added ? -1 : error_set(err, ERROR_NOT_FOUND, "the sandbox has no snapshot");
    if (get(records, new_id, &copy, NULL, err) < 0)
        return -1;
    int64_t bytes = copy.bytes;
    copy.bytes = 0;
    if (db_check_quota(records, &copy, bytes, quota, err) < 0)
        return -1;
    return db_run(records, "holdings_fork", VALUES(TEXT(id), TEXT(new_id)), NULL, NULL, err);
}

int records_sandbox_fork(struct records *records, const char *id, const char *deployment,
                         int64_t quota, int64_t now, char new_id[RECORD_ID_SIZE], struct error *err)
{
    if (random_hex(new_id, RECORD_ID_SIZE, err) < 0)
        return -1;
    return DB_TRANSACTION(records, DB_SYNCED, err,
                          fork_record(records, id, deployment, quota, now, new_id, err));
}

static int delete_record(struct records *records, const char *id, int64_t *parked,
                         struct error *err)
{
    if (db_run(records, "holdings_loosen", VALUES(TEXT(id)), NULL, NULL, err) < 0 ||
        db_run(records, "holdings_pin_for_readers", VALUES(TEXT(id)), NULL, NULL, err) < 0 ||
        db_run(records, "holdings_clear", VALUES(TEXT(id)), NULL, NULL, err) < 0)
        return -1;
    return db_run(records, "sandbox_delete", VALUES(TEXT(id)), db_read_integer, parked, err);
}

int records_sandbox_delete(struct records *records, const char *id, int64_t *parked,
                           struct error *err)
{
    *parked = 0;
    return DB_TRANSACTION(records, DB_SYNCED, err, delete_record(records, id, parked, err));
}
