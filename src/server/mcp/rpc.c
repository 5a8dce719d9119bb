/* One JSON-RPC message: its form, its response, and its cancellation by another. */
#include <string.h>

#include "base/log.h"
#include "server/mcp/mcp.h"

/* Takes `value`. */
static void respond(const json_t *id, const char *member, json_t *value, struct buf *out)
{
    cleanup_json json_t *response =
        json_pack("{s:s, s:O?, s:o}", "jsonrpc", "2.0", "id", id, member, value);
    json_append(out, response);
}

static json_t *describe(enum rpc_code code, const char *message, json_t *data)
{
    return json_pack("{s:i, s:o, s:O*}", "code", code, "message", json_ctext(message), "data",
                     data);
}

void mcp_refusal(enum rpc_code code, const char *message, struct buf *out)
{
    respond(NULL, "error", describe(code, message, NULL), out);
}

static enum rpc_code code_of(const struct mcp_request *request, const struct error *failure)
{
    if (request->code)
        return request->code;
    if (failure->kind == ERROR_INTERNAL)
        log_warn("MCP: %s", failure->message);
    return failure->kind == ERROR_INVALID || failure->kind == ERROR_NOT_FOUND ||
                   failure->kind == ERROR_TOO_LARGE
               ? RPC_INVALID_PARAMS
               : RPC_INTERNAL_ERROR;
}

static bool is_id(const json_t *value)
{
    return json_is_string(value) || json_is_number(value);
}

/* Clients count their ids from the same start, so one that does not say who it is gets no name. */
static bool name_request(const struct mcp_request *request, const json_t *id, struct buf *name)
{
    const char *client = http_header(request->call, MCP_CLIENT_HEADER);
    if (!client || !*client || !is_id(id))
        return false;
    buf_printf(name, "%s\n%s\n", request->scope.caller.owner, client);
    json_append(name, id);
    return !name->failed;
}

static void take_notification(const struct mcp_request *request)
{
    cleanup_buf struct buf name = {0};
    if (strcmp(request->method, "notifications/cancelled") == 0 &&
        name_request(request, json_object_get(request->params, "requestId"), &name))
        http_interrupt_named(request->call, name.data);
}

/* Leaves *result NULL if no response is due. */
static int serve(struct mcp_request *request, const json_t *id, json_t **result, struct error *err)
{
    cleanup_buf struct buf name = {0};
    cleanup_json json_t *filled = json_object();
    bool named = name_request(request, id, &name);
    if (named)
        http_name_call(request->call, name.data);
    int outcome = mcp_dispatch(request, filled, err);
    /* The client has forgotten the id. Only a stream can end with no response, though. */
    if (named && http_drop_name(request->call) && http_wants_events(request->call)) {
        http_events_begin(request->call);
        return 0;
    }
    *result = outcome < 0 ? NULL : json_incref(filled);
    return outcome;
}

static int check_form(struct mcp_request *request, const json_t *message, struct error *err)
{
    const json_t *id = json_object_get(message, "id");
    const char *version = json_c_string(json_object_get(message, "jsonrpc"));
    request->method = json_c_string(json_object_get(message, "method"));
    if (!version || strcmp(version, "2.0") != 0)
        return mcp_fail(request, RPC_INVALID_REQUEST, err,
                        "a message is an object whose \"jsonrpc\" is \"2.0\"");
    if (!json_object_get(message, "method") &&
        (json_object_get(message, "result") || json_object_get(message, "error")))
        return 0; /* A response, though we ask nothing. */
    if (!request->method)
        return mcp_fail(request, RPC_INVALID_REQUEST, err, "\"method\" must be a string");
    if (id && !is_id(id))
        return mcp_fail(request, RPC_INVALID_REQUEST, err, "\"id\" must be a string or a number");
    return json_field(message, "params", JSON_OBJECT, &request->params, err);
}

static int take_message(struct mcp_request *request, const json_t *message, json_t **result,
                        struct error *err)
{
    const json_t *id = json_object_get(message, "id");
    if (check_form(request, message, err) < 0 ||
        (request->method && id && mcp_settle_revision(request, err) < 0)) {
        request->status = 400;
        return -1;
    }
    if (request->method && id)
        return serve(request, id, result, err);
    if (request->method)
        take_notification(request);
    return 0;
}

void mcp_answer(struct mcp_request *request, const char *text, size_t length, struct buf *out)
{
    json_error_t cause;
    struct error err;
    json_t *result = NULL;
    cleanup_json json_t *message =
        json_loadb(text, length, JSON_ALLOW_NUL | JSON_DECODE_ANY, &cause);
    const json_t *id = json_object_get(message, "id");
    if (!message) {
        error_format(&err, ERROR_INVALID, "invalid JSON at line %d, column %d: %s", cause.line,
                     cause.column, cause.text);
        request->status = 400;
        mcp_refusal(RPC_PARSE_ERROR, err.message, out);
    } else if (take_message(request, message, &result, &err) < 0) {
        respond(is_id(id) ? id : NULL, "error",
                describe(code_of(request, &err), err.message, request->error_data), out);
    } else if (result) {
        respond(id, "result", result, out);
    }
    json_decref(request->error_data);
}
