/* Writing a cell's events. */
#include "server/e2b/interpreter/lines.h"

#include <string.h>

#include "base/clock.h"
#include "base/util.h"

#define KEEPALIVE_MS 5000
/* `print` writes its newline apart, and callers take each message for a line. So a line without an
 * end waits this long for the rest of it. */
#define LINE_PATIENCE_MS 200
/* Well above the largest value that a kernel sends. */
#define VALUE_MAX_WEIGHT (8 * MIB)

enum {
    STDOUT,
    STDERR
};
static const char *const stream_names[] = {"stdout", "stderr"};

void lines_free(struct lines *lines)
{
    buf_free(&lines->unfinished[STDOUT].text);
    buf_free(&lines->unfinished[STDERR].text);
}

static void begin(struct lines *lines)
{
    /* Without the last, nginx would hold the lines back until the end. */
    static const char *const headers[] = {"Content-Type",
                                          "application/x-ndjson",
                                          "Cache-Control",
                                          "no-store",
                                          "X-Accel-Buffering",
                                          "no",
                                          NULL};
    if (lines->begun)
        return;
    lines->begun = true;
    lines->written_ms = clock_now_ms();
    lines->failed = http_body_begin(lines->call, 200, -1, headers, &lines->failure) < 0;
}

/* Takes `line`. Only ASCII, because older SDKs corrupt a character that two reads split. */
static void write_line(struct lines *lines, json_t *line)
{
    cleanup_json json_t *owned = line;
    begin(lines);
    lines->written_ms = clock_now_ms();
    if (lines->failed)
        return;
    cleanup_free char *text = json_dumps(owned, JSON_COMPACT | JSON_ENSURE_ASCII);
    if (!text) {
        lines->failed = error_no_memory(&lines->failure) < 0;
        return;
    }
    size_t length = strlen(text);
    text[length] = '\n';
    lines->failed = http_write(lines->call, text, length + 1, &lines->failure) < 0;
}

static void send_text(struct lines *lines, int which, size_t length)
{
    struct buf *text = &lines->unfinished[which].text;
    if (!length && !text->failed)
        return;
    json_int_t nanoseconds = clock_wall_ms() * 1000000;
    write_line(lines, text->failed
                          ? NULL
                          : json_pack("{s:s, s:s%, s:I}", "type", stream_names[which], "text",
                                      text->data, length, "timestamp", nanoseconds));
    buf_consume(text, length);
}

static void flush(struct lines *lines)
{
    for (int which = STDOUT; which <= STDERR; which++)
        send_text(lines, which, lines->unfinished[which].text.length);
}

static void add_text(struct lines *lines, int which, const char *data, size_t length)
{
    struct unfinished_line *line = &lines->unfinished[which];
    const char *newline = memrchr(data, '\n', length);
    size_t whole = newline ? line->text.length + (size_t)(newline + 1 - data) : 0;
    if (newline || !line->text.length)
        line->since_ms = clock_now_ms();
    buf_append(&line->text, data, length);
    send_text(lines, which, whole);
}

static void add_notice(struct lines *lines, const char *text)
{
    flush(lines);
    buf_printf(&lines->unfinished[STDERR].text, "[berth] %s\n", text);
    flush(lines);
}

/* The SDKs' users expect a string's value without its quotes. */
static void unquote(json_t *result)
{
    const json_t *field = json_object_get(result, "text");
    const char *text = json_string_value(field);
    size_t length = json_string_length(field);
    if (length >= 2 && (*text == '\'' || *text == '"') && text[length - 1] == *text)
        json_object_set_new(result, "text", json_stringn_nocheck(text + 1, length - 2));
}

/* From JSON text to the value. One that cannot be read is left out, and the other formats stay. */
static void unpack(json_t *result, const char *name)
{
    const json_t *field = json_object_get(result, name);
    const char *text = json_string_value(field);
    size_t length = json_string_length(field);
    if (text && json_weight(text, length) > MAX(length, VALUE_MAX_WEIGHT))
        text = NULL;
    size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL;
    json_t *value = text ? json_loadb(text, length, flags, NULL) : NULL;
    if (text && !value) /* Python's integers have no limit. */
        value = json_loadb(text, length, flags | JSON_DECODE_INT_AS_REAL, NULL);
    if (json_object_set_new(result, name, value) < 0)
        json_object_del(result, name);
}

static void add_result(struct lines *lines, json_t *result)
{
    static const char *const structured[] = {"json", "data", "chart", "extra"};
    unquote(result);
    for (size_t i = 0; i < ARRAY_SIZE(structured); i++)
        unpack(result, structured[i]);
    flush(lines);
    write_line(lines, json_incref(result));
}

void lines_on_event(void *context, json_t *event)
{
    struct lines *lines = context;
    cleanup_json json_t *owned = event;
    const char *type = json_get_text(owned, "type");
    const json_t *text = json_object_get(owned, "text");
    for (int which = STDOUT; which <= STDERR; which++)
        if (strcmp(type, stream_names[which]) == 0)
            add_text(lines, which, json_string_value(text), json_string_length(text));

    if (strcmp(type, "accepted") == 0)
        begin(lines);
    else if (strcmp(type, "started") == 0)
        write_line(lines, json_pack("{s:s, s:O}", "type", "number_of_executions", "execution_count",
                                    json_object_get(owned, "execution_count")));
    else if (strcmp(type, "notice") == 0)
        add_notice(lines, json_string_value(text));
    else if (strcmp(type, "result") == 0)
        add_result(lines, owned);
}

int64_t lines_on_wait(void *context)
{
    struct lines *lines = context;
    int64_t now = clock_now_ms();
    int64_t next = NO_DEADLINE;
    for (int which = STDOUT; which <= STDERR; which++) {
        const struct unfinished_line *line = &lines->unfinished[which];
        if (now >= line->since_ms + LINE_PATIENCE_MS)
            send_text(lines, which, line->text.length);
        else if (line->text.length)
            next = MIN(next, line->since_ms + LINE_PATIENCE_MS);
    }
    if (!lines->begun)
        return next;
    if (now >= lines->written_ms + KEEPALIVE_MS)
        write_line(lines, json_pack("{s:s}", "type", "keepalive"));
    return MIN(next, lines->written_ms + KEEPALIVE_MS);
}

/* Each lost variable has had its own notice, unless they are too many for that. */
static void name_the_lost(struct lines *lines, const json_t *reply)
{
    const json_t *lost = json_object_get(reply, "lost");
    if (json_array_size(lost) <= json_array_size(json_object_get(reply, "notices")))
        return;
    cleanup_buf struct buf text = {0};
    for (size_t i = 0; i < json_array_size(lost); i++)
        buf_printf(&text, "%s%s",
                   i ? ", " : "Not kept: ", json_string_value(json_array_get(lost, i)));
    add_notice(lines, buf_text(&text));
}

int lines_finish(struct lines *lines, const json_t *reply, struct error *err)
{
    json_t *error = json_object_get(reply, "error");
    flush(lines);
    name_the_lost(lines, reply);
    if (json_is_object(error))
        write_line(lines, json_pack("{s:s, s:O, s:O, s:O}", "type", "error", "name",
                                    json_object_get(error, "name"), "value",
                                    json_object_get(error, "value"), "traceback",
                                    json_object_get(error, "traceback")));
    write_line(lines, json_pack("{s:s}", "type", "end_of_execution"));
    if (lines->failed)
        *err = lines->failure;
    return lines->failed ? -1 : 0;
}
