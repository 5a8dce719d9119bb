/* GET /files */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/percent.h"
#include "base/util.h"
#include "server/e2b/files/files.h"
#include "server/e2b/files/range.h"

/* With If-Range it is the whole file, since we give out nothing that it could match. */
static struct byte_range read_range(const struct http_call *call)
{
    return byte_range_parse(http_header(call, "If-Range") ? NULL : http_header(call, "Range"));
}

struct extent {
    int64_t size, offset, length;
};

static int receive_extent(struct wire_stream *stream, struct extent *extent, struct error *err)
{
    cleanup_buf struct buf message = {0};
    cleanup_json json_t *header = NULL;
    if (message_expect(stream, MESSAGE_FILE, KIB, &message, NULL, files_deadline(), err) < 0)
        return -1;
    if (json_parse_object(message.data, message.length, &header, err) < 0 ||
        json_field_integer(header, "size", 0, INT64_MAX, &extent->size, err) <= 0 ||
        json_field_integer(header, "offset", 0, extent->size, &extent->offset, err) <= 0 ||
        json_field_integer(header, "length", 0, extent->size - extent->offset, &extent->length,
                           err) <= 0)
        return error_set(err, ERROR_LOST, "the sandbox described a file wrongly");
    return 0;
}

static int refuse_range(struct http_call *call, int64_t size, struct error *err)
{
    char range[64];
    snprintf(range, sizeof range, "bytes */%" PRId64, size);
    error_format(err, ERROR_INVALID, "the range is outside the file's %" PRId64 " bytes", size);
    e2b_files_face.refuse(call, 416, err);
    http_reply_header(call, "Content-Range", range);
    return 0;
}

/* The sandbox chose these bytes, and the origin is ours: no browser may take them for a page. */
static int begin_reply(struct http_call *call, const char *path, const struct extent *extent,
                       bool partial, struct error *err)
{
    cleanup_buf struct buf disposition = {0};
    cleanup_buf struct buf range = {0};
    buf_puts(&disposition, "attachment; filename*=UTF-8''");
    percent_encode(&disposition, strrchr(path, '/') + 1, "");
    if (partial)
        buf_printf(&range, "bytes %" PRId64 "-%" PRId64 "/%" PRId64, extent->offset,
                   extent->offset + extent->length - 1, extent->size);
    if (buf_check(&disposition, err) < 0 || buf_check(&range, err) < 0)
        return -1;
    /* clang-format off */
    const char *const headers[] = {
        "Content-Type", "application/octet-stream",
        "Content-Disposition", disposition.data,
        "X-Content-Type-Options", "nosniff",
        "Content-Security-Policy", "sandbox; default-src 'none'",
        "Cache-Control", "no-store",
        "Accept-Ranges", "bytes",
        FILES_ANY_ORIGIN,
        partial ? "Content-Range" : NULL, range.data,
        NULL,
    };
    /* clang-format on */
    return http_body_begin(call, partial ? 206 : 200, extent->length, headers, err);
}

static int relay(struct wire_stream *stream, struct http_call *call, int64_t left,
                 struct error *err)
{
    cleanup_buf struct buf piece = {0};
    wire_stream_pace(stream, FILES_PATIENCE_MS);
    for (; left; left -= (int64_t)piece.length) {
        int type = wire_receive(stream, FRAME_MAX_BYTES, &piece, files_deadline(), err);
        if (type == MESSAGE_DONE)
            return error_set(err, ERROR_CONFLICT, "the file shrank while it was read");
        if (type != MESSAGE_DATA || !piece.length || (int64_t)piece.length > left)
            return type < 0 ? -1 : message_refuse(type, &piece, err);
        if (http_write(call, piece.data, piece.length, err) < 0)
            return -1;
    }
    return 0;
}

int files_download(const struct transfer *transfer, struct error *err)
{
    cleanup_json json_t *path = NULL;
    if (files_resolve(transfer->path, transfer->root, &path, err) < 0)
        return -1;
    struct byte_range range = read_range(transfer->call);
    json_t *request =
        json_pack("{s:s, s:b, s:O, s:I, s:I}", "action", "download", "root", transfer->root, "path",
                  path, "first", (json_int_t)range.first, "last", (json_int_t)range.last);
    cleanup_stream struct wire_stream *stream = NULL;
    struct extent extent = {0};
    if (message_start(transfer->channel, MESSAGE_FILESYSTEM, request, &stream, files_deadline(),
                      err) < 0 ||
        receive_extent(stream, &extent, err) < 0)
        return -1;
    bool partial = range.given && extent.size;
    if (partial && !extent.length)
        return refuse_range(transfer->call, extent.size, err);
    if (begin_reply(transfer->call, json_string_value(path), &extent, partial, err) < 0)
        return -1;
    return relay(stream, transfer->call, extent.length, err);
}
