/* Chunks: the pieces of a snapshot, named by the SHA-256 of their bytes. */
#pragma once

#include "base/cursor.h"

#define CHUNK_DIGEST_BYTES 32
#define CHUNK_BLOCK_BYTES 4096             /* the smallest hole */
#define CHUNK_FILE_BYTES ((size_t)1 << 20) /* files are cut at multiples of this */
#define CHUNK_MAX_BYTES ((size_t)2 << 20)  /* a page of the manifest may be this long */
#define CHUNK_MAX_COUNT 250000             /* in one snapshot */

#define CHUNK_REF_BYTES (CHUNK_DIGEST_BYTES + 4)
#define CHUNK_LIST_MAX_BYTES ((size_t)CHUNK_MAX_COUNT * CHUNK_REF_BYTES)

struct chunk_ref {
    unsigned char digest[CHUNK_DIGEST_BYTES];
    uint32_t size;
};

struct chunk_ref chunk_ref_of(const void *data, size_t size);

/* Of the block at `start`, or as much of it as lies within `size`. */
bool chunk_block_is_zeros(const char *data, size_t start, size_t size);

/* For sorting; also serves any struct that begins with a chunk_ref. */
int chunk_ref_compare(const void *one, const void *other);

void buf_put_chunk_ref(struct buf *buf, const struct chunk_ref *ref);
/* Fails the cursor if the size is 0 or too large. */
struct chunk_ref cursor_chunk_ref(struct cursor *cursor);

/* The start of the digest in hex, for messages. */
struct chunk_name {
    char text[17];
};
struct chunk_name chunk_name(const struct chunk_ref *ref);
