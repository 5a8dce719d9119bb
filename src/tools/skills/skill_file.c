/* The fields of a SKILL.md. */
#include "tools/skills/skill_file.h"

#include <string.h>

#include "base/utf8.h"
#include "base/util.h"
#include "tools/skills/front_matter.h"
#include "tools/skills/template.h"

#define FILE_MAX_BYTES (256 * KIB)
#define NAME_MAX_BYTES 64
#define DESCRIPTION_SPECIFIED_CHARACTERS 1024
#define DESCRIPTION_MAX_CHARACTERS 4096
#define MAX_ARGUMENTS 32
#define ARGUMENT_DESCRIPTION_MAX_BYTES 1024
#define MAX_TOOLS 100
#define TOOL_MAX_BYTES 128

#define LOWER "abcdefghijklmnopqrstuvwxyz0123456789-"
#define SEPARATORS " \t\n,"

static bool is_usable_name(const char *name)
{
    return *name && strlen(name) <= NAME_MAX_BYTES && !name[strspn(name, TEMPLATE_NAME_CHARACTERS)];
}

static int check_name(const char *name, const char *folder, json_t *faults, struct error *err)
{
    static const char rule[] = "must be up to 64 of a-z, 0-9 and single hyphens between them";
    if (!*name)
        return error_set(err, ERROR_INVALID, "\"name\" is missing");
    if (!is_usable_name(name))
        return error_set(err, ERROR_INVALID, "the name \"%.100s\" %s", name, rule);
    if (name[strspn(name, LOWER)] || *name == '-' || name[strlen(name) - 1] == '-' ||
        strstr(name, "--"))
        json_push_text(faults, "the name \"%s\" %s", name, rule);
    else if (folder && strcmp(name, folder) != 0)
        json_push_text(faults, "the name \"%s\" must be the same as its folder's", name);
    return 0;
}

static int read_description(const json_t *fields, json_t *skill, json_t *faults, struct error *err)
{
    const char *text = "";
    if (json_field_string(fields, "description", &text, err) < 0)
        return error_set(err, ERROR_INVALID, "\"description\" must be text; put quotes around it");
    text += strspn(text, " \t\n");
    size_t length = strlen(text);
    while (length && strchr(" \t\n", text[length - 1]))
        length--;
    size_t characters = 0;
    for (size_t i = 0; i < length; i++)
        characters += !utf8_is_continuation(text[i]);
    if (!characters)
        return error_set(err, ERROR_INVALID, "\"description\" is missing");
    if (characters > DESCRIPTION_MAX_CHARACTERS)
        return error_set(err, ERROR_TOO_LARGE, "\"description\" is longer than %d characters",
                         DESCRIPTION_MAX_CHARACTERS);
    if (characters > DESCRIPTION_SPECIFIED_CHARACTERS)
        json_push_text(faults, "\"description\" must be at most %d characters, and has %zu",
                       DESCRIPTION_SPECIFIED_CHARACTERS, characters);
    return json_object_set_new(skill, "description", json_stringn(text, length)) < 0
               ? error_no_memory(err)
               : 0;
}

/* Parentheses hold a word together, as in "Bash(git add:*)". */
static void split_words(const char *text, json_t *words)
{
    while (*(text += strspn(text, SEPARATORS))) {
        size_t length = strcspn(text, SEPARATORS "(");
        if (text[length] == '(') {
            length += strcspn(text + length, ")");
            length += text[length] == ')';
        }
        json_array_append_new(words, json_stringn(text, length));
        text += length;
    }
}

/* A field that may be a list or a line of words, as an array for the caller to own. */
static json_t *items_of(json_t *field)
{
    json_t *items = json_array();
    if (json_is_string(field))
        split_words(json_string_value(field), items);
    else if (json_is_array(field))
        json_array_extend(items, field);
    else if (json_is_object(field))
        json_array_append(items, field);
    return items;
}

