/* Showing lines to a model, as rows "N:text", within a number of bytes. Pure. */
#pragma once

#include "tools/editing/text.h"

#define ROW_MAX_BYTES 2000

/* Zero-initialise it, and set `room`. */
struct rows {
    size_t room;
    struct buf text;
    struct buf shown; /* the lines that are there whole */
    size_t last;      /* the last that is there at all */
    size_t first_cut; /* or 0 */
    bool repaired;    /* some bytes were not UTF-8 */
};

void rows_free(struct rows *rows);
#define cleanup_rows __attribute__((cleanup(rows_free)))

/* Adds those of the lines that exist and come after the last, and returns false if room ran out. A
 * line is cut at `row_max` bytes, and the first also where the room ends. */
bool rows_add(struct rows *rows, const struct text *text, struct line_range lines, size_t row_max);

/* "[path#TAG]" and a newline; without the tag if `tagged` is NULL. A path that would take up much
 * of `max_bytes` is cut. */
void rows_put_header(struct buf *out, const char *path, const struct text *tagged,
                     size_t max_bytes);
