/* The table of tools, and the one path that every call takes. */
#include <string.h>

#include "base/embed.h"
#include "base/utf8.h"
#include "base/util.h"
#include "sandbox/sandboxes.h"
#include "tools/direct/cell.h"
#include "tools/direct/relay.h"
#include "tools/results/deliver.h"
#include "tools/tool.h"
#include "tools/upstream/upstream.h"

#define PATTERNS_MAX 256
#define PATTERN_MAX_BYTES 200

extern const struct embedded_file tool_definitions[];

enum {
    WORKSPACE = 1,  /* in that toolset */
    DELEGATING = 2, /* in that one */
    DIRECT = 4,     /* in that one too, unless they are switched off */
    NATIVE = 8,     /* needs more than backend.h */
};

static const struct {
    const char *name;
    unsigned where;
    tool_handler *run;
} built_in[] = {
    {"run_code", WORKSPACE, cell_run},
    {"run_python", DIRECT, cell_run},
    {"read_workspace", WORKSPACE, tool_read_workspace},
    {"edit_workspace", WORKSPACE | NATIVE, tool_edit_workspace},
    {"read_file", DIRECT, tool_read_file},
    {"write_file", WORKSPACE | DIRECT, tool_write_file},
    {"list_files", WORKSPACE | DIRECT, tool_list_files},
    {"run_script", WORKSPACE | DELEGATING, tool_run_script},
};

struct entry {
    json_t *definition;
    tool_handler *run;
    bool listed;
};

static int load_definition(const char *name, json_t **definition, struct error *err)
{
    for (const struct embedded_file *file = tool_definitions; file->path; file++)
        if (starts_with(file->path, name) && file->path[strlen(name)] == '.')
            return json_parse_object(file->data, file->size, definition, err);
    return error_set(err, ERROR_INTERNAL, "the tool %s has no definition", name);
}

/* A file's "descriptionWithCellTools" is added to its description where code can call tools. */
static int define(const char *name, bool cell_tools, json_t **out, struct error *err)
{
    cleanup_json json_t *definition = NULL;
    if (load_definition(name, &definition, err) < 0)
        return -1;
    const char *more = json_get_text(definition, "descriptionWithCellTools");
    if (cell_tools && *more &&
        json_object_set_new(definition, "description",
                            json_sprintf("%s %s", json_get_text(definition, "description"), more)) <
            0)
        return error_no_memory(err);
    json_object_del(definition, "descriptionWithCellTools");
    *out = TAKE(definition);
    return 0;
}

int tool_definition(const char *name, json_t **definition, struct error *err)
{
    return define(name, false, definition, err);
}

static int toolbox_add(struct toolbox *box, json_t *definition, tool_handler *run,
                       struct error *err)
{
    if (!buf_reserve(&box->table, sizeof(struct entry)))
        return error_no_memory(err);
    buf_append(&box->table, &(struct entry){json_incref(definition), run, true},
               sizeof(struct entry));
    return 0;
}

int toolbox_add_first(struct toolbox *box, json_t *definition, tool_handler *run, bool listed,
                      struct error *err)
{
    if (toolbox_add(box, definition, run, err) < 0)
        return -1;
    struct entry *entries = BUF_ITEMS(&box->table, struct entry);
    memmove(entries + 1, entries, box->table.length - sizeof *entries);
    entries[0] = (struct entry){definition, run, listed};
    return 0;
}

int toolbox_open(struct toolbox *box, struct error *err)
{
    const struct settings *settings = box->settings;
    unsigned wanted = WORKSPACE;
    if (strcmp(settings->toolset, "delegating") == 0)
        wanted = DELEGATING | (settings->direct_tools_enabled ? DIRECT : 0);
    else if (strcmp(settings->toolset, "workspace") != 0)
        return error_set(err, ERROR_INVALID, "SANDBOX_TOOLSET must be workspace or delegating");

    bool native = sandboxes_need_native(box->sandboxes, "editing", err) == 0;
    for (size_t i = 0; i < ARRAY_SIZE(built_in); i++) {
        cleanup_json json_t *definition = NULL;
        if ((built_in[i].where & wanted) && (native || !(built_in[i].where & NATIVE)) &&
            (define(built_in[i].name, relay_is_offered(box), &definition, err) < 0 ||
             toolbox_add(box, definition, built_in[i].run, err) < 0))
            return -1;
    }
    return 0;
}

void toolbox_close(struct toolbox *box)
{
    for (size_t i = 0; i < BUF_COUNT(&box->table, struct entry); i++)
        json_decref(BUF_ITEMS(&box->table, struct entry)[i].definition);
    buf_free(&box->table);
}

void tool_result_free(struct tool_result *result)
{
    buf_free(&result->text);
    json_decref(result->blocks);
    json_decref(result->structured);
    json_decref(result->facts);
    *result = (struct tool_result){0};
}

/* How many of the table's tools the scope has: all, or none. */
static size_t own_count(const struct tool_scope *scope)
{
    return scope->reach == REACH_CLIENT && scope_has_sandbox(scope)
               ? BUF_COUNT(&scope->box->table, struct entry)
               : 0;
}

