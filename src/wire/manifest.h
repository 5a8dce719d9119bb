/* The manifest of a snapshot. Pure encoding and checking; docs/storage.md gives the bytes.
 *
 *     root   the format's version, and for each page its chunk and its first path
 *     page   a chunk that holds entries, sorted by path across all pages
 *     entry  one file, folder, link or deletion; a file's body lists the chunks of its data
 *
 * Pages end at paths chosen by their hash, so one change rewrites one page. A guest writes these,
 * so the readers refuse anything malformed, with ERROR_DAMAGED. Results borrow from the cursor. */
#pragma once

#include <time.h>

#include "wire/chunk.h"

#define MANIFEST_VERSION 1
#define MANIFEST_ROOT_MAX_BYTES ((size_t)8 << 20)
#define MANIFEST_MAX_ENTRIES 200000
#define MANIFEST_PATH_MAX 4095

enum entry_type {
    ENTRY_FOLDER = 1,
    ENTRY_FILE,
    ENTRY_SYMLINK,
    ENTRY_HARD_LINK, /* another name for an earlier entry */
    ENTRY_FIFO,
    ENTRY_DELETED, /* the template has this path, and the sandbox does not */
};

struct manifest_entry {
    const char *path; /* from the sandbox's root, with no leading slash */
    enum entry_type type;
    bool opaque; /* a folder that replaces the template's, where others add to it */
    uint32_t mode, uid, gid;
    struct timespec modified;
    uint64_t size;
    const char *target;    /* of either kind of link, or "" */
    struct cursor xattrs;  /* pairs of a string and a block */
    struct cursor extents; /* in order; what they leave out is a hole */
};

struct manifest_extent {
    uint64_t offset;
    struct chunk_ref chunk;
};

struct manifest_page {
    struct chunk_ref chunk;
    const char *first_path;
};

void manifest_put_header(struct buf *root);
void manifest_put_page(struct buf *root, const struct manifest_page *page);
void manifest_put_entry(struct buf *page, const struct manifest_entry *entry);
void manifest_put_extent(struct buf *extents, const struct manifest_extent *extent);

/* Appends the root's pages to an array of struct manifest_page. A newer version is refused by its
 * number. */
int manifest_read_root(const struct buf *root, struct buf *pages, struct error *err);

/* Returns 1 with the next entry, or 0 at the page's end. */
int manifest_next_entry(struct cursor *page, struct manifest_entry *entry, struct error *err);

/* For the extents of an entry that manifest_next_entry gave. */
bool manifest_next_extent(struct cursor *extents, struct manifest_extent *extent);
