/* Tools: what an agent calls by name. One table holds Berth's own, and upstream servers add theirs.
 * Every call, whichever face it comes by, goes through tools_call. Any thread may call.
 *
 * A tool's description and schema are the file of its name in definitions/, as an MCP Tool. */
#pragma once

#include "tools/scope.h"

struct blobs;
struct delegator;
struct upstreams;

/* Read-only once the service runs. Without a state folder, `records`, `blobs` and `sessions` are
 * NULL. */
struct toolbox {
    const struct settings *settings;
    struct records *records;
    struct blobs *blobs;
    struct sandboxes *sandboxes;
    struct sessions *sessions;
    struct upstreams *upstreams;
    struct delegator *delegator; /* NULL if no model is configured */

    /* Private. */
    struct buf table;
};

/* Fills the table of a toolbox whose other fields are set. Close it whatever the result. */
int toolbox_open(struct toolbox *box, struct error *err);
void toolbox_close(struct toolbox *box);

/* Zero-initialise it. */
struct tool_result {
    struct buf text;    /* for the model; tools_call makes it valid UTF-8 */
    json_t *blocks;     /* MCP content that follows the text, such as images; or NULL */
    json_t *structured; /* MCP's structuredContent, or NULL */
    json_t *facts;      /* more fields for the HTTP API's reply, or NULL */
    bool is_error;
    bool empty; /* an upstream tool succeeded, and says that it found nothing */
};

void tool_result_free(struct tool_result *result);
#define cleanup_tool_result __attribute__((cleanup(tool_result_free)))

/* `arguments` is an object with no nulls, whose names are all in the schema, the required ones
 * among them. A failure that the model can mend (ERROR_INVALID, _NOT_FOUND, _TOO_LARGE, _CONFLICT,
 * _FORBIDDEN) becomes a result with is_error, and what the tool did before is committed. */
typedef int tool_handler(struct tool_scope *scope, json_t *arguments, struct tool_result *result,
                         struct error *err);

tool_handler tool_read_file, tool_write_file, tool_list_files;
tool_handler tool_read_workspace, tool_edit_workspace;
tool_handler tool_run_script;

/* The caller owns *definition. */
int tool_definition(const char *name, json_t **definition, struct error *err);
/* For a later layer, before the service runs. Unless it is `listed`, only a scope with
 * `unlisted_too` can call it. */
int toolbox_add_first(struct toolbox *box, json_t *definition, tool_handler *run, bool listed,
                      struct error *err);
/* A copy for the caller to own. To a model, null means "not given"; a server may refuse it. */
json_t *tool_without_nulls(const json_t *arguments);
/* Reads the field "tools", an array of names or patterns, as json_field does. */
int tools_field_patterns(const json_t *object, json_t **patterns, struct error *err);
/* Calls a handler as tools_call does, whether or not it is in the table. */
int tool_invoke(struct tool_scope *scope, const json_t *definition, tool_handler *run,
                const json_t *arguments, struct tool_result *result, struct error *err);

/* The tools that the scope may call, as an array of MCP Tools for the caller to own. It needs no
 * scope_begin. */
int tools_list(struct tool_scope *scope, json_t **tools, struct error *err);

/* Calls a tool inside a scope that has begun. `arguments` may be NULL, and is not changed.
 * ERROR_NOT_FOUND means that the scope has no such tool. */
int tools_call(struct tool_scope *scope, const char *name, const json_t *arguments,
               struct tool_result *result, struct error *err);

/* The same in a scope of its own, which it begins and ends. What the session has to say, such as a
 * failed commit, is appended to the text. `reply` is as for session_leave. */
int tools_call_alone(struct tool_scope *scope, const char *name, const json_t *arguments,
                     struct tool_result *result, json_t *reply, struct error *err);
