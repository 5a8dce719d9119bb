/* The frames of a terminal's connection, once it has been upgraded: a type byte, a 2-byte
 * little-endian length, and that many bytes. Pure. */
#pragma once

#include "base/cursor.h"

#define TERMINAL_PROTOCOL "berth-terminal"
#define TERMINAL_FRAME_MAX 65535

enum terminal_frame {
    TERMINAL_DATA,   /* either way */
    TERMINAL_RESIZE, /* from the client: rows and columns, 2 bytes each */
    TERMINAL_DONE,   /* from the service, last: JSON {exit_code, committed, notices} or {error} */
};

/* Appends as many frames as the data needs. */
void terminal_put_frames(struct buf *out, enum terminal_frame type, const char *data,
                         size_t length);

/* If `input` begins with a whole frame, moves its bytes to `payload` and returns its type; else -1.
 */
int terminal_take_frame(struct buf *input, struct buf *payload);
