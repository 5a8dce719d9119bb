/* Turning arbitrary bytes into valid UTF-8. */
#pragma once

#include "base/buf.h"

#define UTF8_REPLACEMENT "\xef\xbf\xbd" /* U+FFFD */

/* The length of the longest prefix that is whole, valid characters. */
size_t utf8_valid_prefix(const char *data, size_t length);

static inline bool utf8_is_valid(const char *data, size_t length)
{
    return utf8_valid_prefix(data, length) == length;
}

/* Appends `data`, with U+FFFD for each malformed sequence. NUL is kept. */
void utf8_repair(struct buf *out, const char *data, size_t length);

/* Appends `text` with \xNN for control characters and bytes that are not UTF-8, so that it can
 * neither forge a line nor drive a terminal. */
void utf8_put_printable(struct buf *out, const char *text);

/* How many bytes at the end (0 to 3) begin a character that more bytes could complete. */
size_t utf8_unfinished(const char *data, size_t length);

/* The length that is left within `limit` bytes, when no character is cut in two. */
static inline size_t utf8_cut(const char *data, size_t length, size_t limit)
{
    return length <= limit ? length : limit - utf8_unfinished(data, limit);
}

static inline bool utf8_is_continuation(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

/* The length of the byte order mark at the start: 3 or 0. */
size_t utf8_bom_length(const char *data, size_t length);
