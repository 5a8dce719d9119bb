/* Files of a running sandbox, as streams. */
#include <string.h>

#include "base/clock.h"
#include "base/util.h"
#include "sandbox/listing.h"
#include "sandbox/state.h"
#include "wire/messages.h"

#define LISTING_MAX_BYTES (48 * MIB)

static int64_t soon(void)
{
    return clock_now_ms() + GUEST_SILENCE_MS;
}

static int start(struct native_sandbox *sandbox, uint8_t type, json_t *request, const char *path,
                 struct wire_stream **stream, struct error *err)
{
    if (message_start(lease_channel(sandbox->lease), type, request, stream, soon(), err) < 0)
        return -1;
    wire_stream_pace(*stream, GUEST_SILENCE_MS);
    return wire_send(*stream, MESSAGE_PATH, path, strlen(path), soon(), err);
}

static int await_done(struct wire_stream *stream, struct error *err)
{
    cleanup_buf struct buf answer = {0};
    return message_expect(stream, MESSAGE_DONE, KIB, &answer, NULL, soon(), err);
}

static int write_file(struct native_sandbox *sandbox, const char *path,
                      const struct file_source *source, struct error *err)
{
    json_t *request = json_pack("{s:b, s:o?}", "folder", source->is_folder, "mode",
                                source->mode < 0 ? NULL : json_integer(source->mode));
    cleanup_stream struct wire_stream *stream = NULL;
    if (start(sandbox, MESSAGE_WRITE, request, path, &stream, err) < 0)
        return -1;

    char piece[FRAME_MAX_BYTES];
    ssize_t got = 0;
    struct pollfd refusal = {.fd = wire_stream_fd(stream), .events = POLLIN};
    while (!source->is_folder && !clock_poll(&refusal, 1, 0) &&
           (got = source->read(source->context, piece, sizeof piece, err)) > 0)
        if (wire_send(stream, MESSAGE_DATA, piece, (size_t)got, soon(), err) < 0)
            return -1;

    /* When the upload has broken off, wait all the same: no snapshot may catch its draft. */
    struct error ending;
    struct error *why = got < 0 ? &ending : err;
    if (wire_send(stream, got ? MESSAGE_INTERRUPT : MESSAGE_END, NULL, 0, soon(), why) < 0)
        return -1;
    return await_done(stream, why) < 0 || got < 0 ? -1 : 0;
}

int native_write_file(struct sandbox *handle, const char *path, const struct file_source *source,
                      struct error *err)
{
    struct native_sandbox *sandbox = native_sandbox_of(handle);
    return sandbox_checked(sandbox, write_file(sandbox, path, source, err), err);
}

static int compare_entries(const void *one, const void *other)
{
    return strcmp(((const struct manifest_entry *)one)->path,
                  ((const struct manifest_entry *)other)->path);
}

static int pass_listing(const struct buf *message, const struct file_sink *sink, struct error *err)
{
    cleanup_buf struct buf entries = {0};
    struct cursor cursor = cursor_of(message);
    struct manifest_entry entry;
    int found;
    /* One entry past the limit says that there are more. */
    while ((found = manifest_next_entry(&cursor, &entry, err)) > 0 &&
           BUF_COUNT(&entries, struct manifest_entry) <= MESSAGE_MAX_LISTED)
        buf_append(&entries, &entry, sizeof entry);
    if (found)
        return error_set(err, ERROR_LOST, "the guest sent a malformed listing");
    buf_sort(&entries, sizeof entry, compare_entries);

    cleanup_json json_t *listing = listing_new();
    const struct manifest_entry *sorted = BUF_ITEMS(&entries, struct manifest_entry);
    for (size_t i = 0; i < BUF_COUNT(&entries, struct manifest_entry); i++)
        listing_add(listing, sorted[i].path, &sorted[i]);
    return buf_check(&entries, err) < 0 ? -1 : sink->list(sink->context, listing, err);
}

static int read_file(struct native_sandbox *sandbox, const char *path, const struct file_sink *sink,
                     struct error *err)
{
    cleanup_stream struct wire_stream *stream = NULL;
    cleanup_buf struct buf message = {0};
    if (start(sandbox, MESSAGE_READ, json_object(), path, &stream, err) < 0)
        return -1;
    int type = wire_receive(stream, LISTING_MAX_BYTES, &message, soon(), err);
    if (type == MESSAGE_LISTING)
        return pass_listing(&message, sink, err);
    if (type != MESSAGE_FILE || message.length > KIB)
        return type < 0 ? -1 : message_refuse(type, &message, err);

    cleanup_json json_t *header = NULL;
    int64_t left = 0;
    if (json_parse_object(message.data, message.length, &header, err) < 0 ||
        json_field_integer(header, "size", 0, INT64_MAX, &left, err) < 0)
        return error_set(err, ERROR_LOST, "the guest sent a malformed file");
    if (!sink->begin)
        return error_set(err, ERROR_INVALID, "%.300s is not a folder", path);
    if (sink->begin(sink->context, left, (int)(json_get_integer(header, "mode") & 0777), err) < 0)
        return -1;
    for (; left; left -= (int64_t)message.length) {
        type = wire_receive(stream, (size_t)MIN(left, FRAME_MAX_BYTES), &message, soon(), err);
        if (type == MESSAGE_DONE)
            return error_set(err, ERROR_CONFLICT, "%.300s shrank while it was read", path);
        if (type != MESSAGE_DATA || !message.length)
            return type < 0 ? -1 : message_refuse(type, &message, err);
        if (sink->write(sink->context, message.data, message.length, err) < 0)
            return -1;
    }
    return 0;
}

int native_read_file(struct sandbox *handle, const char *path, const struct file_sink *sink,
                     struct error *err)
{
    struct native_sandbox *sandbox = native_sandbox_of(handle);
    return sandbox_checked(sandbox, read_file(sandbox, path, sink, err), err);
}

int native_remove_file(struct sandbox *handle, const char *path, struct error *err)
{
    struct native_sandbox *sandbox = native_sandbox_of(handle);
    cleanup_stream struct wire_stream *stream = NULL;
    int result = start(sandbox, MESSAGE_REMOVE, json_object(), path, &stream, err) < 0
                     ? -1
                     : await_done(stream, err);
    return sandbox_checked(sandbox, result, err);
}
