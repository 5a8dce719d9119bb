/* The records of chunks: pinning, committing and collecting. */
#include <string.h>

#include "base/random.h"
#include "base/util.h"
#include "store/db.h"

/* Up to this size a chunk is a row. A file of its own would cost it a sync of its own. */
#define ROW_MAX_BYTES (32 * KIB)

#define REF(owner, ref) TEXT(owner), BLOB((ref)->digest, CHUNK_DIGEST_BYTES), INT((ref)->size)

static void read_chunk(sqlite3_stmt *row, void *out)
{
    struct chunk_record *chunk = out;
    *chunk = (struct chunk_record){.ref.size = (uint32_t)sqlite3_column_int64(row, 1),
                                   .id = sqlite3_column_int64(row, 2),
                                   .ready = sqlite3_column_int(row, 3)};
    const void *digest = sqlite3_column_blob(row, 0);
    if (sqlite3_column_bytes(row, 0) == CHUNK_DIGEST_BYTES)
        memcpy(chunk->ref.digest, digest, CHUNK_DIGEST_BYTES);
    db_copy_text(row, 4, chunk->blob_key, sizeof chunk->blob_key);
}

static void append_chunk(sqlite3_stmt *row, void *out)
{
    struct chunk_record chunk;
    read_chunk(row, &chunk);
    buf_append(out, &chunk, sizeof chunk);
}

int records_chunks_held(struct records *records, const char *sandbox_id, struct buf *out,
                        struct error *err)
{
    if (db_once(records, DB_READ, "holdings_list", VALUES(TEXT(sandbox_id)), append_chunk, out,
                err) < 0)
        return -1;
    return buf_check(out, err);
}

static int check_fence(struct records *records, const struct sandbox_record *sandbox,
                       struct error *err)
{
    int found = db_run(records, "sandbox_fenced",
                       VALUES(TEXT(sandbox->id), INT(sandbox->epoch), INT(sandbox->generation)),
                       NULL, NULL, err);
    return found ? found
                 : error_set(err, ERROR_CONFLICT,
                             "the sandbox has been deleted, or has a newer owner");
}

