/* The MCP server, over Streamable HTTP. It remembers nothing of a client, so any replica can answer
 * any request, also after a restart.
 *
 *   face.c      HTTP: a POST's body in, and its answer out     guard.c     Host, Origin and CORS
 *   rpc.c       one JSON-RPC message                           revision.c  which revision it speaks
 *   methods.c   the table, which leads to tools.c, resources.c, prompts.c and completion.c */
#pragma once

#include "base/json_scan.h"
#include "server/api/api.h"
#include "tools/mcp_wire.h"

/* One message, and what has become of it. */
struct mcp_request {
    struct api *api;
    struct http_call *call;
    struct tool_scope scope; /* has not begun */
    const char *method;
    json_t *params; /* an object, or NULL */
    const char *revision;

    /* A failure may set these. The code otherwise follows from the error's kind. */
    enum rpc_code code;
    json_t *error_data; /* owned */
    unsigned status;

    bool greeted; /* it was a handshake */
};

/* Starts an error that has a code of its own, and yields -1. */
#define mcp_fail(request, its_code, err, ...) \
    ((request)->code = (its_code), error_set(err, ERROR_INVALID, __VA_ARGS__))

/* guard.c */
int mcp_check_caller(const struct settings *settings, const struct http_call *call,
                     struct error *err);
void mcp_add_cors(void *context, struct http_call *call);
http_handler mcp_preflight;

/* rpc.c. Appends the response to a message, if one is due. `request`
 * comes with its api, call and scope. */
void mcp_answer(struct mcp_request *request, struct span message, struct buf *out);

/* revision.c. Sets request->revision, and checks the headers and metadata that it demands. */
int mcp_settle_revision(struct mcp_request *request, struct error *err);
const char *mcp_negotiate(const char *wanted);
json_t *mcp_revisions(void);
bool mcp_speaks(const struct mcp_request *request, const char *revision_or_later);

/* A method fills the object `result`. */
typedef int mcp_method(struct mcp_request *request, json_t *result, struct error *err);

/* methods.c */
mcp_method mcp_dispatch;
/* A parameter that must be there. */
int mcp_need_string(const json_t *object, const char *name, const char **out, struct error *err);
/* For a list that comes in one page. */
int mcp_refuse_cursor(const struct mcp_request *request, struct error *err);
/* Takes `fields`, which is NULL if they could not be made. */
int mcp_fill(json_t *result, json_t *fields, struct error *err);

mcp_method mcp_list_tools, mcp_call_tool;
mcp_method mcp_list_resources, mcp_list_templates, mcp_read_resource;
mcp_method mcp_list_prompts, mcp_get_prompt;
mcp_method mcp_complete;
