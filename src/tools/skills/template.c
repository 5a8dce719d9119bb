/* Checking a skill's arguments, and substituting them. */
#include "tools/skills/template.h"

#include <string.h>

#include "base/util.h"

#define RENDERED_MAX_BYTES MIB

bool template_declares(const json_t *declared, const char *name)
{
    for (size_t i = 0; i < json_array_size(declared); i++)
        if (strcmp(json_get_text(json_array_get(declared, i), "name"), name) == 0)
            return true;
    return false;
}

static int check_given(const json_t *declared, const json_t *given, struct error *err)
{
    cleanup_buf struct buf known = {0};
    for (size_t i = 0; i < json_array_size(declared); i++)
        buf_printf(&known, "%s%s", i ? ", " : "",
                   json_get_text(json_array_get(declared, i), "name"));
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)given, name, value) {
        if (strcmp(name, TEMPLATE_FREE_TEXT) != 0 && !template_declares(declared, name))
            return error_set(err, ERROR_INVALID, "there is no argument \"%.100s\"; it takes: %s",
                             name, known.length ? known.data : TEMPLATE_FREE_TEXT);
        if (!json_is_null(value) && !json_c_string(value))
            return error_set(err, ERROR_INVALID, "the argument \"%s\" must be a string with no NUL",
                             name);
    }
    for (size_t i = 0; i < json_array_size(declared); i++) {
        const json_t *argument = json_array_get(declared, i);
        name = json_get_text(argument, "name");
        if (json_is_true(json_object_get(argument, "required")) &&
            !json_is_string(json_object_get(given, name)))
            return error_set(err, ERROR_INVALID, "the argument \"%s\" is missing", name);
    }
    return 0;
}

/* Every name's value. Without the free text, ARGUMENTS is the named ones in a row. */
static json_t *values_of(const json_t *declared, const json_t *given, const json_t *constants)
{
    cleanup_json json_t *values = constants ? json_copy((json_t *)constants) : json_object();
    cleanup_buf struct buf row = {0};
    for (size_t i = 0; i < json_array_size(declared); i++) {
        const char *name = json_get_text(json_array_get(declared, i), "name");
        const char *value = json_get_text(given, name);
        buf_printf(&row, "%s%s", row.length && *value ? " " : "", value);
        if (json_object_set_new(values, name, json_string(value)) < 0)
            return NULL;
    }
    const char *text = json_get_text(given, TEMPLATE_FREE_TEXT);
    json_t *all = json_string(*text ? text : buf_text(&row));
    return json_object_set_new(values, "ARGUMENTS", all) < 0 || row.failed ? NULL : TAKE(values);
}

/* The length of the placeholder that begins at `at`, and its name; or 0. */
static size_t placeholder(const char *at, const json_t *values, struct buf *name)
{
    const char *close = *at == '{' ? "}}" : at[1] == '{' ? "}" : "";
    if (*at == '{' && at[1] != '{')
        return 0;
    const char *start = at + (*close ? 2 + strspn(at + 2, " ") : 1);
    size_t length = strspn(start, TEMPLATE_NAME_CHARACTERS);
    buf_truncate(name, 0);
    buf_append(name, start, length);
    if (!*close && !json_object_get(values, buf_text(name))) {
        length = strcspn(buf_text(name), "-"); /* as in $year-report */
        buf_truncate(name, length);
    }
    const char *end = start + length + (*close ? strspn(start + length, " ") : 0);
    return json_object_get(values, buf_text(name)) && starts_with(end, close)
               ? (size_t)(end - at) + strlen(close)
               : 0;
}

int template_render(const char *text, const json_t *declared, const json_t *given,
                    const json_t *constants, struct buf *out, struct error *err)
{
    if (check_given(declared, given, err) < 0)
        return -1;
    cleanup_json json_t *values = values_of(declared, given, constants);
    cleanup_json json_t *unplaced = given ? json_copy((json_t *)given) : json_object();
    cleanup_buf struct buf name = {0};
    if (!values || !unplaced)
        return error_no_memory(err);

    size_t limit = out->length + RENDERED_MAX_BYTES;
    while (*text && out->length <= limit) {
        size_t length = strchr("${", *text) ? placeholder(text, values, &name) : 0;
        if (length) {
            buf_puts(out, json_get_text(values, name.data));
            if (strcmp(name.data, "ARGUMENTS") != 0)
                json_object_del(unplaced, name.data);
            else if (*json_get_text(given, TEMPLATE_FREE_TEXT))
                json_object_del(unplaced, TEMPLATE_FREE_TEXT);
            else
                json_object_clear(unplaced);
        } else {
            length = 1 + strcspn(text + 1, "${");
            buf_append(out, text, length);
        }
        text += length;
    }
    const char *key;
    json_t *value;
    json_object_foreach (unplaced, key, value)
        if (json_string_length(value))
            buf_printf(out, "\n%s: %s\n", key, json_string_value(value));
    if (out->length > limit)
        return error_set(err, ERROR_TOO_LARGE, "with these arguments it is larger than %zu MiB",
                         RENDERED_MAX_BYTES / MIB);
    return buf_check(&name, err) < 0 ? -1 : buf_check(out, err);
}
