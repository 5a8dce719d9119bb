/* The headers in which the stateless revision repeats parts of a request, for proxies to route by.
 */
#include <string.h>

#include "tools/mcp_wire.h"
#include "tools/upstream/transport.h"

#define TOKEN_CHARACTERS \
    "!#$%&'*+-.^_`|~0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define NESTING_MAX 16

bool header_name_is_valid(const char *name)
{
    return *name && !name[strspn(name, TOKEN_CHARACTERS)];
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
    cleanup_buf struct buf encoded = {0};
    mcp_header_encode(&encoded, span_of(&text));
    if (!encoded.failed)
        json_push_text(headers, "%s%s: %s", family, name, encoded.data);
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
