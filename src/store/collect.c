/* Collection: forgetting the chunks that nothing holds, and then their blobs. */
#include <string.h>

#include "store/db.h"

struct loose_chunk {
    int64_t id;
    char owner[OWNER_SIZE];
};

static void append_loose(const struct db_column *row, void *out)
{
    struct loose_chunk chunk = {.id = row[0].integer};
    db_copy_text(row, 1, chunk.owner, sizeof chunk.owner);
    buf_append(out, &chunk, sizeof chunk);
}

static int compare_owners(const void *left, const void *right)
{
    return strcmp(((const struct loose_chunk *)left)->owner,
                  ((const struct loose_chunk *)right)->owner);
}

static void append_key(const struct db_column *row, void *out)
{
    char key[BLOB_KEY_SIZE] = "";
    db_copy_text(row, 0, key, sizeof key);
    buf_append(out, key, sizeof key);
}

/* One may have been pinned since it was listed. Under its owner's lock, no more can be. */
static int keep_unpinned(struct db *db, struct buf *listed, struct buf *unpinned)
{
    buf_sort(listed, sizeof(struct loose_chunk), compare_owners);
    const struct loose_chunk *chunks = BUF_ITEMS(listed, struct loose_chunk);
    for (size_t i = 0; i < BUF_COUNT(listed, struct loose_chunk); i++) {
        if (i == 0 || compare_owners(&chunks[i - 1], &chunks[i]) != 0)
            db_lock_owner(db, chunks[i].owner);
        db_queue(db, "loose_check", VALUES(INT(chunks[i].id), TEXT(chunks[i].owner)), append_loose,
                 unpinned);
    }
    return db_flush(db);
}

static int collect(struct db *db, int64_t limit, struct buf *blob_keys, struct error *err)
{
    cleanup_buf struct buf listed = {0};
    cleanup_buf struct buf unpinned = {0};
    int loose = db_run(db, "loose_list", VALUES(INT(limit)), append_loose, &listed);
    if (loose < 0 || keep_unpinned(db, &listed, &unpinned) < 0)
        return -1;
    for (size_t i = 0; i < BUF_COUNT(&unpinned, struct loose_chunk); i++) {
        const struct db_value *id = VALUES(INT(BUF_ITEMS(&unpinned, struct loose_chunk)[i].id));
        db_queue(db, "loose_delete", id, NULL, NULL);
        db_queue(db, "chunk_trash", id, NULL, NULL);
        db_queue(db, "chunk_data_delete", id, NULL, NULL);
        db_queue(db, "chunk_delete", id, NULL, NULL);
    }
    int trash = db_run(db, "trash_list", VALUES(INT(limit)), append_key, blob_keys);
    return trash < 0 || buf_check(blob_keys, err) < 0 ? -1 : loose == limit || trash == limit;
}

int records_collect(struct records *records, int64_t limit, struct buf *blob_keys,
                    struct error *err)
{
    /* Synced, or after a power cut a record could come back for a blob that has gone. A pass that
     * finds nothing writes nothing, and so costs no sync. */
    return DB_TRANSACTION(records, DB_SYNCED, err, collect, limit, blob_keys, err);
}

static int forget_blobs(struct db *db, const struct buf *blob_keys)
{
    for (size_t at = 0; at < blob_keys->length; at += BLOB_KEY_SIZE)
        db_queue(db, "trash_delete", VALUES(TEXT(blob_keys->data + at)), NULL, NULL);
    return 0;
}

int records_forget_blobs(struct records *records, const struct buf *blob_keys, struct error *err)
{
    return blob_keys->length ? DB_TRANSACTION(records, DB_WRITE, err, forget_blobs, blob_keys) : 0;
}

int records_blob_keys(struct records *records, struct buf *keys, struct error *err)
{
    if (db_once(records, DB_READ, "blob_key_list", NULL, append_key, keys, err) < 0)
        return -1;
    return buf_check(keys, err);
}
