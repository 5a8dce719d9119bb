/* Chunks in and out of the records and the blobs: compressed on the way in, and checked against
 * their names both ways. */
#pragma once

#include <zstd.h>

#include "sandbox/state.h"
#include "store/blobs.h"

struct chunk_slot {
    struct chunk_record chunk;
    struct blob_job job; /* its data is the packed chunk */
    bool unread;         /* its record could not be read, and the store's `failure` says why */
};

/* For one thread, and either for putting or for getting. Set `all` and `owner`, and zero the rest.
 */
struct chunk_store {
    struct native *all;
    const char *owner;
    ZSTD_CCtx *compressor;
    ZSTD_DCtx *decompressor;
    struct chunk_slot slots[BLOBS_OVERLAP_MAX]; /* a ring of the chunks that are under way */
    size_t begun, ended;
    struct error failure;
    struct buf packed;
    struct buf rows;      /* small chunks not yet written */
    struct buf blob_keys; /* not yet synced */
};

void chunk_store_free(struct chunk_store *store);
#define cleanup_chunk_store __attribute__((cleanup(chunk_store_free)))

/* For a pinned chunk, whose failure a later call may report. Call chunk_store_flush before the
 * commit that relies on it. */
int chunk_store_put(struct chunk_store *store, const struct chunk_record *chunk,
                    const struct buf *data, struct error *err);
int chunk_store_flush(struct chunk_store *store, struct error *err);

/* Replaces `data`. A chunk that is missing or altered is ERROR_DAMAGED, with its name. */
int chunk_store_get(struct chunk_store *store, const struct chunk_ref *ref, struct buf *data,
                    struct error *err);

/* The same in two halves, so that the next chunks are on their way while one is used. Take gives
 * them, and any failure, in the order in which they were asked for. */
bool chunk_store_may_ask(const struct chunk_store *store);
void chunk_store_ask(struct chunk_store *store, const struct chunk_ref *ref);
int chunk_store_take(struct chunk_store *store, struct buf *data, struct error *err);
