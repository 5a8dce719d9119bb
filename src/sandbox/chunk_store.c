/* Storing and loading chunks. */
#include "sandbox/chunk_store.h"

#include <string.h>

#include "base/util.h"

#define COMPRESSION_LEVEL 1
/* Arrays of floats shrink by a few percent, and are much slower to unpack for it. What does
 * not save an eighth is packed at a level that unpacks as fast as a copy. */
#define WORTHWHILE_SAVING 8
#define FASTEST_LEVEL (-5)
#define ROWS_BATCH_BYTES MIB

void chunk_store_free(struct chunk_store *store)
{
    for (size_t i = 0; i < ARRAY_SIZE(store->slots); i++) {
        struct error ignored;
        blobs_finish(&store->slots[i].job, &ignored);
        buf_free(&store->slots[i].job.data);
    }
    ZSTD_freeCCtx(store->compressor);
    ZSTD_freeDCtx(store->decompressor);
    buf_free(&store->packed);
    buf_free(&store->rows);
    buf_free(&store->blob_keys);
}

static bool is_named(const struct buf *data, const struct chunk_ref *ref)
{
    struct chunk_ref actual = chunk_ref_of(data->data, data->length);
    return chunk_ref_compare(&actual, ref) == 0;
}

static int write_rows(struct chunk_store *store, struct error *err)
{
    int result = records_chunks_fill(store->all->records, &store->rows, err);
    buf_truncate(&store->rows, 0);
    return result;
}

static struct chunk_slot *slot_at(struct chunk_store *store, size_t number)
{
    return &store->slots[number % blobs_overlap(store->all->blobs)];
}

static bool is_full(const struct chunk_store *store)
{
    return store->begun - store->ended == blobs_overlap(store->all->blobs);
}

static int finish_put(struct chunk_store *store, struct error *err)
{
    return blobs_finish(&slot_at(store, store->ended++)->job, err);
}

/* Trades store->packed for the buffer of a free slot. */
static int start_put(struct chunk_store *store, const char *key, struct error *err)
{
    struct blob_job *job = &slot_at(store, store->begun++)->job;
    struct buf spare = job->data;
    job->data = store->packed;
    store->packed = spare;
    job->put = true;
    memcpy(job->key.text, key, sizeof job->key.text);
    buf_append(&store->blob_keys, key, strlen(key) + 1);
    blobs_start(store->all->blobs, job);
    return is_full(store) ? finish_put(store, err) : 0;
}

int chunk_store_put(struct chunk_store *store, const struct chunk_record *chunk,
                    const struct buf *data, struct error *err)
{
    /* The owner's other sandboxes will take this for what its name says. */
    if (!is_named(data, &chunk->ref))
        return error_set(err, ERROR_INVALID, "a file changed while it was being saved");

    buf_truncate(&store->packed, 0);
    size_t bound = ZSTD_compressBound(data->length);
    char *room = buf_reserve(&store->packed, bound);
    if (!room || (!store->compressor && !(store->compressor = ZSTD_createCCtx())))
        return error_no_memory(err);
    size_t size = ZSTD_compressCCtx(store->compressor, room, bound, data->data, data->length,
                                    COMPRESSION_LEVEL);
    if (!ZSTD_isError(size) && size > data->length - data->length / WORTHWHILE_SAVING)
        size = ZSTD_compressCCtx(store->compressor, room, bound, data->data, data->length,
                                 FASTEST_LEVEL);
    if (ZSTD_isError(size))
        return error_set(err, ERROR_INTERNAL, "compress: %s", ZSTD_getErrorName(size));

    buf_grow(&store->packed, size);
    if (*chunk->blob_key)
        return start_put(store, chunk->blob_key, err);
    buf_put_number(&store->rows, (uint64_t)chunk->id, 8);
    buf_put_block(&store->rows, room, size);
    if (store->rows.length < ROWS_BATCH_BYTES)
        return 0;
    if (blobs_check_room(store->all->blobs, store->rows.length + BLOBS_RESERVE_BYTES, err) < 0)
        return -1;
    return write_rows(store, err);
}

int chunk_store_flush(struct chunk_store *store, struct error *err)
{
    while (store->ended < store->begun)
        if (finish_put(store, err) < 0)
            return -1;
    return write_rows(store, err) < 0 ? -1 : blobs_sync(store->all->blobs, &store->blob_keys, err);
}

static int unpack(struct chunk_store *store, const struct chunk_slot *slot, struct buf *data,
                  struct error *err)
{
    const struct chunk_ref *ref = &slot->chunk.ref;
    buf_truncate(data, 0);
    char *room = buf_reserve(data, ref->size);
    if (!room || (!store->decompressor && !(store->decompressor = ZSTD_createDCtx())))
        return error_no_memory(err);
    size_t size = ZSTD_decompressDCtx(store->decompressor, room, ref->size, slot->job.data.data,
                                      slot->job.data.length);
    buf_grow(data, ZSTD_isError(size) ? 0 : size);
    return is_named(data, ref)
               ? 0
               : error_set(err, ERROR_DAMAGED, "its bytes are not those that were saved");
}

bool chunk_store_may_ask(const struct chunk_store *store)
{
    /* None after one whose record failed, since there is room for one failure. */
    for (size_t i = 0; i < ARRAY_SIZE(store->slots); i++)
        if (store->slots[i].unread)
            return false;
    return !is_full(store);
}

void chunk_store_ask(struct chunk_store *store, const struct chunk_ref *ref)
{
    struct chunk_slot *slot = slot_at(store, store->begun++);
    slot->chunk = (struct chunk_record){.ref = *ref};
    buf_truncate(&slot->job.data, 0);
    slot->unread = records_chunk_read(store->all->records, store->owner, ref, &slot->chunk,
                                      &slot->job.data, &store->failure) < 0;
    if (slot->unread || !*slot->chunk.blob_key)
        return;
    memcpy(slot->job.key.text, slot->chunk.blob_key, sizeof slot->job.key.text);
    slot->job.limit = ZSTD_compressBound(ref->size);
    blobs_start(store->all->blobs, &slot->job);
}

int chunk_store_take(struct chunk_store *store, struct buf *data, struct error *err)
{
    struct chunk_slot *slot = slot_at(store, store->ended++);
    const struct chunk_record *chunk = &slot->chunk;
    if (slot->unread)
        *err = store->failure;
    else if ((!*chunk->blob_key || blobs_finish(&slot->job, err) == 0) &&
             unpack(store, slot, data, err) == 0)
        return 0;
    slot->unread = false;
    /* A store that does not answer has said nothing about the chunk. */
    if (err->kind != ERROR_NOT_FOUND && err->kind != ERROR_TOO_LARGE && err->kind != ERROR_DAMAGED)
        return error_wrap(err, "read the chunk %s", chunk_name(&chunk->ref).text);

    struct error ignored;
    records_chunk_mark_damaged(store->all->records, chunk->id, &ignored);
    err->kind = ERROR_DAMAGED;
    return error_wrap(err, "the chunk %s (%s%s) is damaged", chunk_name(&chunk->ref).text,
                      *chunk->blob_key ? "blob " : "in the records", chunk->blob_key);
}

int chunk_store_get(struct chunk_store *store, const struct chunk_ref *ref, struct buf *data,
                    struct error *err)
{
    chunk_store_ask(store, ref);
    return chunk_store_take(store, data, err);
}
