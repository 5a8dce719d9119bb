/* JSON-RPC responses, and the values of MCP's headers. */
#include "tools/mcp_wire.h"

#include <string.h>

#include "base/base64.h"

#define ENCODED_START "=?base64?"
#define ENCODED_END "?="

static void begin_response(struct buf *out, struct span id, const char *member)
{
    buf_puts(out, "{\"jsonrpc\":\"2.0\",\"id\":");
    buf_append(out, id.length ? id.data : "null", id.length ? id.length : strlen("null"));
    buf_printf(out, ",\"%s\":", member);
}

void rpc_respond(struct buf *out, struct span id, const char *member, const json_t *value)
{
    begin_response(out, id, member);
    json_append(out, value);
    buf_puts(out, "}");
}

void rpc_respond_text(struct buf *out, struct span id, const char *member, struct span json)
{
    begin_response(out, id, member);
    buf_append(out, json.data, json.length);
    buf_puts(out, "}");
}

void rpc_fail(struct buf *out, struct span id, enum rpc_code code, const char *message,
              json_t *data)
{
    cleanup_json json_t *error =
        json_pack("{s:i, s:o, s:O*}", "code", code, "message", json_ctext(message), "data", data);
    rpc_respond(out, id, "error", error);
}

static bool begins_as_encoded(struct span text)
{
    return text.length >= strlen(ENCODED_START) &&
           memcmp(text.data, ENCODED_START, strlen(ENCODED_START)) == 0;
}

static bool can_go_plain(struct span text)
{
    /* libcurl takes a header with no value as an order to leave it out. */
    if (!text.length || text.data[0] == ' ' || text.data[text.length - 1] == ' ' ||
        begins_as_encoded(text))
        return false;
    for (size_t i = 0; i < text.length; i++)
        if ((unsigned char)text.data[i] < ' ' || (unsigned char)text.data[i] > '~')
            return false;
    return true;
}

void mcp_header_encode(struct buf *out, struct span text)
{
    if (can_go_plain(text)) {
        buf_append(out, text.data, text.length);
        return;
    }
    cleanup_json json_t *encoded = base64_encode(text.data, text.length);
    if (encoded)
        buf_printf(out, ENCODED_START "%s" ENCODED_END, json_string_value(encoded));
    else
        out->failed = true;
}

int mcp_header_decode(struct buf *out, struct span value, struct error *err)
{
    size_t start = strlen(ENCODED_START), end = strlen(ENCODED_END);
    if (!begins_as_encoded(value) || value.length < start + end ||
        memcmp(span_end(value) - end, ENCODED_END, end) != 0) {
        buf_append(out, value.data, value.length);
        return 0;
    }
    cleanup_json json_t *encoded = json_text(value.data + start, value.length - start - end);
    return base64_decode(encoded, out, err);
}
