/* The records of chunks: pinning and committing. */
#include <string.h>

#include "base/random.h"
#include "base/util.h"
#include "store/db.h"

/* Up to this size a chunk is a row. A file of its own would cost it a sync of its own. */
#define ROW_MAX_BYTES (32 * KIB)

#define REF(owner, ref) TEXT(owner), BLOB((ref)->digest, CHUNK_DIGEST_BYTES), INT((ref)->size)

static void read_chunk(const struct db_column *row, void *out)
{
    struct chunk_record *chunk = out;
    *chunk = (struct chunk_record){
        .ref.size = (uint32_t)row[1].integer, .id = row[2].integer, .ready = row[3].integer};
    if (row[0].size == CHUNK_DIGEST_BYTES)
        memcpy(chunk->ref.digest, row[0].data, CHUNK_DIGEST_BYTES);
    db_copy_text(row, 4, chunk->blob_key, sizeof chunk->blob_key);
}

static void append_chunk(const struct db_column *row, void *out)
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

static int check_fence(struct db *db, const struct sandbox_record *sandbox, struct error *err)
{
    int found = db_run(db, "sandbox_fenced",
                       VALUES(TEXT(sandbox->id), INT(sandbox->epoch), INT(sandbox->generation)),
                       NULL, NULL);
    return found ? found
                 : error_set(err, ERROR_CONFLICT,
                             "the sandbox has been deleted, or has a newer owner");
}

/* The id is random, so that it is known before the record is, and is never used again. */
static int begin_hold(struct records *records, struct records_hold *hold, struct error *err)
{
    char digits[16];
    if (random_hex(digits, sizeof digits, err) < 0)
        return -1;
    *hold = (struct records_hold){records, strtoll(digits, NULL, 16)};
    return db_keep_hold(records, hold->id, err);
}

/* Should the hold have been stored after all, it lapses. */
static int abandon_hold(struct records_hold *hold)
{
    if (hold->records)
        db_drop_hold(TAKE(hold->records), hold->id);
    return -1;
}

static int pin(struct db *db, const struct sandbox_record *sandbox, struct chunk_record *chunks,
               size_t count, int64_t hold, struct error *err)
{
    db_lock_owner(db, sandbox->owner);
    if (check_fence(db, sandbox, err) < 0)
        return -1;
    db_queue(db, "hold_insert", VALUES(INT(hold), TEXT("")), NULL, NULL);
    for (size_t i = 0; i < count; i++) {
        const struct chunk_ref ref = chunks[i].ref;
        char key[BLOB_KEY_SIZE] = "";
        if (ref.size > ROW_MAX_BYTES && random_hex(key, sizeof key, err) < 0)
            return -1;
        db_queue(db, "chunk_insert", VALUES(REF(sandbox->owner, &ref), TEXT(key)), NULL, NULL);
        db_queue(db, "chunk_find", VALUES(REF(sandbox->owner, &ref)), read_chunk, &chunks[i]);
        db_queue(db, "pin_insert", VALUES(REF(sandbox->owner, &ref), INT(hold)), NULL, NULL);
    }
    db_queue(db, "pins_loosen", VALUES(INT(hold)), NULL, NULL);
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
    if (begin_hold(records, hold, err) < 0 ||
        DB_TRANSACTION(records, mode, err, pin, sandbox, chunks, count, hold->id, err) < 0)
        return abandon_hold(hold);
    return 0;
}

static int fill(struct db *db, struct cursor filling)
{
    while (filling.left) {
        int64_t id = (int64_t)cursor_number(&filling, 8);
        struct cursor data = cursor_block(&filling);
        db_queue(db, "chunk_fill", VALUES(INT(id), BLOB(data.data, data.left)), NULL, NULL);
    }
    return 0;
}

int records_chunks_fill(struct records *records, const struct buf *filling, struct error *err)
{
    if (buf_check(filling, err) < 0)
        return -1;
    return filling->length ? DB_TRANSACTION(records, DB_WRITE, err, fill, cursor_of(filling)) : 0;
}

struct chunk_with_data {
    struct chunk_record *chunk;
    struct buf *data;
};

