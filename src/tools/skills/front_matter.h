/* Markdown that begins with YAML between two lines of "---". Pure. */
#pragma once

#include "base/json.h"

/* The caller owns *fields, in which every scalar is a string or null. An alias shares its anchor's
 * value, so do not serialise it. The Markdown is appended to `body`, with LF for every line end. */
int front_matter_read(const char *data, size_t size, json_t **fields, struct buf *body,
                      struct error *err);
