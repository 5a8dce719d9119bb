/* A server's JSON-RPC messages, read in one pass and with no tree, since a result may be huge. */
#include <string.h>

#include "base/utf8.h"
#include "base/util.h"
#include "tools/mcp_wire.h"
#include "tools/upstream/secrets.h"
#include "tools/upstream/transport.h"

#define QUOTE_MAX_BYTES ((size_t)700)
#define ID_MAX_BYTES 256
#define PROGRESS_MAX_BYTES (4 * KIB)
#define BROKEN_RESPONSE "{\"message\":\"its response is not valid JSON\"}"

double span_number(struct span value)
{
    enum scan_type type = json_scan_type(value);
    /* A member's value is followed by a comma or a bracket, at which strtod stops. */
    return type == SCAN_INTEGER || type == SCAN_FLOAT ? strtod(value.data, NULL) : 0;
}

/* Some servers give a number back as a string. */
static int64_t our_id(struct span value)
{
    return value.length ? strtoll(value.data + (*value.data == '"'), NULL, 10) : 0;
}

static void classify_call(struct rpc_message *message)
{
    if (message->id.length) {
        message->kind = message->id.length <= ID_MAX_BYTES ? RPC_REQUEST : RPC_IGNORED;
    } else if (json_scan_equals(message->method, "notifications/tools/list_changed")) {
        message->kind = RPC_LIST_CHANGED;
    } else if (json_scan_equals(message->method, "notifications/progress") &&
               message->body.length <= PROGRESS_MAX_BYTES) {
        message->kind = RPC_PROGRESS;
        message->request = our_id(json_scan_member(message->body, "progressToken"));
    }
}

struct rpc_message rpc_parse(struct span text)
{
    struct span version = {0}, result = {0}, error = {0};
    struct rpc_message message = {0};
    struct json_walk walk = json_walk_of(text);
    for (struct span key, value; json_walk_next(&walk, &key, &value);) {
        if (json_scan_equals(key, "jsonrpc"))
            version = value;
        else if (json_scan_equals(key, "id"))
            message.id = value;
        else if (json_scan_equals(key, "method"))
            message.method = value;
        else if (json_scan_equals(key, "params"))
            message.body = value;
        else if (json_scan_equals(key, "result"))
            result = value;
        else if (json_scan_equals(key, "error") && json_scan_type(value) != SCAN_NULL)
            error = value;
    }
    /* A line of a JSON log may well have an id and a method. */
    if (!json_scan_equals(version, "2.0"))
        return (struct rpc_message){0};
    if (message.method.length) {
        if (walk.done)
            classify_call(&message);
        return message;
    }
    /* Such as Python's NaN. Passing over it would leave the caller waiting. */
    if (!walk.done)
        error = span_of_text(BROKEN_RESPONSE);
    message.kind = error.length ? RPC_ERROR : RPC_RESULT;
    message.body = error.length ? error : result;
    message.request = our_id(message.id);
    return message;
}

void rpc_settle(const struct rpc_message *message, struct exchange *exchange)
{
    exchange->answered = true;
    exchange->refused = message->kind == RPC_ERROR;
    buf_append(&exchange->outcome, message->body.data, message->body.length);
}

void rpc_answer(const struct rpc_message *message, struct buf *out)
{
    if (json_scan_equals(message->method, "ping"))
        rpc_respond_text(out, message->id, "result", span_of_text("{}"));
    else
        rpc_fail(out, message->id, RPC_NO_SUCH_METHOD, "Berth answers only ping", NULL);
    buf_puts(out, "\n");
}

void rpc_report_progress(const struct peer *peer, struct span params,
                         const struct tool_scope *scope)
{
    if (!scope)
        return;
    cleanup_buf struct buf words = {0};
    cleanup_buf struct buf quoted = {0};
    json_scan_unescape(&words, json_scan_member(params, "message"));
    peer_quote(peer, span_of(&words), QUOTE_START, &quoted);
    scope_progress(scope, span_number(json_scan_member(params, "progress")),
                   span_number(json_scan_member(params, "total")),
                   quoted.length ? quoted.data : NULL);
}

void peer_quote(const struct peer *peer, struct span words, enum quoted_part part, struct buf *out)
{
    cleanup_buf struct buf text = {0};
    buf_append(&text, words.data, words.length);
    secrets_mask(peer->config->secrets, SECRET_PERHAPS, &text);
    while (text.length && strchr(" \t\r\n", text.data[text.length - 1]))
        buf_truncate(&text, text.length - 1);

    size_t excess = text.length - MIN(text.length, QUOTE_MAX_BYTES);
    if (excess && part == QUOTE_END) {
        buf_puts(out, "...");
        buf_consume(&text, excess);
    }
    buf_truncate(&text, QUOTE_MAX_BYTES);
    for (size_t i = 0; i < text.length; i++)
        if (!text.data[i])
            text.data[i] = ' ';
    utf8_repair(out, buf_text(&text), text.length);
    if (excess && part == QUOTE_START)
        buf_puts(out, "...");
}
