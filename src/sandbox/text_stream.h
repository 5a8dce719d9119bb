/* Turning one output stream's bytes, which arrive in arbitrary pieces, into valid UTF-8. Pure. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

/* Zero-initialise it. */
struct text_stream {
    char held[3]; /* the start of a character whose end has not come yet */
    size_t held_length;
    size_t orphans_left; /* after a cut, bytes that may still be the end of a lost character */
    bool mid_line;
};

void text_stream_add(struct text_stream *stream, const char *data, size_t length, struct buf *out);
/* Returns true if the bytes are their own text, and counts them as added. That saves a copy. */
bool text_stream_pass(struct text_stream *stream, const char *data, size_t length);
/* Marks that `bytes` were left out here. */
void text_stream_cut(struct text_stream *stream, int64_t bytes, struct buf *out);
void text_stream_end(struct text_stream *stream, struct buf *out);
