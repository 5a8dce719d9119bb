/* A server's tools, under the names by which we offer them. No I/O.
 *
 * A catalog is an object from each such name to {name, definition, read_only}, where `name` is the
 * server's own. */
#pragma once

#include "base/json_scan.h"
#include "tools/upstream/config.h"

#define CATALOG_SEPARATOR "__"
#define CATALOG_MAX_TOOLS 2000

/* Appends the SERVER of SERVER__TOOL. It neither holds the separator nor ends in half of it, so a
 * tool's name has one reading, and the pattern SERVER__* matches no other server. */
void catalog_prefix(struct buf *out, const char *server);

/* Adds an array of MCP Tools. One that cannot be offered is left out, and named in `omissions`. */
int catalog_add(json_t *catalog, const struct server_config *config, struct span tools,
                struct buf *omissions, struct error *err);

/* Whether any in an array of glob patterns matches. */
bool patterns_match(const json_t *patterns, const char *name);
