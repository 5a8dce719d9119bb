/* The headers in which the stateless revision repeats parts of a request, for proxies to route by.
 */
#include <string.h>

#include "base/base64.h"
#include "tools/upstream/transport.h"

#define TOKEN_CHARACTERS \
    "!#$%&'*+-.^_`|~0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define ENCODED_START "=?base64?"
#define NESTING_MAX 16

bool header_name_is_valid(const char *name)
{
    return *name && !name[strspn(name, TOKEN_CHARACTERS)];
}

static bool can_go_plain(const struct buf *text)
{
    /* libcurl takes a header with no value as an order to leave it out. */
    if (!text->length || text->data[0] == ' ' || text->data[text->length - 1] == ' ' ||
        strncmp(text->data, ENCODED_START, strlen(ENCODED_START)) == 0)
        return false;
    for (size_t i = 0; i < text->length; i++)
        if (text->data[i] < ' ' || text->data[i] > '~')
            return false;
    return true;
}

static void mirror(json_t *headers, const char *family, const char *name, const json_t *value)
{
    cleanup_buf struct buf text = {0};
    if (json_is_string(value))
        buf_append(&text, json_string_value(value), json_string_length(value));
    else if (json_is_number(value) || json_is_boolean(value))
        json_append(&text, value);
    else
        return;
    if (can_go_plain(&text)) {
        json_push_text(headers, "%s%s: %s", family, name, text.data);
        return;
    }
    cleanup_json json_t *encoded = base64_encode(buf_text(&text), text.length);
    if (encoded)
        json_push_text(headers, "%s%s: " ENCODED_START "%s?=", family, name,
                       json_string_value(encoded));
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by NESTING_MAX. */
static void mirror_arguments(json_t *headers, const json_t *schema, const json_t *given, int depth)
{
    const char *name;
    json_t *property;
    json_object_foreach (json_object_get(schema, "properties"), name, property) {
        const json_t *value = json_object_get(given, name);
        const char *header = json_get_text(property, "x-mcp-header");
        if (header_name_is_valid(header))
            mirror(headers, "Mcp-Param-", header, value);
        if (json_is_object(value) && depth < NESTING_MAX)
            mirror_arguments(headers, property, value, depth + 1);
    }
}

void headers_mirror(const struct request *request, json_t *headers)
{
    json_push_text(headers, "Mcp-Method: %s", request->method);
    mirror(headers, "Mcp-", "Name", json_object_get(request->params, "name"));
    mirror_arguments(headers, request->schema, json_object_get(request->params, "arguments"), 0);
}
