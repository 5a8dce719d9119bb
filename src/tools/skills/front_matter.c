/* Splitting off front matter, and reading its YAML within bounds. */
#include "tools/skills/front_matter.h"

#include <string.h>
#include <yaml.h>

#include "base/utf8.h"
#include "base/util.h"

#define MAX_BYTES (32 * KIB)
#define MAX_DEPTH 16
#define MAX_ALIASES 64
#define NO_BREAK_SPACE "\xc2\xa0"

struct reader {
    const char *text;
    size_t length;
    yaml_parser_t parser;
    yaml_event_t event;
    json_t *anchors;
    int aliases;
};

static void reader_free(struct reader *reader)
{
    yaml_event_delete(&reader->event);
    yaml_parser_delete(&reader->parser);
    json_decref(reader->anchors);
}

static int refuse(const struct reader *reader, const char *why, struct error *err)
{
    return error_set(err, ERROR_INVALID, "line %zu: %s", reader->event.start_mark.line + 1, why);
}

static int advance(struct reader *reader, struct error *err)
{
    yaml_event_delete(&reader->event);
    if (yaml_parser_parse(&reader->parser, &reader->event))
        return 0;
    const char *problem = reader->parser.problem;
    if (!problem)
        return error_no_memory(err);
    size_t line = reader->parser.problem_mark.line;
    if (reader->parser.error == YAML_READER_ERROR) /* which has only an offset */
        for (size_t i = 0; i < reader->parser.problem_offset; i++)
            line += reader->text[i] == '\n';
    const char *hint = "";
    if (memmem(reader->text, reader->length, ":" NO_BREAK_SPACE, strlen(":" NO_BREAK_SPACE)))
        hint = "; a no-break space follows a colon, where a plain one must";
    else if (strstr(problem, "mapping values"))
        hint = "; put quotes around text with \": \"";
    return error_set(err, ERROR_INVALID, "line %zu: invalid YAML: %s%s", line + 1, problem, hint);
}

static int read_value(struct reader *reader, int depth, json_t **out, struct error *err);

static int read_scalar(const struct reader *reader, json_t **out, struct error *err)
{
    const char *text = (const char *)reader->event.data.scalar.value;
    if (strlen(text) != reader->event.data.scalar.length)
        return refuse(reader, "a value holds a NUL", err);
    bool is_null = reader->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                   (!*text || strcmp(text, "~") == 0 || strcmp(text, "null") == 0);
    *out = is_null ? json_null() : json_string(text);
    return *out ? 0 : error_no_memory(err);
}

static int read_alias(struct reader *reader, json_t **out, struct error *err)
{
    if (++reader->aliases > MAX_ALIASES)
        return error_set(err, ERROR_TOO_LARGE, "the YAML has more than %d aliases", MAX_ALIASES);
    *out = json_incref(json_object_get(reader->anchors, (char *)reader->event.data.alias.anchor));
    return *out ? 0
                : refuse(reader, "an alias names no anchor; quote text that begins with *", err);
}

/* NOLINTBEGIN(misc-no-recursion): MAX_DEPTH bounds it. */
static int read_sequence(struct reader *reader, int depth, json_t *items, struct error *err)
{
    while (advance(reader, err) == 0) {
        cleanup_json json_t *item = NULL;
        if (reader->event.type == YAML_SEQUENCE_END_EVENT)
            return 0;
        if (read_value(reader, depth, &item, err) < 0)
            return -1;
        if (json_array_append(items, item) < 0)
            return error_no_memory(err);
    }
    return -1;
}

static int read_mapping(struct reader *reader, int depth, json_t *fields, struct error *err)
{
    while (advance(reader, err) == 0) {
        cleanup_json json_t *key = NULL;
        cleanup_json json_t *value = NULL;
        if (reader->event.type == YAML_MAPPING_END_EVENT)
            return 0;
        if (read_value(reader, depth, &key, err) < 0)
            return -1;
        if (!json_is_string(key))
            return refuse(reader, "a key must be text", err);
        if (json_object_get(fields, json_string_value(key)))
            return refuse(reader, "this key was given before", err);
        if (advance(reader, err) < 0 || read_value(reader, depth, &value, err) < 0)
            return -1;
        if (json_object_set(fields, json_string_value(key), value) < 0)
            return error_no_memory(err);
    }
    return -1;
}

