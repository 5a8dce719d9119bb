/* Reading a tar archive, plain or compressed with gzip, zstd, bzip2 or xz, while counting and
 * hashing what it expands to. For the confined unpacker only. */
#pragma once

#include <archive.h>
#include <archive_entry.h>
#include <openssl/evp.h>

#include "base/buf.h"

#define DIGEST_PREFIX "sha256:"
#define DIGEST_DIGITS 64
#define DIGEST_SIZE (sizeof DIGEST_PREFIX + DIGEST_DIGITS)
#define TAR_BLOCK_BYTES 65536

/* Zero-initialise it and set the first four. It may not move while it is open. */
struct tar {
    int fd;
    int64_t offset, length; /* a part of the file; with a length of -1, all that `fd` still gives */
    int64_t *room;          /* bytes that may yet come out of it; may be shared with others */
    struct archive *expander, *entries;
    EVP_MD_CTX *hash;
    bool too_large;
    char packed[TAR_BLOCK_BYTES], expanded[TAR_BLOCK_BYTES];
};

int tar_open(struct tar *tar, struct error *err);
void tar_close(struct tar *tar);
#define cleanup_tar __attribute__((cleanup(tar_close)))

/* Returns 1 with an entry that is good until the next call, or 0 at the end. */
int tar_next(struct tar *tar, struct archive_entry **entry, struct error *err);

/* Writes the entry's data to `file` from `at` on, and leaves holes as holes. `hash` may be NULL. */
int tar_copy(struct tar *tar, int file, int64_t at, EVP_MD_CTX *hash, struct error *err);

/* Reads what follows the last entry, and gives the digest of all that the archive expands to. */
int tar_finish(struct tar *tar, char digest[DIGEST_SIZE], struct error *err);

/* Takes bytes out of *room, or is ERROR_TOO_LARGE. */
int tar_spend(int64_t *room, int64_t bytes, struct error *err);

/* Appends the name with no leading, trailing or doubled slash and no ".". Refuses "..". */
int tar_clean_name(const char *name, struct buf *out, struct error *err);

/* NULL without memory. digest_end frees it. */
EVP_MD_CTX *digest_begin(void);
void digest_end(EVP_MD_CTX *hash, char digest[DIGEST_SIZE]);
