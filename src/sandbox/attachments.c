/* Sending files to a guest, and fetching them from one that is not trusted. */
#include "sandbox/attachments.h"

#include "base/base64.h"
#include "base/clock.h"
#include "base/util.h"
#include "sandbox/path.h"
#include "wire/messages.h"

#define TRANSFER_PATIENCE_MS 60000

static int send_file(struct wire_stream *stream, const json_t *file, int64_t deadline,
                     struct error *err)
{
    json_t *header = json_pack("{s:O, s:O}", "path", json_object_get(file, "path"), "executable",
                               json_object_get(file, "executable"));
    if (message_send_json(stream, MESSAGE_FILE, header, deadline, err) < 0)
        return -1;
    const json_t *data = json_object_get(file, "data");
    size_t length = json_string_length(data);
    for (size_t at = 0; at < length; at += FRAME_MAX_BYTES)
        if (wire_send(stream, MESSAGE_DATA, json_string_value(data) + at,
                      MIN(length - at, FRAME_MAX_BYTES), deadline, err) < 0)
            return -1;
    return 0;
}

int sandbox_put(struct wire_channel *channel, const json_t *files, struct error *err)
{
    if (!json_array_size(files))
        return 0;
    int64_t deadline = clock_now_ms() + TRANSFER_PATIENCE_MS;
    cleanup_stream struct wire_stream *stream = NULL;
    if (message_start(channel, MESSAGE_PUT, json_object(), &stream, deadline, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(files); i++)
        if (send_file(stream, json_array_get(files, i), deadline, err) < 0)
            return -1;

    cleanup_buf struct buf answer = {0};
    if (wire_send(stream, MESSAGE_END, NULL, 0, deadline, err) < 0)
        return -1;
    return message_expect(stream, MESSAGE_DONE, FRAME_MAX_BYTES, &answer, NULL, deadline, err);
}

struct download {
    json_t *files;
    json_t *errors;
    struct buf data; /* of the last of `files` */
    size_t room;
};

static void download_free(struct download *download)
{
    json_decref(download->files);
    json_decref(download->errors);
    buf_free(&download->data);
}

static int finish_file(struct download *download, struct error *err)
{
    size_t count = json_array_size(download->files);
    json_t *data = count ? base64_encode(buf_text(&download->data), download->data.length) : NULL;
    if (count &&
        json_object_set_new(json_array_get(download->files, count - 1), "base64", data) < 0)
        return error_no_memory(err);
    buf_truncate(&download->data, 0);
    return buf_check(&download->data, err);
}

static int start_file(struct download *download, const struct buf *message, struct error *err)
{
    cleanup_json json_t *header = NULL;
    cleanup_buf struct buf clean = {0};
    const char *path = "";
    bool executable = false;
    if (json_parse_object(message->data, message->length, &header, err) < 0 ||
        json_field_string(header, "path", &path, err) < 0 ||
        json_field_bool(header, "executable", &executable, err) < 0 ||
        sandbox_path_clean(path, &clean, err) < 0)
        return error_set(err, ERROR_LOST, "the guest sent a file with no valid name");
    json_t *file = json_pack("{s:s, s:b}", "path", clean.data, "executable", executable);
    return json_array_append_new(download->files, file) < 0 ? error_no_memory(err) : 0;
}

static int on_message(struct download *download, int type, const struct buf *message,
                      struct error *err)
{
    size_t count = json_array_size(download->files);
    if (type == MESSAGE_FILE && count < MESSAGE_MAX_TRANSFERS)
        return finish_file(download, err) < 0 ? -1 : start_file(download, message, err);
    if (type == MESSAGE_DATA && count && message->length <= download->room) {
        download->room -= message->length;
        buf_append(&download->data, message->data, message->length);
        return 0;
    }
    if (type == MESSAGE_NOTICE && message->length <= ERROR_MESSAGE_MAX) {
        if (json_array_size(download->errors) < MESSAGE_MAX_FILES)
            json_array_append_new(download->errors, json_text(message->data, message->length));
        return 0;
    }
    return message_refuse(type, message, err);
}

static int receive_files(struct wire_channel *channel, json_t *request, struct download *download,
                         struct error *err)
{
    int64_t deadline = clock_now_ms() + TRANSFER_PATIENCE_MS;
    cleanup_stream struct wire_stream *stream = NULL;
    if (message_start(channel, MESSAGE_GET, json_incref(request), &stream, deadline, err) < 0)
        return -1;
    cleanup_buf struct buf message = {0};
    while (clock_now_ms() < deadline) {
        int type = wire_receive(stream, FRAME_MAX_BYTES, &message, deadline, err);
        if (type == MESSAGE_DONE)
            return finish_file(download, err);
        if (type < 0 || on_message(download, type, &message, err) < 0)
            return -1;
    }
    return error_set(err, ERROR_TIMEOUT, "the guest took too long");
}

int sandbox_get(struct wire_channel *channel, json_t *patterns, int64_t max_bytes, json_t *reply,
                struct error *err)
{
    __attribute__((cleanup(download_free))) struct download download = {
        .files = json_array(), .errors = json_array(), .room = (size_t)max_bytes};
    cleanup_json json_t *request =
        json_pack("{s:O, s:I}", "patterns", patterns, "max_bytes", (json_int_t)max_bytes);

    /* The code has run, and its output is worth having even if its files are not to be had. */
    if (receive_files(channel, request, &download, err) < 0) {
        json_array_clear(download.files);
        json_array_append_new(download.errors, json_ctext(err->message));
    }
    if (json_object_set(reply, "downloads", download.files) < 0 ||
        json_object_set(reply, "download_errors", download.errors) < 0)
        return error_no_memory(err);
    return 0;
}
