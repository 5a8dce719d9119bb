/* A file's metadata: an object of strings, kept in extended attributes. `fd` may be O_PATH. */
#pragma once

#include "base/json.h"

/* As much as fits METADATA_MAX_BYTES, for the caller to own; or NULL if there is none. */
json_t *metadata_read(int fd);

/* Replaces the whole set. NULL is the empty one. */
int metadata_write(int fd, json_t *metadata, struct error *err);
