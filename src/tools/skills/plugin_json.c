/* Validating plugin.json. */
#include "tools/skills/plugin_json.h"

#include <ctype.h>
#include <string.h>

#include "base/util.h"

#define SCHEMA "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json"
#define FILE_MAX_BYTES (64 * KIB)
#define NAME_MAX_BYTES 64

int plugin_check_name(const char *name, struct error *err)
{
    size_t length = strlen(name);
    if (!length || length > NAME_MAX_BYTES ||
        name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-.")] || strchr("-.", *name) ||
        strchr("-.", name[length - 1]) || strstr(name, "--") || strstr(name, ".."))
        return error_set(err, ERROR_INVALID,
                         "the plugin's name \"%.100s\" must be 1 to %d of a-z and 0-9, with single "
                         "hyphens or periods between them",
                         name, NAME_MAX_BYTES);
    return 0;
}

json_t *plugin_name_from(const char *text)
{
    char name[NAME_MAX_BYTES];
    size_t length = 0;
    for (; *text && length < sizeof name; text++) {
        if (isascii(*text) && isalnum(*text))
            name[length++] = (char)tolower(*text);
        else if (length && isalnum(name[length - 1]))
            name[length++] = *text == '.' ? '.' : '-';
    }
    return json_stringn(name, length && !isalnum(name[length - 1]) ? length - 1 : length);
}

static bool is_among(const char *name, const char *const names[])
{
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names != NULL;
}

static bool is_author(json_t *value)
{
    const char *name;
    json_t *field;
    json_object_foreach (value, name, field)
        if (!is_among(name, (const char *const[]){"name", "email", "url", NULL}) ||
            !json_is_string(field))
            return false;
    return json_is_object(value);
}

static bool is_strings(const json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!json_is_string(json_array_get(value, i)))
            return false;
    return json_is_array(value);
}

static int check_field(const char *name, json_t *value, json_t *notices, struct error *err)
{
    static const char *const texts[] = {"$schema",  "name",       "version", "description",
                                        "homepage", "repository", "license", NULL};
    const char *wanted = NULL;
    if (is_among(name, texts))
        wanted = json_c_string(value) ? NULL : "a string";
    else if (strcmp(name, "author") == 0)
        wanted = is_author(value) ? NULL : "an object with only the strings name, email and url";
    else if (strcmp(name, "keywords") == 0)
        wanted = is_strings(value) ? NULL : "an array of strings";
    else if (strcmp(name, "extensions") != 0)
        json_push_text(notices, "plugin.json: the unknown field \"%s\" is ignored", name);
    else if (!json_is_object(value))
        json_push_text(notices, "plugin.json: \"extensions\" is not an object, and is ignored");
    return wanted ? error_set(err, ERROR_INVALID, "\"%s\" must be %s", name, wanted) : 0;
}

int plugin_json_read(const json_t *data, json_t *summary, struct error *err)
{
    if (json_string_length(data) > FILE_MAX_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "it is larger than %zu KiB", FILE_MAX_BYTES / KIB);
    cleanup_json json_t *manifest = NULL;
    if (json_parse_object(json_string_value(data), json_string_length(data), &manifest, err) < 0)
        return -1;
    const char *schema = json_get_text(manifest, "$schema");
    if (strcmp(schema, SCHEMA) != 0)
        return error_set(err, ERROR_INVALID, "\"$schema\" is %.200s, and must be \"" SCHEMA "\"",
                         *schema ? schema : "missing");
    const char *name;
    json_t *value;
    json_object_foreach (manifest, name, value)
        if (check_field(name, value, json_object_get(summary, "notices"), err) < 0)
            return -1;
    if (!json_object_get(manifest, "name"))
        return error_set(err, ERROR_INVALID, "\"name\" is missing");
    if (plugin_check_name(json_get_text(manifest, "name"), err) < 0)
        return -1;
    json_t *kept = json_pack("{s:s, s:s, s:s}", "name", json_get_text(manifest, "name"), "version",
                             json_get_text(manifest, "version"), "description",
                             json_get_text(manifest, "description"));
    return json_object_update_new(summary, kept) < 0 ? error_no_memory(err) : 0;
}
