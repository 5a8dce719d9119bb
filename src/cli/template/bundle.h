/* The files of an image archive. Its manifests may come last and it may come through a pipe, so it
 * is first copied to the spool. For the confined unpacker only. */
#pragma once

#include "cli/template/confine.h"
#include "cli/template/tar.h"

/* Zero-initialise it. */
struct bundle {
    int spool;
    json_t *members; /* by name: [offset, size, digest], or the name that a link leads to */
};

struct member {
    int64_t offset, size; /* in the spool */
    const char *digest;
};

/* Refuses a file in blobs/sha256/ that does not have the digest that is its name. */
int bundle_read(struct bundle *bundle, const struct unpacking *job, struct error *err);
void bundle_free(struct bundle *bundle);
#define cleanup_bundle __attribute__((cleanup(bundle_free)))

/* `name` is a path, or a digest that stands for its blob. If it is missing: ERROR_NOT_FOUND. */
int bundle_find(const struct bundle *bundle, const char *name, struct member *member,
                struct error *err);

/* The same for a JSON document, which the caller owns. */
int bundle_json(const struct bundle *bundle, const char *name, json_t **document,
                struct error *err);

/* The error for an archive that is no image. */
int bundle_refuse(struct error *err);
