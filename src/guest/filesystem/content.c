/* Uploads and downloads. */
#include "base/clock.h"
#include "base/io.h"
#include "base/util.h"
#include "guest/filesystem/actions.h"
#include "guest/filesystem/draft.h"
#include "guest/filesystem/metadata.h"
#include "guest/filesystem/reach.h"
#include "guest/home.h"

#define GENERATED_MAX_BYTES (8 * MIB)

int file_upload(const struct file_call *call, struct error *err)
{
    json_t *metadata = json_object_get(call->request, "metadata");
    cleanup_close int draft = draft_open(call->guest, err);
    /* The draft gets the metadata too, to learn whether the disk takes them while that is free. */
    if (draft < 0 || metadata_write(draft, metadata, err) < 0 ||
        home_receive_data(call->stream, draft, err) < 0)
        return -1;

    /* In one hold, so that a snapshot has the old file or the new. */
    SCOPED_LOCK(&call->guest->workspace.mutex);
    cleanup_close int file = reach_to_write(call->path, err);
    if (file < 0 || metadata_write(file, metadata, err) < 0)
        return -1;
    return draft_pour(draft, file, err);
}

struct span {
    int64_t offset, length;
};

static int announce(const struct file_call *call, int64_t size, struct span *span,
                    struct error *err)
{
    int64_t first = json_get_integer(call->request, "first");
    int64_t end = MIN(json_get_integer(call->request, "last"), size - 1) + 1;
    span->offset = first < 0 ? MAX(size + first, 0) : MIN(first, size);
    span->length = MAX(end - span->offset, 0);
    json_t *header = json_pack("{s:I, s:I, s:I}", "size", (json_int_t)size, "offset",
                               (json_int_t)span->offset, "length", (json_int_t)span->length);
    return message_send_json(call->stream, MESSAGE_FILE, header, NO_DEADLINE, err);
}

/* A file in /proc has no size until it has been read. */
static int send_generated(const struct file_call *call, int file, struct error *err)
{
    cleanup_buf struct buf text = {0};
    struct span span;
    if (io_read_all(file, GENERATED_MAX_BYTES, &text, err) < 0) {
        err->kind = ERROR_INVALID;
        return error_wrap(err, "%.300s", call->path);
    }
    if (announce(call, (int64_t)text.length, &span, err) < 0)
        return -1;
    for (int64_t sent = 0; sent < span.length; sent += FRAME_MAX_BYTES)
        if (wire_send(call->stream, MESSAGE_DATA, text.data + span.offset + sent,
                      (size_t)MIN(span.length - sent, FRAME_MAX_BYTES), NO_DEADLINE, err) < 0)
            return -1;
    return 0;
}

int file_download(const struct file_call *call, struct error *err)
{
    struct stat status;
    struct span span;
    cleanup_close int file = reach_to_read(call->path, &status, err);
    if (file < 0)
        return -1;
    if (reach_is_in_proc(file))
        return send_generated(call, file, err);
    if (announce(call, status.st_size, &span, err) < 0)
        return -1;
    if (lseek(file, span.offset, SEEK_SET) < 0)
        return error_errno(err, "seek in %.300s", call->path);
    return home_send_data(call->stream, file, (size_t)span.length, err);
}
