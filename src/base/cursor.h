/* Reading and writing little-endian binary data. A read past the end sticks, and gives zeros and
 * empty strings from then on, so a parser reads freely and asks once. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

struct cursor {
    const char *data;
    size_t left;
    bool failed;
};

static inline struct cursor cursor_of(const struct buf *buf)
{
    return (struct cursor){buf_text(buf), buf->length, false};
}

/* `bytes` is 1 to 8. */
uint64_t cursor_number(struct cursor *cursor, size_t bytes);
void buf_put_number(struct buf *buf, uint64_t value, size_t bytes);

void cursor_copy(struct cursor *cursor, void *to, size_t length);

/* A block is a 4-byte length and that many bytes. The result borrows from the cursor's data. */
struct cursor cursor_block(struct cursor *cursor);
void buf_put_block(struct buf *buf, const void *data, size_t length);

/* A string is a block whose one NUL is its last byte. */
const char *cursor_string(struct cursor *cursor);
void buf_put_string(struct buf *buf, const char *text);
