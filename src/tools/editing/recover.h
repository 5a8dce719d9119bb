/* Carrying a section over from the version that it was written for to the live file. Pure. */
#pragma once

#include "tools/editing/patch.h"

/* Fills `map` with a uint32_t for each number of a line in `stored`: its number in `live`, or 0 if
 * it has changed. Where the two differ too much to compare in bounded time, all have changed. */
int recover_map(const struct text *stored, const struct text *live, struct buf *map,
                struct error *err);

/* Renumbers the section's operations and returns 1, if every targeted line is unchanged, all have
 * moved by one *offset, and their neighbours agree. Otherwise returns 0. */
int recover_section(struct patch *patch, size_t section, const struct text *stored,
                    const struct text *live, const struct buf *map, int64_t *offset,
                    struct error *err);
