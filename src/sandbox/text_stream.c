/* Output as text. */
#include "sandbox/text_stream.h"

#include <inttypes.h>
#include <string.h>

#include "base/utf8.h"

void text_stream_add(struct text_stream *stream, const char *data, size_t length, struct buf *out)
{
    for (; length && stream->orphans_left && utf8_is_continuation(*data); data++, length--)
        stream->orphans_left--;
    if (!length)
        return;
    stream->orphans_left = 0;

    cleanup_buf struct buf joined = {0};
    if (stream->held_length) {
        buf_append(&joined, stream->held, stream->held_length);
        buf_append(&joined, data, length);
        out->failed |= joined.failed;
        data = buf_text(&joined);
        length = joined.length;
    }
    stream->held_length = utf8_unfinished(data, length);
    length -= stream->held_length;
    memcpy(stream->held, data + length, stream->held_length);
    utf8_repair(out, data, length);
    if (length)
        stream->mid_line = data[length - 1] != '\n';
}

bool text_stream_pass(struct text_stream *stream, const char *data, size_t length)
{
    if (!length || stream->held_length || utf8_valid_prefix(data, length) != length)
        return false;
    *stream = (struct text_stream){.mid_line = data[length - 1] != '\n'};
    return true;
}

void text_stream_cut(struct text_stream *stream, int64_t bytes, struct buf *out)
{
    buf_printf(out, "%s[... %" PRId64 " bytes cut (SANDBOX_CELL_OUTPUT_BYTES) ...]\n",
               stream->mid_line ? "\n" : "", bytes);
    *stream = (struct text_stream){.orphans_left = 3};
}

void text_stream_end(struct text_stream *stream, struct buf *out)
{
    utf8_repair(out, stream->held, stream->held_length);
    stream->held_length = 0;
}
