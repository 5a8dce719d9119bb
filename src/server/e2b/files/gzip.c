/* Expanding gzip, by zlib. */
#include "server/e2b/files/gzip.h"

#include <stdbool.h>
#define ZLIB_CONST
#include <zlib.h>

#include "base/util.h"

#define GZIP_ONLY (MAX_WBITS + 16)

struct gunzip {
    z_stream stream;
    bool at_end; /* of a member, which another may follow */
    gunzip_sink *sink;
    void *context;
    char piece[64 * KIB];
};

struct gunzip *gunzip_new(gunzip_sink *sink, void *context)
{
    cleanup_free struct gunzip *gunzip = calloc(1, sizeof *gunzip);
    if (!gunzip || inflateInit2(&gunzip->stream, GZIP_ONLY) != Z_OK)
        return NULL;
    gunzip->sink = sink;
    gunzip->context = context;
    return TAKE(gunzip);
}

void gunzip_free(struct gunzip **gunzip)
{
    if (*gunzip)
        inflateEnd(&(*gunzip)->stream);
    free(TAKE(*gunzip));
}

int gunzip_feed(struct gunzip *gunzip, const char *data, unsigned size, struct error *err)
{
    z_stream *stream = &gunzip->stream;
    stream->next_in = (const Bytef *)data;
    stream->avail_in = size;
    while (stream->avail_in || (!stream->avail_out && !gunzip->at_end)) {
        if (gunzip->at_end)
            inflateReset(stream);
        stream->next_out = (Bytef *)gunzip->piece;
        stream->avail_out = sizeof gunzip->piece;
        int status = inflate(stream, Z_NO_FLUSH);
        if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
            return error_set(err, ERROR_INVALID, "the body is not valid gzip: %s",
                             stream->msg ? stream->msg : zError(status));
        gunzip->at_end = status == Z_STREAM_END;
        size_t length = sizeof gunzip->piece - stream->avail_out;
        if (length && gunzip->sink(gunzip->context, gunzip->piece, length, err) < 0)
            return -1;
    }
    return 0;
}

int gunzip_finish(const struct gunzip *gunzip, struct error *err)
{
    return gunzip->at_end ? 0 : error_set(err, ERROR_INVALID, "the gzip body is cut short");
}
