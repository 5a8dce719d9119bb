/* Reading server-sent events. */
#include "http/sse.h"

#include <string.h>

#include "base/utf8.h"
#include "base/util.h"

void sse_reader_free(struct sse_reader *reader)
{
    buf_free(&reader->last_id);
    buf_free(&reader->line);
    buf_free(&reader->type);
    buf_free(&reader->data);
    buf_free(&reader->id);
}

static void replace(struct buf *field, const char *value, size_t length)
{
    buf_truncate(field, 0);
    buf_append(field, value, length);
}

static void forget_event(struct sse_reader *reader)
{
    buf_truncate(&reader->type, 0);
    buf_truncate(&reader->data, 0);
    buf_truncate(&reader->id, 0);
    reader->has_data = false;
}

void sse_restart(struct sse_reader *reader)
{
    forget_event(reader);
    buf_truncate(&reader->line, 0);
    reader->after_cr = reader->started = false;
}

static bool is_named(const char *line, size_t name_length, const char *name)
{
    return name_length == strlen(name) && memcmp(line, name, name_length) == 0;
}

/* A NUL follows the line. */
static void read_field(struct sse_reader *reader, const char *line, size_t length)
{
    size_t name = strcspn(line, ":");
    if (name < length && line[name] != ':')
        return;
    const char *value = line + MIN(name + 1, length);
    value += *value == ' ';
    size_t size = length - (size_t)(value - line);

    if (is_named(line, name, "data")) {
        buf_append(&reader->data, "\n", reader->has_data);
        buf_append(&reader->data, value, size);
        reader->has_data = true;
    } else if (is_named(line, name, "event")) {
        replace(&reader->type, value, size);
    } else if (is_named(line, name, "id") && strlen(value) == size) {
        replace(&reader->id, value, size + 1); /* The NUL tells an empty id from none. */
    } else if (is_named(line, name, "retry") && size && strspn(value, "0123456789") == size) {
        reader->retry_ms = strtoll(value, NULL, 10);
    }
}

static int end_event(struct sse_reader *reader, sse_handler *handle, void *context,
                     struct error *err)
{
    if (reader->id.length)
        replace(&reader->last_id, reader->id.data, reader->id.length - 1);
    if (reader->type.failed || reader->data.failed || reader->id.failed || reader->last_id.failed)
        return error_no_memory(err);
    const char *type = reader->type.length ? reader->type.data : "message";
    int result = reader->has_data ? handle(context, type, &reader->data, err) : 0;
    forget_event(reader);
    return result;
}

static int end_line(struct sse_reader *reader, sse_handler *handle, void *context,
                    struct error *err)
{
    const char *line = buf_text(&reader->line);
    size_t bom = reader->started ? 0 : utf8_bom_length(line, reader->line.length);
    size_t length = reader->line.length - bom;
    reader->started = true;
    if (length)
        read_field(reader, line + bom, length);
    buf_truncate(&reader->line, 0);
    return length ? 0 : end_event(reader, handle, context, err);
}

static const char *find(const char *from, const char *end, char byte)
{
    const char *found = memchr(from, byte, (size_t)(end - from));
    return found ? found : end;
}

int sse_feed(struct sse_reader *reader, const char *bytes, size_t length, sse_handler *handle,
             void *context, struct error *err)
{
    const char *end = bytes + length;
    const char *feed = NULL; /* kept, or lines that end in CR alone would each search to the end */
    while (bytes < end) {
        bytes += reader->after_cr && *bytes == '\n';
        if (!feed || feed < bytes)
            feed = find(bytes, end, '\n');
        const char *stop = find(bytes, feed, '\r');
        size_t piece = (size_t)(stop - bytes);
        if (reader->data.length + reader->line.length + piece > reader->limit)
            return error_set(err, ERROR_TOO_LARGE, "an event is larger than %zu bytes",
                             reader->limit);
        buf_append(&reader->line, bytes, piece);
        reader->after_cr = stop < end && *stop == '\r';
        if (buf_check(&reader->line, err) < 0)
            return -1;
        if (stop == end)
            break;
        if (end_line(reader, handle, context, err) < 0)
            return -1;
        bytes = stop + 1;
    }
    return 0;
}