int tools_list(struct tool_scope *scope, json_t **tools, struct error *err)
{
    cleanup_json json_t *list = json_array();
    const struct entry *entries = BUF_ITEMS(&scope->box->table, struct entry);
    for (size_t i = 0; i < own_count(scope); i++)
        if (entries[i].listed)
            json_array_append(list, entries[i].definition);
    if (upstreams_list(scope, list, err) < 0)
        return -1;
    *tools = TAKE(list);
    return 0;
}

int tools_field_patterns(const json_t *object, json_t **patterns, struct error *err)
{
    int found = json_field(object, "tools", JSON_ARRAY, patterns, err);
    for (size_t i = 0; found > 0 && i < json_array_size(*patterns); i++) {
        const char *pattern = json_c_string(json_array_get(*patterns, i));
        if (i == PATTERNS_MAX || !pattern || strlen(pattern) > PATTERN_MAX_BYTES)
            return error_set(
                err, ERROR_INVALID,
                "\"tools\" takes up to %d names of tools, each a string of up to %d bytes",
                PATTERNS_MAX, PATTERN_MAX_BYTES);
    }
    return found;
}

/* 0, false and "" are values. */
json_t *tool_without_nulls(const json_t *arguments)
{
    json_t *kept = json_object();
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)arguments, name, value)
        if (!json_is_null(value))
            json_object_set(kept, name, value);
    return kept;
}

static int check_names(const json_t *definition, json_t *arguments, struct error *err)
{
    const json_t *schema = json_object_get(definition, "inputSchema");
    json_t *properties = json_object_get(schema, "properties");
    const json_t *required = json_object_get(schema, "required");
    cleanup_buf struct buf known = {0};
    const char *name;
    json_t *value;
    json_object_foreach (properties, name, value)
        buf_printf(&known, "%s%s", known.length ? ", " : "", name);
    json_object_foreach (arguments, name, value)
        if (!json_object_get(properties, name))
            return error_set(err, ERROR_INVALID, "there is no argument \"%.100s\"; %s takes %s",
                             name, json_get_text(definition, "name"), buf_text(&known));
    for (size_t i = 0; i < json_array_size(required); i++)
        if (!json_object_get(arguments, name = json_string_value(json_array_get(required, i))))
            return error_set(err, ERROR_INVALID, "the argument \"%s\" is missing", name);
    return 0;
}

static bool model_can_mend(const struct tool_scope *scope, const struct error *err)
{
    return !scope_was_refused(scope) &&
           (err->kind == ERROR_INVALID || err->kind == ERROR_NOT_FOUND ||
            err->kind == ERROR_TOO_LARGE || err->kind == ERROR_CONFLICT ||
            err->kind == ERROR_FORBIDDEN);
}

static int finish_text(struct buf *text, struct error *err)
{
    if (!utf8_is_valid(buf_text(text), text->length)) {
        cleanup_buf struct buf raw = *text;
        *text = (struct buf){.failed = raw.failed};
        utf8_repair(text, raw.data, raw.length);
    }
    return buf_check(text, err);
}

int tool_invoke(struct tool_scope *scope, const json_t *definition, tool_handler *run,
                const json_t *arguments, struct tool_result *result, struct error *err)
{
    cleanup_json json_t *given = tool_without_nulls(arguments);
    if (!given)
        return error_no_memory(err);
    if (check_names(definition, given, err) < 0 || run(scope, given, result, err) < 0) {
        if (!model_can_mend(scope, err)) {
            /* That kind is kept for a tool that does not exist. */
            err->kind = err->kind == ERROR_NOT_FOUND ? ERROR_GONE : err->kind;
            return -1;
        }
        tool_result_free(result);
        buf_puts(&result->text, err->message);
        result->is_error = true;
    }
    return finish_text(&result->text, err);
}

int tools_call(struct tool_scope *scope, const char *name, const json_t *arguments,
               struct tool_result *result, struct error *err)
{
    const struct entry *entries = BUF_ITEMS(&scope->box->table, struct entry);
    for (size_t i = 0; i < own_count(scope); i++)
        if ((entries[i].listed || scope->unlisted_too) &&
            strcmp(json_get_text(entries[i].definition, "name"), name) == 0)
            return tool_invoke(scope, entries[i].definition, entries[i].run, arguments, result,
                               err);

    /* Never from a cache: that would save the fetch, but not the model call that asked for it. */
    cleanup_json json_t *given = tool_without_nulls(arguments);
    cleanup_buf struct buf answer = {0};
    if (upstreams_call(scope, name, given, &answer, err) < 0 ||
        result_deliver(scope, name, given, &answer, result, err) < 0)
        return -1;
    return finish_text(&result->text, err);
}

int tools_call_alone(struct tool_scope *scope, const char *name, const json_t *arguments,
                     struct tool_result *result, json_t *reply, struct error *err)
{
    cleanup_json json_t *said = reply ? json_incref(reply) : json_object();
    if (scope_begin(scope, err) < 0 ||
        scope_end(scope, tools_call(scope, name, arguments, result, err), said, err) < 0)
        return -1;
    const json_t *notices = json_object_get(said, "notices");
    for (size_t i = 0; i < json_array_size(notices); i++)
        buf_printf(&result->text, "%s[%s]", result->text.length ? "\n" : "",
                   json_string_value(json_array_get(notices, i)));
    return finish_text(&result->text, err);
}
