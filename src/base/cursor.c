/* Little-endian binary data. */
#include "base/cursor.h"

#include <string.h>

static const char *take(struct cursor *cursor, size_t length)
{
    cursor->failed |= length > cursor->left;
    if (cursor->failed)
        return NULL;
    cursor->left -= length;
    cursor->data += length;
    return cursor->data - length;
}

uint64_t cursor_number(struct cursor *cursor, size_t bytes)
{
    const char *at = take(cursor, bytes);
    uint64_t value = 0;
    for (size_t i = 0; at && i < bytes; i++)
        value |= (uint64_t)(unsigned char)at[i] << 8 * i;
    return value;
}

void buf_put_number(struct buf *buf, uint64_t value, size_t bytes)
{
    unsigned char little[8];
    for (size_t i = 0; i < bytes; i++)
        little[i] = (unsigned char)(value >> 8 * i);
    buf_append(buf, little, bytes);
}

void cursor_copy(struct cursor *cursor, void *to, size_t length)
{
    const char *at = take(cursor, length);
    if (at)
        memcpy(to, at, length);
    else
        memset(to, 0, length);
}

struct cursor cursor_block(struct cursor *cursor)
{
    size_t length = cursor_number(cursor, 4);
    const char *at = take(cursor, length);
    return at ? (struct cursor){at, length, false} : (struct cursor){"", 0, true};
}

void buf_put_block(struct buf *buf, const void *data, size_t length)
{
    buf_put_number(buf, length, 4);
    buf_append(buf, data, length);
}

const char *cursor_string(struct cursor *cursor)
{
    struct cursor block = cursor_block(cursor);
    cursor->failed |= !block.left || strnlen(block.data, block.left) != block.left - 1;
    return cursor->failed ? "" : block.data;
}

void buf_put_string(struct buf *buf, const char *text)
{
    buf_put_block(buf, text, strlen(text) + 1);
}
