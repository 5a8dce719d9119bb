/* POST /files
 *
 *     the body -> gunzip, if it is compressed -> its parts, if it is a form -> a stream for each
 * file
 */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/util.h"
#include "server/e2b/files/files.h"
#include "server/e2b/files/gzip.h"
#include "server/e2b/files/multipart.h"

#define METADATA_HEADER "X-Metadata-"

struct upload {
    const struct transfer *transfer;
    json_t *metadata;
    size_t metadata_bytes;
    bool is_form;
    struct multipart form;
    int64_t bytes;              /* of the body, expanded */
    struct wire_stream *stream; /* of the file in progress */
    json_t *files;              /* the reply */
};

static void upload_free(struct upload *upload)
{
    wire_stream_close(&upload->stream);
    multipart_free(&upload->form);
    json_decref(upload->metadata);
    json_decref(upload->files);
}

static bool is_printable(const char *text)
{
    while (*text >= ' ' && *text <= '~')
        text++;
    return !*text;
}

static int read_metadata(void *context, const char *name, const char *value, struct error *err)
{
    struct upload *upload = context;
    if (strncasecmp(name, METADATA_HEADER, strlen(METADATA_HEADER)) != 0)
        return 0;
    cleanup_free char *key = strdup(name + strlen(METADATA_HEADER));
    if (!key)
        return error_no_memory(err);
    for (char *at = key; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    if (json_object_get(upload->metadata, key))
        return 0;

    const size_t key_max = METADATA_NAME_MAX_BYTES - strlen(METADATA_PREFIX);
    if (!*key || strlen(key) > key_max)
        return error_set(err, ERROR_INVALID, "a metadata key has 1 to %zu bytes", key_max);
    if (!is_printable(key) || !is_printable(value))
        return error_set(err, ERROR_INVALID, "the metadata %s must be printable ASCII", key);
    upload->metadata_bytes += strlen(METADATA_PREFIX) + strlen(key) + strlen(value);
    if (upload->metadata_bytes > METADATA_MAX_BYTES)
        return error_set(err, ERROR_INVALID, "a file's metadata have at most %d bytes in all",
                         METADATA_MAX_BYTES);
    return json_object_set_new(upload->metadata, key, json_string(value)) < 0 ? error_no_memory(err)
                                                                              : 0;
}

static int begin_file(struct upload *upload, const char *given, struct error *err)
{
    const struct transfer *transfer = upload->transfer;
    cleanup_json json_t *path = NULL;
    if (!*given)
        return error_set(err, ERROR_INVALID, "name the file, with the query's path%s",
                         upload->is_form ? " or the part's filename" : "");
    if (json_array_size(upload->files) == MESSAGE_MAX_TRANSFERS)
        return error_set(err, ERROR_INVALID, "an upload has at most %d files",
                         MESSAGE_MAX_TRANSFERS);
    if (files_resolve(given, transfer->root, &path, err) < 0)
        return -1;

    json_t *metadata = json_object_size(upload->metadata) ? upload->metadata : NULL;
    json_t *file =
        json_pack("{s:s, s:O, s:s, s:O*}", "name", strrchr(json_string_value(path), '/') + 1,
                  "path", path, "type", "file", "metadata", metadata);
    if (json_array_append_new(upload->files, file) < 0)
        return error_no_memory(err);
    json_t *request = json_pack("{s:s, s:b, s:O, s:O*}", "action", "upload", "root", transfer->root,
                                "path", path, "metadata", metadata);
    if (message_start(transfer->channel, MESSAGE_FILESYSTEM, request, &upload->stream,
                      files_deadline(), err) < 0)
        return -1;
    wire_stream_pace(upload->stream, FILES_PATIENCE_MS);
    return 0;
}

static int write_file(void *context, const char *data, size_t size, struct error *err)
{
    struct wire_stream *stream = ((struct upload *)context)->stream;
    if (!stream)
        return 0;
    /* The guest speaks before the end only to give up. */
    if (clock_poll(&(struct pollfd){wire_stream_fd(stream), POLLIN, 0}, 1, 0) > 0) {
        cleanup_buf struct buf message = {0};
        int type = wire_receive(stream, FRAME_MAX_BYTES, &message, files_deadline(), err);
        return type < 0 ? -1 : message_refuse(type, &message, err);
    }
    for (size_t sent = 0; sent < size; sent += FRAME_MAX_BYTES)
        if (wire_send(stream, MESSAGE_DATA, data + sent, MIN(size - sent, FRAME_MAX_BYTES),
                      files_deadline(), err) < 0)
            return -1;
    return 0;
}

static int end_file(void *context, struct error *err)
{
    cleanup_stream struct wire_stream *stream = TAKE(((struct upload *)context)->stream);
    cleanup_buf struct buf done = {0};
    if (!stream)
        return 0;
    if (wire_send(stream, MESSAGE_END, NULL, 0, files_deadline(), err) < 0)
        return -1;
    return message_expect(stream, MESSAGE_DONE, KIB, &done, NULL, files_deadline(), err);
}

/* A form's other fields get no stream, and are passed over. */
static int begin_part(void *context, const char *name, const char *filename, struct error *err)
{
    struct upload *upload = context;
    const char *path = upload->transfer->path;
    if (strcmp(name, "file") != 0)
        return 0;
    if (*path && json_array_size(upload->files))
        return error_set(err, ERROR_INVALID,
                         "several files cannot share one path; only the first was written. Leave "
                         "out the query's path, and give each part a filename");
    return begin_file(upload, *path ? path : filename, err);
}

/* The disk would stop a single file. This stops a body that expands without end into files that
 * replace each other, or into no file at all. */
static int take_expanded(void *context, const char *data, size_t size, struct error *err)
{
    struct upload *upload = context;
    int64_t limit = upload->transfer->settings->worker_disk_bytes;
    upload->bytes += (int64_t)size;
    if (upload->bytes > limit)
        return error_set(err, ERROR_TOO_LARGE,
                         "the upload is larger than the sandbox's disk of %g MiB "
                         "(SANDBOX_WORKER_DISK_BYTES)",
                         in_mib(limit));
    return upload->is_form ? multipart_feed(&upload->form, data, size, err)
                           : write_file(upload, data, size, err);
}

static int read_body(struct upload *upload, bool compressed, struct error *err)
{
    cleanup_gunzip struct gunzip *gunzip = compressed ? gunzip_new(take_expanded, upload) : NULL;
    if (compressed && !gunzip)
        return error_no_memory(err);
    for (;;) {
        char piece[FRAME_MAX_BYTES];
        ssize_t got = http_read(upload->transfer->call, piece, sizeof piece, err);
        if (got <= 0)
            return got < 0 ? -1 : gunzip ? gunzip_finish(gunzip, err) : 0;
        if ((gunzip ? gunzip_feed(gunzip, piece, (unsigned)got, err)
                    : take_expanded(upload, piece, (size_t)got, err)) < 0)
            return -1;
    }
}

static bool is_type(const char *header, const char *type)
{
    return strcspn(header, "; \t") == strlen(type) && strncasecmp(header, type, strlen(type)) == 0;
}

static int receive(struct upload *upload, struct error *err)
{
    const char *type = http_header(upload->transfer->call, "Content-Type");
    const char *encoding = http_header(upload->transfer->call, "Content-Encoding");
    bool compressed = encoding && strcasecmp(encoding, "gzip") == 0;
    if (encoding && !compressed && strcasecmp(encoding, "identity") != 0)
        return error_set(err, ERROR_INVALID, "Content-Encoding may be gzip or identity");

    if (!type || is_type(type, "application/octet-stream")) {
        if (begin_file(upload, upload->transfer->path, err) < 0 ||
            read_body(upload, compressed, err) < 0)
            return -1;
        return end_file(upload, err);
    }
    if (!is_type(type, "multipart/form-data"))
        return error_set(err, ERROR_INVALID,
                         "Content-Type must be multipart/form-data or application/octet-stream");
    upload->is_form = true;
    const struct multipart_sink sink = {begin_part, write_file, end_file, upload};
    if (multipart_start(&upload->form, type, &sink, err) < 0 ||
        read_body(upload, compressed, err) < 0 || multipart_finish(&upload->form, err) < 0)
        return -1;
    if (!json_array_size(upload->files))
        return error_set(err, ERROR_INVALID, "the form has no part named 'file'");
    return 0;
}

int files_upload(const struct transfer *transfer, struct error *err)
{
    __attribute__((cleanup(upload_free))) struct upload upload = {
        .transfer = transfer, .metadata = json_object(), .files = json_array()};
    if (http_each_header(transfer->call, read_metadata, &upload, err) < 0 ||
        receive(&upload, err) < 0 || http_reply_json(transfer->call, 200, upload.files, err) < 0)
        return -1;
    http_reply_header(transfer->call, FILES_ANY_ORIGIN);
    return 0;
}
