/* The frames of a terminal's connection. */
#include "sandbox/terminal.h"

#include "base/util.h"

#define HEADER_BYTES 3

void terminal_put_frames(struct buf *out, enum terminal_frame type, const char *data, size_t length)
{
    for (size_t at = 0, step; at < length; at += step) {
        step = MIN(length - at, TERMINAL_FRAME_MAX);
        buf_put_number(out, type, 1);
        buf_put_number(out, step, 2);
        buf_append(out, data + at, step);
    }
}

int terminal_take_frame(struct buf *input, struct buf *payload)
{
    struct cursor cursor = cursor_of(input);
    int type = (int)cursor_number(&cursor, 1);
    size_t length = cursor_number(&cursor, 2);
    if (cursor.failed || cursor.left < length)
        return -1;
    buf_truncate(payload, 0);
    buf_append(payload, cursor.data, length);
    buf_consume(input, HEADER_BYTES + length);
    return type;
}
