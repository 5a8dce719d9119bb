/* Naming chunks. */
#include "wire/chunk.h"

/* The EVP interface would pull most of OpenSSL into the static guest. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>

#include "base/hex.h"

struct chunk_ref chunk_ref_of(const void *data, size_t size)
{
    struct chunk_ref ref = {.size = (uint32_t)size};
    SHA256_CTX state;
    SHA256_Init(&state);
    SHA256_Update(&state, data, size);
    SHA256_Final(ref.digest, &state);
    return ref;
}

bool chunk_block_is_zeros(const char *data, size_t start, size_t size)
{
    size_t length = size - start < CHUNK_BLOCK_BYTES ? size - start : CHUNK_BLOCK_BYTES;
    return !data[start] && memcmp(data + start, data + start + 1, length - 1) == 0;
}

int chunk_ref_compare(const void *one, const void *other)
{
    const struct chunk_ref *left = one;
    const struct chunk_ref *right = other;
    int order = memcmp(left->digest, right->digest, CHUNK_DIGEST_BYTES);
    return order ? order : (left->size > right->size) - (left->size < right->size);
}

void buf_put_chunk_ref(struct buf *buf, const struct chunk_ref *ref)
{
    buf_append(buf, ref->digest, CHUNK_DIGEST_BYTES);
    buf_put_number(buf, ref->size, 4);
}

struct chunk_ref cursor_chunk_ref(struct cursor *cursor)
{
    struct chunk_ref ref;
    cursor_copy(cursor, ref.digest, CHUNK_DIGEST_BYTES);
    ref.size = (uint32_t)cursor_number(cursor, 4);
    cursor->failed |= !ref.size || ref.size > CHUNK_MAX_BYTES;
    return ref;
}

struct chunk_name chunk_name(const struct chunk_ref *ref)
{
    struct chunk_name name;
    hex_encode(name.text, sizeof name.text, ref->digest);
    return name;
}
