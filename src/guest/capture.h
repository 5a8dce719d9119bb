/* Forwarding one output pipe within a bound. The first three quarters of the bound go out as they
 * come. Of the rest only the last quarter is kept, and is sent when the run ends. */
#pragma once

#include "wire/messages.h"

struct capture {
    struct wire_stream *stream; /* NULL drops the output */
    uint8_t type;               /* MESSAGE_STDOUT or MESSAGE_STDERR */
    size_t head_room;
    size_t tail_size;
    char *ring;      /* tail_size bytes, once the head is full */
    uint64_t beyond; /* bytes that came after the head */
    bool at_end;     /* every writer has closed the pipe */
};

struct capture capture_make(struct wire_stream *stream, uint8_t type, size_t bound);
void capture_free(struct capture *capture);

/* Takes what is in the pipe now, and no more, so that a writer who never stops cannot hold us. */
int capture_drain(struct capture *capture, int pipe, struct error *err);

int capture_finish(struct capture *capture, struct error *err);
