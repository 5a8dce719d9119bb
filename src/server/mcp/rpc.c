/* One JSON-RPC message: its form, its response, and its cancellation by another.
 *
 * The envelope is read where it lies. So an id goes back byte for byte, also one that no C number
 * holds, and also when the parameters beside it cannot be parsed. */
#include <string.h>

#include "base/log.h"
#include "base/utf8.h"
#include "server/mcp/mcp.h"

static enum rpc_code code_of(const struct mcp_request *request, const struct error *failure)
{
    if (request->code)
        return request->code;
    if (failure->kind == ERROR_INTERNAL || failure->kind == ERROR_DAMAGED)
        log_warn("MCP: %s", failure->message);
    return failure->kind == ERROR_INVALID || failure->kind == ERROR_NOT_FOUND ||
                   failure->kind == ERROR_TOO_LARGE
               ? RPC_INVALID_PARAMS
               : RPC_INTERNAL_ERROR;
}

/* The member if it can be an id, or none. */
static struct span id_in(struct span object, const char *name)
{
    struct span id = json_scan_member(object, name);
    enum scan_type type = json_scan_type(id);
    bool is_text = type == SCAN_STRING && utf8_is_valid(id.data, id.length);
    return is_text || type == SCAN_INTEGER || type == SCAN_FLOAT ? id : (struct span){0};
}

/* Clients count their ids from the same start, so one that does not say who it is gets no name. */
static bool name_request(const struct mcp_request *request, struct span id, struct buf *name)
{
    const char *client = http_header(request->call, MCP_CLIENT_HEADER);
    if (!client || !*client || !id.length)
        return false;
    buf_printf(name, "%s\n%s\n", request->scope.caller.owner, client);
    buf_append(name, id.data, id.length);
    return !name->failed;
}

static void take_notification(const struct mcp_request *request, struct span message)
{
    cleanup_buf struct buf name = {0};
    if (json_scan_equals(json_scan_member(message, "method"), "notifications/cancelled") &&
        name_request(request, id_in(json_scan_member(message, "params"), "requestId"), &name))
        http_interrupt_named(request->call, name.data);
}

static int serve(struct mcp_request *request, struct span id, struct buf *out, struct error *err)
{
    cleanup_buf struct buf name = {0};
    cleanup_json json_t *result = json_object();
    bool named = name_request(request, id, &name);
    request->status = 200;
    if (named)
        http_name_call(request->call, name.data);
    int outcome = mcp_dispatch(request, result, err);
    /* The client has forgotten the id. Only a stream can end with no response, though. */
    if (named && http_drop_name(request->call) && http_wants_events(request->call)) {
        http_events_begin(request->call);
        return 0;
    }
    if (outcome == 0)
        rpc_respond(out, id, "result", result);
    return outcome;
}

static int take_request(struct mcp_request *request, struct span message, struct buf *out,
                        struct error *err)
{
    struct span given = json_scan_member(message, "params");
    cleanup_json json_t *params = NULL;
    cleanup_buf struct buf method = {0};
    json_scan_unescape(&method, json_scan_member(message, "method"));
    if (strlen(buf_text(&method)) != method.length)
        return mcp_fail(request, RPC_INVALID_REQUEST, err, "\"method\" holds a NUL character");
    if (given.length && json_scan_type(given) != SCAN_NULL &&
        json_parse_request(given.data, given.length, &params, err) < 0)
        return error_wrap(err, "params");
    request->method = buf_text(&method);
    request->params = params;
    int result =
        mcp_settle_revision(request, err) < 0 ? -1 : serve(request, id_in(message, "id"), out, err);
    request->method = NULL;
    request->params = NULL;
    return result;
}

static int refuse_syntax(struct mcp_request *request, struct span text, struct error *err)
{
    json_t *parsed = NULL;
    request->code = RPC_PARSE_ERROR;
    if (json_parse_request(text.data, text.length, &parsed, err) < 0)
        return -1; /* It has said where. */
    json_decref(parsed);
    return error_set(err, ERROR_INVALID, "JSON may be nested %d deep", JSON_SCAN_MAX_DEPTH);
}

static int take_message(struct mcp_request *request, struct span message, struct buf *out,
                        struct error *err)
{
    if (!json_scan(message).length)
        return refuse_syntax(request, message, err);
    struct span method = json_scan_member(message, "method");
    if (!json_scan_equals(json_scan_member(message, "jsonrpc"), "2.0"))
        return mcp_fail(request, RPC_INVALID_REQUEST, err,
                        "a message is an object whose \"jsonrpc\" is \"2.0\"");
    if (!method.length &&
        (json_scan_member(message, "result").length || json_scan_member(message, "error").length))
        return 0; /* A response, though we ask nothing. */
    if (json_scan_type(method) != SCAN_STRING)
        return mcp_fail(request, RPC_INVALID_REQUEST, err, "\"method\" must be a string");
    if (id_in(message, "id").length)
        return take_request(request, message, out, err);
    if (json_scan_member(message, "id").length)
        return mcp_fail(request, RPC_INVALID_REQUEST, err, "\"id\" must be a string or a number");
    take_notification(request, message);
    return 0;
}

void mcp_answer(struct mcp_request *request, struct span message, struct buf *out)
{
    struct error err;
    request->status = 400; /* until it has reached a method */
    if (take_message(request, message, out, &err) < 0)
        rpc_fail(out, request->code == RPC_PARSE_ERROR ? (struct span){0} : id_in(message, "id"),
                 code_of(request, &err), err.message, request->error_data);
    json_decref(request->error_data);
}
