/* The records of sessions. */
#include "base/random.h"
#include "store/blobs.h"
#include "store/deletion.h"

static void read_session(const struct db_column *row, void *out)
{
    struct session_record *session = out;
    *session = (struct session_record){.turn_state = (enum turn_state)row[5].integer,
                                       .created_at = row[6].integer,
                                       .updated_at = row[7].integer,
                                       .retiring = !row[8].null};
    db_copy_text(row, 0, session->id, sizeof session->id);
    db_copy_text(row, 1, session->name, sizeof session->name);
    db_copy_text(row, 2, session->sandbox_id, sizeof session->sandbox_id);
    db_copy_text(row, 3, session->turn, sizeof session->turn);
    db_copy_text(row, 4, session->step, sizeof session->step);
    db_copy_text(row, 9, session->owner, sizeof session->owner);
}

static void append_session(const struct db_column *row, void *out)
{
    struct session_record session;
    read_session(row, &session);
    buf_append(out, &session, sizeof session);
}

static int or_gone(int changed, struct error *err)
{
    return changed ? changed
                   : error_set(err, ERROR_GONE,
                               "the session has been retired or deleted; use another name");
}

/* The condition is in the write. Read first, and a claim could slip in between. */
int records_session_use(struct records *records, const char *owner, const char *name, int64_t now,
                        struct session_record *out, struct error *err)
{
    char id[RECORD_ID_SIZE];
    if (random_hex(id, sizeof id, err) < 0)
        return -1;
    return or_gone(db_once(records, DB_WRITE, "session_use",
                           VALUES(TEXT(id), TEXT(owner), TEXT(name), INT(now)), read_session, out,
                           err),
                   err);
}

static int or_missing(int found, const char *name, struct error *err)
{
    return found ? found : error_set(err, ERROR_NOT_FOUND, "there is no session named %s", name);
}

int records_session_touch(struct records *records, const char *owner, const char *name, int64_t now,
                          struct session_record *out, struct error *err)
{
    int touched = db_once(records, DB_WRITE, "session_touch",
                          VALUES(TEXT(owner), TEXT(name), INT(now)), read_session, out, err);
    if (touched)
        return touched;
    struct session_record found;
    if (records_session_get(records, owner, name, &found, err) < 0)
        return -1;
    /* One that is not retiring was made just now, after this call had missed it. */
    return found.retiring ? or_gone(0, err) : or_missing(0, name, err);
}

static int insert_session(struct db *db, const char *owner, const char *name,
                          const char *sandbox_id, const json_t *notes, int64_t now,
                          struct error *err)
{
    char id[RECORD_ID_SIZE];
    if (random_hex(id, sizeof id, err) < 0)
        return -1;
    int added =
        db_run(db, "session_insert",
               VALUES(TEXT(id), TEXT(owner), TEXT(name), INT(now), TEXT(sandbox_id)), NULL, NULL);
    if (!added)
        return error_set(err, ERROR_CONFLICT, "a session named %s exists", name);
    return added < 0 || db_add_notes(db, id, notes, err) < 0 ? -1 : added;
}

int records_session_insert(struct records *records, const char *owner, const char *name,
                           const char *sandbox_id, const json_t *notes, int64_t now,
                           struct error *err)
{
    return DB_TRANSACTION(records, DB_SYNCED, err, insert_session, owner, name, sandbox_id, notes,
                          now, err);
}

int records_session_get(struct records *records, const char *owner, const char *name,
                        struct session_record *out, struct error *err)
{
    int found = db_once(records, DB_READ, "session_get", VALUES(TEXT(owner), TEXT(name)),
                        read_session, out, err);
    return or_missing(found, name, err);
}

int records_session_list(struct records *records, const char *owner, const char *after,
                         int64_t limit, struct buf *out, struct error *err)
{
    if (db_once(records, DB_READ, "session_list", VALUES(TEXT(owner), TEXT(after), INT(limit)),
                append_session, out, err) < 0)
        return -1;
    return buf_check(out, err);
}

int records_session_list_idle(struct records *records, int64_t before, int64_t limit,
                              struct buf *out, struct error *err)
{
    int begun = db_once(records, DB_READ, "session_list_retiring", VALUES(INT(limit)),
                        append_session, out, err);
    if (begun < 0 || db_once(records, DB_READ, "session_list_idle",
                             VALUES(INT(before), INT(limit - begun)), append_session, out, err) < 0)
        return -1;
    return buf_check(out, err);
}

int records_session_search(struct records *records, const struct session_search *search,
                           struct buf *out, struct error *err)
{
    if (db_once(records, DB_READ, "session_search",
                VALUES(INT(search->before), TEXT(search->before_id), TEXT(search->owner),
                       TEXT(search->name_part), INT(search->limit)),
                append_session, out, err) < 0)
        return -1;
    return buf_check(out, err);
}

int records_session_set_sandbox(struct records *records, const char *id, const char *expected,
                                const char *sandbox_id, int64_t now, struct error *err)
{
    int changed =
        db_once(records, DB_SYNCED, "session_set_sandbox",
                VALUES(TEXT(id), TEXT(sandbox_id), INT(now), TEXT(expected)), NULL, NULL, err);
    if (changed)
        return changed;
    if (or_gone(db_once(records, DB_READ, "session_is_live", VALUES(TEXT(id)), NULL, NULL, err),
                err) < 0)
        return -1;
    return error_set(err, ERROR_CONFLICT,
                     "another replica has given the session another sandbox; try again");
}

int records_session_set_turn(struct records *records, const char *id, const char *turn,
                             const char *step, enum turn_state state, int64_t now,
                             struct error *err)
{
    return or_gone(db_once(records, DB_WRITE, "session_set_turn",
                           VALUES(TEXT(id), TEXT(turn), TEXT(step), INT(state), INT(now)), NULL,
                           NULL, err),
                   err);
}

int records_session_claim(struct records *records, const char *id, int64_t updated_at, int64_t now,
                          struct error *err)
{
    return db_once(records, DB_SYNCED, "session_claim", VALUES(TEXT(id), INT(updated_at), INT(now)),
                   NULL, NULL, err);
}

static void read_id(const struct db_column *row, void *out)
{
    db_copy_text(row, 0, out, SESSION_SANDBOX_ID_SIZE);
}

static int delete_session(struct db *db, const char *id, char *sandbox_id)
{
    struct blob_key own = blobs_key_of_session(id);
    db_lock(db, "session", id);
    db_queue(db, "ledger_delete", VALUES(TEXT(id)), NULL, NULL);
    db_queue(db, "trash_insert", VALUES(TEXT(own.text)), NULL, NULL);
    return db_run(db, "session_delete", VALUES(TEXT(id)), read_id, sandbox_id);
}

int records_session_delete(struct records *records, const char *id,
                           char sandbox_id[SESSION_SANDBOX_ID_SIZE], struct error *err)
{
    *sandbox_id = '\0';
    return DB_DELETION(records, DB_SYNCED, err, delete_session, id, sandbox_id);
}

int records_sandbox_is_owned(struct records *records, const char *sandbox_id, struct error *err)
{
    return db_once(records, DB_READ, "session_owns", VALUES(TEXT(sandbox_id)), NULL, NULL, err);
}
