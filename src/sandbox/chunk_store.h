/* Chunks in and out of the records and the blobs: compressed on the way in, and checked against
 * their names both ways. */
#pragma once

#include <zstd.h>

#include "sandbox/state.h"

/* For one thread. Set `all` and `owner`, and zero the rest. */
struct chunk_store {
    struct native *all;
    const char *owner;
    ZSTD_CCtx *compressor;
    ZSTD_DCtx *decompressor;
    struct buf packed;
    struct buf rows;      /* small chunks not yet written */
    struct buf blob_keys; /* not yet synced */
};

void chunk_store_free(struct chunk_store *store);
#define cleanup_chunk_store __attribute__((cleanup(chunk_store_free)))

/* For a pinned chunk. Call chunk_store_flush before the commit that relies on it. */
int chunk_store_put(struct chunk_store *store, const struct chunk_record *chunk,
                    const struct buf *data, struct error *err);
int chunk_store_flush(struct chunk_store *store, struct error *err);

/* Replaces `data`. A chunk that is missing or altered is ERROR_DAMAGED, with its name. */
int chunk_store_get(struct chunk_store *store, const struct chunk_ref *ref, struct buf *data,
                    struct error *err);
