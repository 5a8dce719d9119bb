/* Reading and making JSON-RPC messages. */
#include "cli/mcp/message.h"

#include <string.h>

int message_parse(struct span text, struct message *message, struct error *err)
{
    *message = (struct message){.text = text};
    struct span version = {0}, id = {0}, key, value;
    if (json_scan_type(text) != SCAN_OBJECT)
        return error_set(err, ERROR_INVALID, "a message must be a JSON object");
    for (struct json_walk walk = json_walk_of(text); json_walk_next(&walk, &key, &value);) {
        if (json_scan_equals(key, "jsonrpc"))
            version = value;
        else if (json_scan_equals(key, "id"))
            id = value;
        else if (json_scan_equals(key, "method"))
            message->method = value;
        else if (json_scan_equals(key, "params"))
            message->params = value;
        else if (json_scan_equals(key, "result"))
            message->result = value;
        else if (json_scan_equals(key, "error"))
            message->error = value;
    }

    enum scan_type type = json_scan_type(id);
    if (type == SCAN_STRING || type == SCAN_INTEGER || type == SCAN_FLOAT)
        message->id = id;
    if (!json_scan_equals(version, "2.0"))
        return error_set(err, ERROR_INVALID, "\"jsonrpc\" must be \"2.0\"");
    if (!message->method.length && (message->result.length || message->error.length))
        return 0;
    if (json_scan_type(message->method) != SCAN_STRING)
        return error_set(err, ERROR_INVALID, "\"method\" must be a string");
    if (id.length && !message->id.length)
        return error_set(err, ERROR_INVALID, "\"id\" must be a string or a number");
    return 0;
}

struct span message_meta(const struct message *message, const char *name)
{
    return json_scan_member(json_scan_member(message->params, "_meta"), name);
}

struct span message_revision(const struct message *message)
{
    return message_meta(message, "io.modelcontextprotocol/protocolVersion");
}

bool message_ids_equal(struct span one, struct span other)
{
    if (json_scan_type(one) != SCAN_STRING)
        return one.length && one.length == other.length &&
               memcmp(one.data, other.data, one.length) == 0;
    cleanup_buf struct buf text = {0};
    json_scan_unescape(&text, one);
    return json_scan_equals(other, buf_text(&text));
}