static int pin(struct records *records, const struct sandbox_record *sandbox,
               struct chunk_record *chunks, size_t count, int64_t *hold, struct error *err)
{
    if (check_fence(records, sandbox, err) < 0 ||
        db_run(records, "hold_insert", VALUES(TEXT("")), db_read_integer, hold, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++) {
        const struct chunk_ref ref = chunks[i].ref;
        char key[BLOB_KEY_SIZE] = "";
        if ((ref.size > ROW_MAX_BYTES && random_hex(key, sizeof key, err) < 0) ||
            db_run(records, "chunk_insert", VALUES(REF(sandbox->owner, &ref), TEXT(key)), NULL,
                   NULL, err) < 0 ||
            db_run(records, "chunk_find", VALUES(REF(sandbox->owner, &ref)), read_chunk, &chunks[i],
                   err) < 0 ||
            db_run(records, "loose_insert", VALUES(INT(chunks[i].id)), NULL, NULL, err) < 0 ||
            db_run(records, "pin_insert", VALUES(INT(*hold), INT(chunks[i].id)), NULL, NULL, err) <
                0)
            return -1;
    }
    return 0;
}

int records_chunks_pin(struct records *records, const struct sandbox_record *sandbox,
                       struct chunk_record *chunks, size_t count, struct records_hold *hold,
                       struct error *err)
{
    if (!count)
        return 0;
    enum db_mode mode = DB_WRITE;
    for (size_t i = 0; i < count; i++)
        mode = chunks[i].ref.size > ROW_MAX_BYTES ? DB_SYNCED : mode;
    if (DB_TRANSACTION(records, mode, err, pin(records, sandbox, chunks, count, &hold->id, err)) <
        0)
        return -1;
    hold->records = records;
    return 0;
}

static int fill(struct records *records, struct cursor filling, struct error *err)
{
    while (filling.left) {
        int64_t id = (int64_t)cursor_number(&filling, 8);
        struct cursor data = cursor_block(&filling);
        if (db_run(records, "chunk_fill", VALUES(INT(id), BLOB(data.data, data.left)), NULL, NULL,
                   err) < 0)
            return -1;
    }
    return 0;
}

int records_chunks_fill(struct records *records, const struct buf *filling, struct error *err)
{
    if (buf_check(filling, err) < 0)
        return -1;
    return filling->length
               ? DB_TRANSACTION(records, DB_WRITE, err, fill(records, cursor_of(filling), err))
               : 0;
}

struct chunk_with_data {
    struct chunk_record *chunk;
    struct buf *data;
};

static void read_chunk_with_data(sqlite3_stmt *row, void *out)
{
    const struct chunk_with_data *both = out;
    read_chunk(row, both->chunk);
    db_append_column(row, 5, both->data);
}

int records_chunk_read(struct records *records, const char *owner, const struct chunk_ref *ref,
                       struct chunk_record *out, struct buf *data, struct error *err)
{
    int found = db_once(records, DB_READ, "chunk_read", VALUES(REF(owner, ref)),
                        read_chunk_with_data, &(struct chunk_with_data){out, data}, err);
    if (found <= 0)
        return found ? -1 : error_set(err, ERROR_NOT_FOUND, "it has no record");
    return buf_check(data, err);
}

int records_chunk_mark_damaged(struct records *records, int64_t id, struct error *err)
{
    return db_once(records, DB_WRITE, "chunk_set_ready", VALUES(INT(id), INT(0)), NULL, NULL, err);
}

static int take_up(struct records *records, const char *sandbox_id,
                   const struct chunk_record *chunk, struct error *err)
{
    if ((!chunk->ready &&
         db_run(records, "chunk_set_ready", VALUES(INT(chunk->id), INT(1)), NULL, NULL, err) < 0) ||
        db_run(records, "holding_insert", VALUES(TEXT(sandbox_id), INT(chunk->id)), NULL, NULL,
               err) < 0)
        return -1;
    return db_run(records, "loose_delete", VALUES(INT(chunk->id)), NULL, NULL, err);
}

static int let_go(struct records *records, const char *sandbox_id, int64_t chunk, struct error *err)
{
    const struct db_value *holding = VALUES(TEXT(sandbox_id), INT(chunk));
    if (db_run(records, "holding_delete", holding, NULL, NULL, err) < 0 ||
        db_run(records, "pin_for_readers", holding, NULL, NULL, err) < 0)
        return -1;
    return db_run(records, "loose_insert", VALUES(INT(chunk)), NULL, NULL, err);
}

static int write_commit(struct records *records, const struct sandbox_record *sandbox,
                        const struct commit_record *commit, struct error *err)
{
    if (check_fence(records, sandbox, err) < 0 ||
        db_check_quota(records, sandbox, commit->bytes, commit->quota, err) < 0)
        return -1;
    for (size_t i = 0; i < BUF_COUNT(commit->pinned, struct chunk_record); i++)
        if (take_up(records, sandbox->id, &BUF_ITEMS(commit->pinned, struct chunk_record)[i], err) <
            0)
            return -1;
    for (size_t i = 0; i < BUF_COUNT(commit->dropped, int64_t); i++)
        if (let_go(records, sandbox->id, BUF_ITEMS(commit->dropped, int64_t)[i], err) < 0)
            return -1;
    return db_run(records, "sandbox_commit",
                  VALUES(TEXT(sandbox->id), BLOB(commit->manifest->data, commit->manifest->length),
                         INT(commit->bytes), INT(commit->processes), INT(commit->template),
                         INT(commit->parked)),
                  NULL, NULL, err);
}

int records_commit(struct records *records, struct sandbox_record *sandbox,
                   const struct commit_record *commit, struct error *err)
{
    if (buf_check(commit->pinned, err) < 0 || buf_check(commit->dropped, err) < 0 ||
        DB_TRANSACTION(records, DB_SYNCED, err, write_commit(records, sandbox, commit, err)) < 0)
        return -1;
    sandbox->generation++;
    sandbox->bytes = commit->bytes;
    sandbox->processes = commit->processes;
    return 0;
}

int records_hold(struct records *records, const char *sandbox_id, struct records_hold *hold,
                 struct error *err)
{
    if (db_once(records, DB_READ, "hold_insert", VALUES(TEXT(sandbox_id)), db_read_integer,
                &hold->id, err) < 0)
        return -1;
    hold->records = records;
    return 0;
}

static int release(struct records *records, int64_t hold, struct error *err)
{
    if (db_run(records, "pins_delete", VALUES(INT(hold)), NULL, NULL, err) < 0)
        return -1;
    return db_run(records, "hold_delete", VALUES(INT(hold)), NULL, NULL, err);
}

void records_release_hold(struct records_hold *hold)
{
    struct error ignored; /* The tables are in memory. */
    struct records *records = TAKE(hold->records);
    if (records)
        DB_TRANSACTION(records, DB_READ, &ignored, release(records, hold->id, &ignored));
}

static void append_integer(sqlite3_stmt *row, void *out)
{
    buf_append(out, &(int64_t){sqlite3_column_int64(row, 0)}, sizeof(int64_t));
}

static void append_key(sqlite3_stmt *row, void *out)
{
    char key[BLOB_KEY_SIZE] = "";
    db_copy_text(row, 0, key, sizeof key);
    buf_append(out, key, sizeof key);
}

static int forget_if_unheld(struct records *records, int64_t id, struct error *err)
{
    cleanup_buf struct buf key = {0};
    if (db_run(records, "loose_delete", VALUES(INT(id)), NULL, NULL, err) < 0)
        return -1;
    int deleted = db_run(records, "chunk_delete", VALUES(INT(id)), db_read_bytes, &key, err);
    if (deleted < 0 || buf_check(&key, err) < 0)
        return -1;
    if (key.length)
        return db_run(records, "trash_insert", VALUES(TEXT(key.data)), NULL, NULL, err);
    return deleted ? db_run(records, "chunk_data_delete", VALUES(INT(id)), NULL, NULL, err) : 0;
}

static int collect(struct records *records, int64_t limit, struct buf *blob_keys, struct error *err)
{
    cleanup_buf struct buf ids = {0};
    int loose = db_run(records, "loose_list", VALUES(INT(limit)), append_integer, &ids, err);
    for (size_t i = 0; loose > 0 && i < BUF_COUNT(&ids, int64_t); i++)
        if (forget_if_unheld(records, BUF_ITEMS(&ids, int64_t)[i], err) < 0)
            return -1;
    int trash = loose < 0
                    ? -1
                    : db_run(records, "trash_list", VALUES(INT(limit)), append_key, blob_keys, err);
    return trash < 0 || buf_check(blob_keys, err) < 0 ? -1 : loose == limit || trash == limit;
}

int records_collect(struct records *records, int64_t limit, struct buf *blob_keys,
                    struct error *err)
{
    /* Synced, or after a power cut a record could come back for a blob that has gone. A pass that
     * finds nothing writes nothing, and so costs no sync. */
    return DB_TRANSACTION(records, DB_SYNCED, err, collect(records, limit, blob_keys, err));
}

static int forget_blobs(struct records *records, const struct buf *blob_keys, struct error *err)
{
    for (size_t at = 0; at < blob_keys->length; at += BLOB_KEY_SIZE)
        if (db_run(records, "trash_delete", VALUES(TEXT(blob_keys->data + at)), NULL, NULL, err) <
            0)
            return -1;
    return 0;
}

int records_forget_blobs(struct records *records, const struct buf *blob_keys, struct error *err)
{
    return blob_keys->length
               ? DB_TRANSACTION(records, DB_WRITE, err, forget_blobs(records, blob_keys, err))
               : 0;
}
