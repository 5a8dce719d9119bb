/* Applying layers, in the form of the OCI image specification, to "/". For the confined unpacker
 * only: it is the confinement that keeps an archive from doing harm, and this that tells why one
 * is refused. */
#pragma once

#include "cli/template/confine.h"
#include "cli/template/tar.h"

#define LAYER_MAX_ENTRIES 1000000 /* in all layers together */
#define LAYER_MAX_DEPTH 100

/* What the layers of one template share. */
struct layering {
    bool has_owners;
    /* The tree will lie over others, so a deletion is kept as an overlay's mark, not carried out.
     */
    bool marks_deletions;
    int64_t stream_room, file_room; /* in bytes */
    int64_t entries, specials, large_ids;
};

struct layering layering_begin(const struct unpacking *job, bool marks_deletions);

/* Takes the archive from that part of `fd`, and gives the digest of its expanded form. */
int layer_apply(struct layering *all, int fd, int64_t offset, int64_t length,
                char digest[DIGEST_SIZE], struct error *err);

/* Makes what is missing of the folder `path`, and gives its path free of links; "" is the root. */
int layering_make_folder(struct layering *all, const char *path, struct buf *real,
                         struct error *err);

/* Adds to the report's notes what was left out or changed. */
void layering_report(const struct layering *all, json_t *report);
