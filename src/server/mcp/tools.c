/* MCP's tools: the list, a call's progress, and its result in terms that the client knows. */
#include <math.h>
#include <string.h>

#include "base/log.h"
#include "base/utf8.h"
#include "base/util.h"
#include "server/mcp/mcp.h"

#define PROGRESS_MESSAGE_MAX_BYTES 1000
#define PROGRESS_BACKLOG_MAX_BYTES MIB

/* These ask a client to repeat arguments in headers, which is ours to do for an upstream server.
 * jansson bounds the depth that it reads. */
static void drop_header_marks(json_t *schema) /* NOLINT(misc-no-recursion) */
{
    const char *name;
    json_t *property;
    json_object_foreach (json_object_get(schema, "properties"), name, property) {
        json_object_del(property, "x-mcp-header");
        drop_header_marks(property);
    }
}

int mcp_list_tools(struct mcp_request *request, json_t *result, struct error *err)
{
    cleanup_json json_t *shared = NULL;
    if (mcp_refuse_cursor(request, err) < 0 || tools_list(&request->scope, &shared, err) < 0)
        return -1;
    json_t *tools = json_deep_copy(shared);
    for (size_t i = 0; i < json_array_size(tools); i++)
        drop_header_marks(json_object_get(json_array_get(tools, i), "inputSchema"));
    return mcp_fill(result, json_pack("{s:o}", "tools", tools), err);
}

struct progress {
    struct http_call *call;
    json_t *token;
    double last;   /* negative before the first */
    bool measured; /* the tool has given a number */
};

/* The protocol wants each value above the last, also where only the message is new. */
static bool advance(struct progress *progress, double done, bool has_message)
{
    /* Large enough not to be lost in the sum. */
    double nudge = MAX(progress->last * 1e-12, 1e-6);
    if (isfinite(done) && done >= 0 && done >= progress->last + nudge) {
        progress->last = done;
        progress->measured = true;
        return true;
    }
    if (has_message)
        progress->last += progress->measured ? nudge : 1;
    return has_message;
}

static json_t *number(double value)
{
    return value < 1e15 && value == (double)(json_int_t)value ? json_integer((json_int_t)value)
                                                              : json_real(value);
}

static json_t *shortened(const char *message)
{
    return json_text(message, utf8_cut(message, strlen(message), PROGRESS_MESSAGE_MAX_BYTES));
}

static void send_progress(void *context, double done, double total, const char *message)
{
    struct progress *progress = context;
    if (http_events_backlog(progress->call) > PROGRESS_BACKLOG_MAX_BYTES ||
        !advance(progress, done, message != NULL))
        return;
    cleanup_buf struct buf line = {0};
    cleanup_json json_t *notification =
        json_pack("{s:s, s:s, s:{s:O, s:o, s:o*, s:o*}}", "jsonrpc", "2.0", "method",
                  "notifications/progress", "params", "progressToken", progress->token, "progress",
                  number(progress->last), "total", total > 0 ? number(total) : NULL, "message",
                  message ? shortened(message) : NULL);
    json_append(&line, notification);
    if (!line.failed)
        http_event_text(progress->call, &line);
}

static json_t *text_block(json_t *text)
{
    return json_pack("{s:s, s:o}", "type", "text", "text", text);
}

/* A client rejects the whole result over one block of a kind that it does not know. */
static json_t *block_for(const struct mcp_request *request, json_t *block)
{
    const char *type = json_get_text(block, "type");
    if (strcmp(type, "audio") == 0 && !mcp_speaks(request, "2025-03-26"))
        return text_block(json_string("[audio, which this client's MCP revision cannot carry]"));
    if (strcmp(type, "resource_link") == 0 && !mcp_speaks(request, "2025-06-18"))
        return text_block(json_sprintf("[link to %s: %s]", json_get_text(block, "name"),
                                       json_get_text(block, "uri")));
    return json_incref(block);
}

static int present(const struct mcp_request *request, const struct tool_result *outcome,
                   json_t *result, struct error *err)
{
    json_t *content = json_array();
    if (outcome->text.length)
        json_array_append_new(content,
                              text_block(json_text(outcome->text.data, outcome->text.length)));
    for (size_t i = 0; i < json_array_size(outcome->blocks); i++)
        json_array_append_new(content, block_for(request, json_array_get(outcome->blocks, i)));
    bool fits = json_is_object(outcome->structured) || mcp_speaks(request, MCP_STATELESS);
    return mcp_fill(result,
                    json_pack("{s:o, s:O*, s:b}", "content", content, "structuredContent",
                              fits ? outcome->structured : NULL, "isError", outcome->is_error),
                    err);
}

/* Hosts show a protocol error to the user, or to nobody. A result reaches the model. */
static void tell_model(const struct error *failure, struct tool_result *outcome)
{
    if (failure->kind == ERROR_INTERNAL || failure->kind == ERROR_DAMAGED)
        log_warn("MCP tools/call: %s", failure->message);
    tool_result_free(outcome);
    buf_puts(&outcome->text, failure->message);
    outcome->is_error = true;
}

int mcp_call_tool(struct mcp_request *request, json_t *result, struct error *err)
{
    const char *name;
    json_t *arguments = NULL;
    if (mcp_need_string(request->params, "name", &name, err) < 0 ||
        json_field(request->params, "arguments", JSON_OBJECT, &arguments, err) < 0)
        return -1;

    struct tool_scope scope = request->scope;
    struct progress progress = {
        .call = request->call,
        .token = json_object_get(json_object_get(request->params, "_meta"), "progressToken"),
        .last = -1};
    if (http_wants_events(request->call) &&
        (json_is_string(progress.token) || json_is_number(progress.token))) {
        scope.on_progress = send_progress;
        scope.progress_context = &progress;
    }
    cleanup_tool_result struct tool_result outcome = {0};
    if (tools_call_alone(&scope, name, arguments, &outcome, NULL, err) < 0) {
        if (err->kind == ERROR_NOT_FOUND)
            return -1;
        tell_model(err, &outcome);
    }
    return present(request, &outcome, result, err);
}