static int add_tools(json_t *fields, const char *field, json_t *tools, struct error *err)
{
    cleanup_json json_t *words = items_of(json_object_get(fields, field));
    for (size_t i = 0; i < json_array_size(words); i++) {
        const char *word = json_string_value(json_array_get(words, i));
        if (!word)
            return error_set(err, ERROR_INVALID, "\"%s\" must be names of tools", field);
        bool prefixed = starts_with(word, "mcp__");
        word += prefixed ? strlen("mcp__") : 0;
        /* The rest, such as Read and Bash(git:*), are a client's own tools. */
        if (strchr(word, '(') || (!prefixed && !strstr(word, "__")))
            continue;
        if (strlen(word) > TOOL_MAX_BYTES || json_array_size(tools) == MAX_TOOLS)
            return error_set(err, ERROR_TOO_LARGE,
                             "\"%s\" may name %d tools, each in at most %d bytes", field, MAX_TOOLS,
                             TOOL_MAX_BYTES);
        cleanup_json json_t *tool = json_sprintf("%s%s", word, strstr(word, "__") ? "" : "__*");
        size_t seen = 0;
        while (seen < json_array_size(tools) && !json_equal(json_array_get(tools, seen), tool))
            seen++;
        if (seen == json_array_size(tools) && json_array_append(tools, tool) < 0)
            return error_no_memory(err);
    }
    return 0;
}

static int add_argument(const json_t *item, json_t *arguments, struct error *err)
{
    const char *name = json_is_string(item) ? json_string_value(item) : json_get_text(item, "name");
    const char *description = json_string_value(json_object_get(item, "description"));
    const char *required = json_get_text(item, "required");
    bool is_required = strcasecmp(required, "true") == 0 || strcasecmp(required, "yes") == 0;
    if (!is_usable_name(name))
        return error_set(err, ERROR_INVALID,
                         "each of \"arguments\" needs a name of letters, digits, _ and -");
    if (description && strlen(description) > ARGUMENT_DESCRIPTION_MAX_BYTES)
        return error_set(err, ERROR_TOO_LARGE,
                         "the description of the argument %s is longer than %d bytes", name,
                         ARGUMENT_DESCRIPTION_MAX_BYTES);
    if (template_declares(arguments, name))
        return error_set(err, ERROR_INVALID, "\"arguments\" has %s twice", name);
    if (json_array_size(arguments) == MAX_ARGUMENTS)
        return error_set(err, ERROR_TOO_LARGE, "there are more than %d arguments", MAX_ARGUMENTS);
    json_t *argument = json_pack("{s:s, s:s*, s:b}", "name", name, "description", description,
                                 "required", is_required);
    return json_array_append_new(arguments, argument) < 0 ? error_no_memory(err) : 0;
}

static int read_arguments(json_t *fields, const char *instructions, json_t *arguments,
                          struct error *err)
{
    cleanup_json json_t *items = items_of(json_object_get(fields, "arguments"));
    for (size_t i = 0; i < json_array_size(items); i++)
        if (add_argument(json_array_get(items, i), arguments, err) < 0)
            return -1;

    const json_t *hint = json_object_get(fields, "argument-hint");
    if (json_array_size(arguments) ||
        !(hint || strstr(instructions, "$ARGUMENTS") || strstr(instructions, "${ARGUMENTS}")))
        return 0;
    /* People write the hint as [file], which YAML takes for a list. */
    const char *text = json_string_value(json_is_array(hint) ? json_array_get(hint, 0) : hint);
    cleanup_json json_t *all = json_pack("{s:s, s:s}", "name", TEMPLATE_FREE_TEXT, "description",
                                         text ? text : "What to apply the skill to");
    return add_argument(all, arguments, err);
}

int skill_file_read(const json_t *data, const char *folder, json_t **skill,
                    struct buf *instructions, json_t *faults, struct error *err)
{
    if (json_string_length(data) > FILE_MAX_BYTES)
        return error_set(err, ERROR_TOO_LARGE, "it is larger than %zu KiB", FILE_MAX_BYTES / KIB);
    cleanup_json json_t *fields = NULL;
    const char *name = "";
    if (front_matter_read(json_string_value(data), json_string_length(data), &fields, instructions,
                          err) < 0 ||
        json_field_string(fields, "name", &name, err) < 0 ||
        check_name(name, folder, faults, err) < 0)
        return -1;

    cleanup_json json_t *read = json_pack("{s:s, s:[], s:[]}", "name", name, "arguments", "tools");
    json_t *tools = json_object_get(read, "tools");
    if (read_description(fields, read, faults, err) < 0 ||
        read_arguments(fields, buf_text(instructions), json_object_get(read, "arguments"), err) <
            0 ||
        add_tools(fields, "allowed-tools", tools, err) < 0 ||
        add_tools(fields, "tools_required", tools, err) < 0 ||
        add_tools(json_object_get(fields, "metadata"), "tools_required", tools, err) < 0)
        return -1;
    *skill = TAKE(read);
    return 0;
}
