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

    if (*chunk->blob_key) {
        buf_append(&store->blob_keys, chunk->blob_key, strlen(chunk->blob_key) + 1);
        return blobs_put(store->all->blobs, chunk->blob_key, room, size, err);
    }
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
    return write_rows(store, err) < 0 ? -1 : blobs_sync(store->all->blobs, &store->blob_keys, err);
}

static int unpack(struct chunk_store *store, const struct chunk_ref *ref, struct buf *data,
                  struct error *err)
{
    buf_truncate(data, 0);
    char *room = buf_reserve(data, ref->size);
    if (!room || (!store->decompressor && !(store->decompressor = ZSTD_createDCtx())))
        return error_no_memory(err);
    size_t size = ZSTD_decompressDCtx(store->decompressor, room, ref->size, store->packed.data,
                                      store->packed.length);
    buf_grow(data, ZSTD_isError(size) ? 0 : size);
    return is_named(data, ref)
               ? 0
               : error_set(err, ERROR_DAMAGED, "its bytes are not those that were saved");
}

int chunk_store_get(struct chunk_store *store, const struct chunk_ref *ref, struct buf *data,
                    struct error *err)
{
    struct chunk_record chunk = {.id = 0};
    buf_truncate(&store->packed, 0);
    if (records_chunk_read(store->all->records, store->owner, ref, &chunk, &store->packed, err) ==
            0 &&
        (!*chunk.blob_key || blobs_get(store->all->blobs, chunk.blob_key,
                                       ZSTD_compressBound(ref->size), &store->packed, err) == 0) &&
        unpack(store, ref, data, err) == 0)
        return 0;
    if (err->kind == ERROR_INTERNAL)
        return error_wrap(err, "read the chunk %s", chunk_name(ref).text);

    struct error ignored;
    records_chunk_mark_damaged(store->all->records, chunk.id, &ignored);
    err->kind = ERROR_DAMAGED;
    return error_wrap(err, "the chunk %s (%s%s) is damaged", chunk_name(ref).text,
                      *chunk.blob_key ? "blob " : "in the records", chunk.blob_key);
}
