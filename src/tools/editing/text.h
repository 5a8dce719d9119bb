/* A file as numbered lines, its tag, and sets of its lines. Pure.
 *
 * A line ends at LF or CRLF. A lone CR is text, so the numbers are those of `grep -n`. */
#pragma once

#include <stdint.h>

#include "base/json_scan.h"

#define TEXT_MAX_BYTES ((size_t)16 << 20)

/* Lines from 1, both ends included. */
struct line_range {
    size_t first, last;
};

/* Zero-initialise it, fill `bytes`, and call text_index. */
struct text {
    struct buf bytes;
    size_t count;
    uint16_t tag;
    struct buf starts; /* private */
};

/* More than TEXT_MAX_BYTES is ERROR_TOO_LARGE. */
int text_index(struct text *text, struct error *err);
void text_free(struct text *text);
#define cleanup_text __attribute__((cleanup(text_free)))

/* Where a line starts in `bytes`: the first after any byte order mark, and count + 1 at the end. */
size_t text_offset(const struct text *text, size_t number);
/* Without its line end. */
struct span text_line(const struct text *text, size_t number);
/* "\n" or "\r\n": that of the line, or else of the nearest one that has an end. */
const char *text_ending(const struct text *text, size_t number);
bool text_lacks_final_newline(const struct text *text);

bool text_equal(const struct text *one, const struct text *other);
bool text_lines_equal(const struct text *one, size_t number, const struct text *other,
                      size_t other_number);

/* A set of lines is a buffer of bits. */
void lines_add(struct buf *set, size_t number);
bool lines_have(const struct buf *set, size_t number);
/* Returns whether `set` has gained any. */
bool lines_unite(struct buf *set, const struct buf *more);