/* Reads what begins at the current event. The caller owns *out whatever the result. */
static int read_value(struct reader *reader, int depth, json_t **out, struct error *err)
{
    const yaml_event_t *event = &reader->event;
    if (depth > MAX_DEPTH)
        return error_set(err, ERROR_TOO_LARGE, "the YAML is more than %d levels deep", MAX_DEPTH);
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(reader, out, err);

    bool is_scalar = event->type == YAML_SCALAR_EVENT;
    bool is_sequence = event->type == YAML_SEQUENCE_START_EVENT;
    cleanup_json json_t *anchor =
        json_string((const char *)(is_scalar     ? event->data.scalar.anchor
                                   : is_sequence ? event->data.sequence_start.anchor
                                                 : event->data.mapping_start.anchor));
    if (!is_scalar && !(*out = is_sequence ? json_array() : json_object()))
        return error_no_memory(err);
    if ((is_scalar     ? read_scalar(reader, out, err)
         : is_sequence ? read_sequence(reader, depth + 1, *out, err)
                       : read_mapping(reader, depth + 1, *out, err)) < 0)
        return -1;
    /* Only now, so that nothing can contain itself. */
    return anchor && json_object_set(reader->anchors, json_string_value(anchor), *out) < 0
               ? error_no_memory(err)
               : 0;
}
/* NOLINTEND(misc-no-recursion) */

/* The text includes the opening "---", so that lines are numbered as in the file. */
static int read_yaml(const char *text, size_t length, json_t **fields, struct error *err)
{
    if (length > MAX_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "the front matter is larger than %zu KiB",
                         MAX_BYTES / KIB);
    __attribute__((cleanup(reader_free))) struct reader reader = {
        .text = text, .length = length, .anchors = json_object()};
    if (!yaml_parser_initialize(&reader.parser))
        return error_no_memory(err);
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text, length);
    do {
        if (advance(&reader, err) < 0)
            return -1;
    } while (reader.event.type == YAML_STREAM_START_EVENT ||
             reader.event.type == YAML_DOCUMENT_START_EVENT);
    if (reader.event.type != YAML_MAPPING_START_EVENT)
        return refuse(&reader, "the front matter must have lines such as \"name: my-skill\"", err);
    cleanup_json json_t *value = NULL;
    if (read_value(&reader, 0, &value, err) < 0 || advance(&reader, err) < 0 ||
        advance(&reader, err) < 0)
        return -1;
    *fields = TAKE(value);
    return 0;
}

/* The start of the next line if this one is "---", and otherwise NULL. */
static const char *after_fence(const char *line)
{
    if (!starts_with(line, "---"))
        return NULL;
    line += 3 + strspn(line + 3, " \t");
    return *line == '\n' ? line + 1 : *line ? NULL : line;
}

int front_matter_read(const char *data, size_t size, json_t **fields, struct buf *body,
                      struct error *err)
{
    size_t valid = MIN(utf8_valid_prefix(data, size), strnlen(data, size));
    size_t line_number = 1;
    cleanup_buf struct buf text = {0};
    for (size_t i = utf8_bom_length(data, size); i < valid; i++) {
        if (data[i] == '\r' && i + 1 < valid && data[i + 1] == '\n')
            continue;
        buf_append(&text, data[i] == '\r' ? "\n" : data + i, 1);
        line_number += data[i] == '\r' || data[i] == '\n';
    }
    if (valid < size)
        return error_set(err, ERROR_INVALID, "line %zu %s; save the file as UTF-8 text",
                         line_number, data[valid] ? "is not UTF-8" : "has a NUL");
    if (buf_check(&text, err) < 0)
        return -1;

    const char *start = buf_text(&text);
    const char *line = after_fence(start + strspn(start, "\n"));
    if (!line)
        return error_set(err, ERROR_INVALID,
                         "it must begin with a line of \"---\", and then a name and a description");
    const char *rest;
    while (!(rest = after_fence(line))) {
        if (!(line = strchr(line, '\n')))
            return error_set(err, ERROR_INVALID, "no line of \"---\" ends the front matter");
        line++;
    }
    buf_puts(body, rest + strspn(rest, "\n"));
    return buf_check(body, err) < 0 ? -1 : read_yaml(start, (size_t)(line - start), fields, err);
}
