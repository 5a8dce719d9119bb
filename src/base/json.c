/* Reading and making JSON. */
#include "base/json.h"

#include <inttypes.h>
#include <string.h>

#include "base/utf8.h"

int json_parse_object(const void *data, size_t length, json_t **out, struct error *err)
{
    if (!length)
        return error_set(err, ERROR_INVALID, "expected a JSON object, but got nothing");

    size_t bom = utf8_bom_length(data, length);
    json_error_t cause;
    cleanup_json json_t *value = json_loadb((const char *)data + bom, length - bom,
                                            JSON_ALLOW_NUL | JSON_DECODE_ANY, &cause);
    if (!value)
        return error_set(err, ERROR_INVALID, "invalid JSON at line %d, column %d: %s", cause.line,
                         cause.column, cause.text);
    if (!json_is_object(value))
        return error_set(err, ERROR_INVALID, "expected a JSON object, in braces");
    *out = json_incref(value);
    return 0;
}

/* Where the string that begins at `at` ends, or `length`. */
static size_t skip_string(const char *data, size_t length, size_t at)
{
    for (at++; at < length && data[at] != '"'; at++)
        at += data[at] == '\\';
    return at;
}

static bool has_too_many_values(const char *data, size_t length)
{
    size_t values = 0;
    bool expected = true; /* A value, or a member, may begin here. */
    for (size_t at = 0; at < length && values <= JSON_REQUEST_MAX_VALUES; at++) {
        char mark = data[at];
        if ((unsigned char)mark <= ' ')
            continue;
        values += expected && mark != ']' && mark != '}';
        expected = mark == '[' || mark == '{' || mark == ',';
        if (mark == '"')
            at = skip_string(data, length, at);
    }
    return values > JSON_REQUEST_MAX_VALUES;
}

int json_parse_request(const void *data, size_t length, json_t **out, struct error *err)
{
    if (length > JSON_REQUEST_MAX_VALUES && has_too_many_values(data, length))
        return error_set(err, ERROR_TOO_LARGE,
                         "the JSON has more than %d values; send data as a file",
                         JSON_REQUEST_MAX_VALUES);
    return json_parse_object(data, length, out, err);
}

size_t json_weight(const char *data, size_t length)
{
    /* About what jansson allocates for the value that each begins. */
    static const unsigned char costs[256] = {['{'] = 224, ['['] = 112, ['"'] = 72, [','] = 40};
    size_t memory = 0;
    for (size_t at = 0; at < length; at++) {
        memory += costs[(unsigned char)data[at]];
        if (data[at] == '"')
            at = skip_string(data, length, at);
    }
    return length > memory / 16 ? length : memory / 16;
}

json_t *json_text(const char *data, size_t length)
{
    if (utf8_valid_prefix(data, length) == length)
        return json_stringn_nocheck(length ? data : "", length);
    cleanup_buf struct buf text = {0};
    utf8_repair(&text, data, length);
    return text.failed ? NULL : json_stringn_nocheck(text.data, text.length);
}

json_t *json_ctext(const char *text)
{
    return json_text(text, strlen(text));
}

const char *json_c_string(const json_t *value)
{
    const char *text = json_string_value(value);
    return text && strlen(text) == json_string_length(value) ? text : NULL;
}

int64_t json_get_integer(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

const char *json_get_text(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

void json_push_text(json_t *array, const char *fmt, ...)
{
    char text[2 * ERROR_MESSAGE_MAX];
    va_list args;
    va_start(args, fmt);
    vsnprintf(text, sizeof text, fmt, args);
    va_end(args);
    json_array_append_new(array, json_ctext(text));
}

static json_t *present(const json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

int json_field(const json_t *object, const char *name, json_type type, json_t **out,
               struct error *err)
{
    json_t *value = present(object, name);
    if (!value)
        return 0;
    if (json_typeof(value) != type)
        return error_set(err, ERROR_INVALID, "\"%s\" must be %s", name,
                         type == JSON_OBJECT  ? "an object"
                         : type == JSON_ARRAY ? "an array"
                                              : "a string");
    *out = value;
    return 1;
}

int json_field_string(const json_t *object, const char *name, const char **out, struct error *err)
{
    json_t *value = NULL;
    int found = json_field(object, name, JSON_STRING, &value, err);
    if (found <= 0)
        return found;
    const char *text = json_c_string(value);
    if (!text)
        return error_set(err, ERROR_INVALID, "\"%s\" must not contain a NUL character", name);
    *out = text;
    return 1;
}

int json_field_bool(const json_t *object, const char *name, bool *out, struct error *err)
{
    json_t *value = present(object, name);
    if (!value)
        return 0;
    if (!json_is_boolean(value))
        return error_set(err, ERROR_INVALID, "\"%s\" must be true or false", name);
    *out = json_is_true(value);
    return 1;
}

int json_field_integer(const json_t *object, const char *name, int64_t min, int64_t max,
                       int64_t *out, struct error *err)
{
    json_t *value = present(object, name);
    if (!value)
        return 0;
    if (!json_is_integer(value) || json_integer_value(value) < min ||
        json_integer_value(value) > max)
        return error_set(err, ERROR_INVALID,
                         "\"%s\" must be a whole number from %" PRId64 " to %" PRId64, name, min,
                         max);
    *out = json_integer_value(value);
    return 1;
}

int json_field_number(const json_t *object, const char *name, double min, double max, double *out,
                      struct error *err)
{
    json_t *value = present(object, name);
    if (!value)
        return 0;
    if (!json_is_number(value) || json_number_value(value) < min || json_number_value(value) > max)
        return error_set(err, ERROR_INVALID, "\"%s\" must be a number from %g to %g", name, min,
                         max);
    *out = json_number_value(value);
    return 1;
}

int json_only_fields(const json_t *object, const char *const known[], struct error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)object, name, value) {
        size_t i = 0;
        while (known[i] && strcmp(known[i], name) != 0)
            i++;
        if (known[i])
            continue;
        cleanup_buf struct buf list = {0};
        for (i = 0; known[i]; i++)
            buf_printf(&list, "%s%s", i ? ", " : "", known[i]);
        return error_set(err, ERROR_INVALID, "unknown field \"%.64s\"; the fields are %s", name,
                         buf_text(&list));
    }
    return 0;
}