static void read_chunk_with_data(const struct db_column *row, void *out)
{
    const struct chunk_with_data *both = out;
    read_chunk(row, both->chunk);
    buf_append(both->data, row[5].data, row[5].size);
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

static void count_row(const struct db_column *row, void *count)
{
    (void)row;
    ++*(size_t *)count;
}

/* A hold lapses if its replica is paused or cut off for long. What counts is whether the chunks
 * have been collected since, which cannot happen while their owner is locked. */
static int count_collected(struct db *db, const struct buf *pinned, size_t *collected)
{
    const struct chunk_record *chunks = BUF_ITEMS(pinned, struct chunk_record);
    size_t left = 0;
    if (!pinned->length)
        return 0;
    for (size_t i = 0; i < BUF_COUNT(pinned, struct chunk_record); i++)
        db_queue(db, "chunk_exists",
                 VALUES(INT(chunks[i].id), BLOB(chunks[i].ref.digest, CHUNK_DIGEST_BYTES)),
                 count_row, &left);
    if (db_flush(db) < 0)
        return -1;
    *collected = BUF_COUNT(pinned, struct chunk_record) - left;
    return 0;
}

/* The blobs of collected chunks may have been stored after collection had deleted them. */
static int trash_again(struct db *db, const struct buf *pinned)
{
    const struct chunk_record *chunks = BUF_ITEMS(pinned, struct chunk_record);
    for (size_t i = 0; i < BUF_COUNT(pinned, struct chunk_record); i++)
        if (*chunks[i].blob_key)
            db_queue(db, "trash_if_collected", VALUES(INT(chunks[i].id), TEXT(chunks[i].blob_key)),
                     NULL, NULL);
    return 0;
}

static void take_up(struct db *db, const char *sandbox_id, const struct chunk_record *chunk)
{
    if (!chunk->ready)
        db_queue(db, "chunk_set_ready", VALUES(INT(chunk->id), INT(1)), NULL, NULL);
    db_queue(db, "holding_insert", VALUES(TEXT(sandbox_id), INT(chunk->id)), NULL, NULL);
    db_queue(db, "loose_delete", VALUES(INT(chunk->id)), NULL, NULL);
}

static void let_go(struct db *db, const char *sandbox_id, int64_t chunk)
{
    const struct db_value *holding = VALUES(TEXT(sandbox_id), INT(chunk));
    db_queue(db, "holding_delete", holding, NULL, NULL);
    db_queue(db, "pin_for_readers", holding, NULL, NULL);
    db_queue(db, "loose_insert", VALUES(INT(chunk)), NULL, NULL);
}

static int write_commit(struct db *db, const struct sandbox_record *sandbox,
                        const struct commit_record *commit, size_t *collected, struct error *err)
{
    db_lock_owner(db, sandbox->owner);
    if (count_collected(db, commit->pinned, collected) < 0 || check_fence(db, sandbox, err) < 0 ||
        db_check_quota(db, sandbox, commit->bytes, commit->quota, err) < 0)
        return -1;
    if (*collected)
        return error_set(
            err, ERROR_UNAVAILABLE,
            "the commit was held up for so long that its chunks were collected; try again");
    if ((commit->pinned->length || commit->dropped->length) &&
        db_unshare_holdings(db, sandbox->id) < 0)
        return -1;
    for (size_t i = 0; i < BUF_COUNT(commit->pinned, struct chunk_record); i++)
        take_up(db, sandbox->id, &BUF_ITEMS(commit->pinned, struct chunk_record)[i]);
    for (size_t i = 0; i < BUF_COUNT(commit->dropped, int64_t); i++)
        let_go(db, sandbox->id, BUF_ITEMS(commit->dropped, int64_t)[i]);
    db_queue(db, "sandbox_commit",
             VALUES(TEXT(sandbox->id), BLOB(commit->manifest->data, commit->manifest->length),
                    INT(commit->bytes), INT(commit->processes), INT(commit->template),
                    INT(commit->parked), INT(commit->goes_on),
                    INT(commit->goes_on ? sandbox->lease : 0)),
             NULL, NULL);
    return 0;
}

/* Once the lock is free, the commit is over one way or the other. */
static int check_committed(struct db *db, struct sandbox_record sandbox, struct error *err)
{
    sandbox.generation++;
    db_lock_owner(db, sandbox.owner);
    return check_fence(db, &sandbox, err);
}

static int commit_and_settle(struct records *records, const struct sandbox_record *sandbox,
                             const struct commit_record *commit, struct error *err)
{
    size_t collected = 0;
    struct error ignored;
    if (DB_TRANSACTION(records, DB_SYNCED, err, write_commit, sandbox, commit, &collected, err) ==
        0)
        return 0;
    /* Or a worker whose commit did get through would fail the fence at its next one. */
    if (records_in_doubt(err))
        return DB_TRANSACTION(records, DB_WRITE, &ignored, check_committed, *sandbox, &ignored);
    if (collected)
        DB_TRANSACTION(records, DB_WRITE, &ignored, trash_again, commit->pinned);
    return -1;
}

int records_commit(struct records *records, struct sandbox_record *sandbox,
                   const struct commit_record *commit, struct error *err)
{
    if (buf_check(commit->pinned, err) < 0 || buf_check(commit->dropped, err) < 0 ||
        commit_and_settle(records, sandbox, commit, err) < 0)
        return -1;
    sandbox->generation++;
    sandbox->bytes = commit->bytes;
    sandbox->processes = commit->processes;
    return 0;
}

/* With the lock, a commit either sees this hold, or is over before the reader reads anything. */
static int hold_for_reader(struct db *db, const char *sandbox_id, int64_t hold)
{
    db_lock_owner_of(db, sandbox_id);
    db_queue(db, "hold_insert", VALUES(INT(hold), TEXT(sandbox_id)), NULL, NULL);
    return 0;
}

int records_hold(struct records *records, const char *sandbox_id, struct records_hold *hold,
                 struct error *err)
{
    if (begin_hold(records, hold, err) < 0 ||
        DB_TRANSACTION(records, DB_HOLDS, err, hold_for_reader, sandbox_id, hold->id) < 0)
        return abandon_hold(hold);
    return 0;
}

static int release(struct db *db, int64_t hold)
{
    db_queue(db, "hold_delete", VALUES(INT(hold)), NULL, NULL);
    db_queue(db, "pins_delete", VALUES(INT(hold)), NULL, NULL);
    return 0;
}

void records_release_hold(struct records_hold *hold)
{
    struct error ignored; /* On SQLite the tables are in memory, and on PostgreSQL it lapses. */
    struct records *records = TAKE(hold->records);
    if (!records)
        return;
    db_drop_hold(records, hold->id);
    DB_TRANSACTION(records, DB_HOLDS, &ignored, release, hold->id);
}
